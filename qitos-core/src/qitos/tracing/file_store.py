"""Saves a workspace's files in a git store of our own. The user's repository is never touched."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from qitos.core.errors import EnvError
from qitos.core.secrets import redact
from qitos.tracing.files import PathLike

_EMPTY_FOLDER = ".qitos-empty-folder"  # git has no entry for a folder without files


def _holds_secrets(entry: os.DirEntry[str]) -> bool:
    if ".env" not in entry.name:
        return False
    text = Path(entry).read_bytes().replace(b"\0", b"").decode(errors="replace")  # UTF-16 too
    return redact(text) != text


class FileStore:
    """Keeps every file, ignored ones too, byte for byte.

    Left out are ``.git`` folders, and ``.env`` files that hold a known secret.
    """

    def __init__(self, path: PathLike, excluded: Sequence[PathLike] = ()) -> None:
        self.path = Path(path).absolute()
        self._excluded = {os.path.realpath(folder) for folder in (self.path, *excluded)}

    def save(self, root: PathLike) -> str:
        """Store the files under ``root``, and return the id of that version."""
        if not (self.path / "HEAD").exists():
            self._create()
        entries = dict(self._entries(root))
        files = [name for name, is_file in entries.items() if is_file]
        known = self._git(root, "ls-files", "-z").split("\0")[:-1]
        gone = [name for name in known if not entries.get(name)]
        self._git(root, "update-index", "--force-remove", "-z", "--stdin", feed=gone)
        self._git(
            root, "update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=files
        )
        if folders := [name for name, is_file in entries.items() if not is_file]:
            nothing = self._git(root, "hash-object", "-w", "--stdin").strip()
            markers = [f"100644 {nothing}\t{folder}/{_EMPTY_FOLDER}" for folder in folders]
            self._git(root, "update-index", "-z", "--index-info", feed=markers)
        return self._git(root, "write-tree").strip()

    def restore(self, version: str, root: PathLike) -> None:
        """Make the files under ``root`` those of ``version``, removing any others."""
        Path(root).mkdir(parents=True, exist_ok=True)
        self.save(root)  # so that git knows what to remove, and nothing is lost for good
        self._git(root, "read-tree", "--reset", "-u", "--end-of-options", version)
        entries = dict(self._entries(root))
        for name, is_file in entries.items():
            if not is_file:
                self._remove_empty(Path(root), Path(name))
        for name in entries:
            if name.endswith(f"/{_EMPTY_FOLDER}"):
                Path(root, name).unlink()

    @staticmethod
    def _remove_empty(root: Path, folder: Path) -> None:
        while folder.name and not any((root / folder).iterdir()):
            (root / folder).rmdir()
            folder = folder.parent

    def _entries(self, root: PathLike) -> Iterator[tuple[str, bool]]:
        """Each file or symlink, as ``(name, True)``, and each empty folder."""
        pending = [""]
        while pending:
            prefix = pending.pop()
            entries = list(os.scandir(os.path.join(os.path.realpath(root), prefix)))
            if prefix and not entries:
                yield prefix.rstrip("/"), False
            for entry in entries:
                if entry.name.lower() == ".git" or entry.path in self._excluded:
                    continue
                if entry.is_dir(follow_symlinks=False):
                    pending.append(f"{prefix}{entry.name}/")
                elif entry.is_symlink() or (entry.is_file() and not _holds_secrets(entry)):
                    yield prefix + entry.name, True

    def _create(self) -> None:
        (self.path / "info").mkdir(parents=True, exist_ok=True)
        # The workspace's own .gitattributes must not convert or filter anything.
        (self.path / "info" / "attributes").write_text(
            "* -text -filter -ident -working-tree-encoding\n"
        )
        self._git(None, "init", "--quiet", "--bare", "--template=")

    def _git(self, root: PathLike | None, *arguments: str, feed: Sequence[str] = ()) -> str:
        if shutil.which("git") is None:
            raise EnvError("Workspace snapshots need git. Install it, or turn snapshots off.")
        env = {
            "PATH": os.environ.get("PATH", ""),
            "GIT_CONFIG_GLOBAL": os.devnull,
            "GIT_CONFIG_NOSYSTEM": "1",
            "GIT_DIR": str(self.path),
            **({"GIT_WORK_TREE": os.path.abspath(root)} if root else {}),
        }
        if root:  # only a killed run leaves this behind, since a store has one writer
            (self.path / "index.lock").unlink(missing_ok=True)
        stdin = b"".join(os.fsencode(line) + b"\0" for line in feed)
        done = subprocess.run(
            ["git", *arguments], input=stdin, cwd=root, env=env, capture_output=True
        )
        if done.returncode:
            raise EnvError(f"The workspace snapshot failed: {os.fsdecode(done.stderr).strip()}")
        return os.fsdecode(done.stdout)
