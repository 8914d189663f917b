"""Files that travel with a sample, to another folder, machine or container."""

from __future__ import annotations

import io
import logging
import os
import stat
import tarfile
import time
from collections.abc import Mapping
from pathlib import Path, PurePosixPath

from qitos.sdk import ConfigError, PathLike

_MAX_BYTES = 200_000_000

log = logging.getLogger("qitos")


class Files(dict[str, bytes]):
    """The contents of files by their relative paths, with all else that a folder holds.

    Attributes:
        modes: Permission bits by path. A file that has none is executable if it starts with #!.
        links: Each symlink's target. A link to a file beside it also has that file's contents.
        folders: The paths of the folders, which may be empty.
    """

    def __init__(self, contents: Mapping[str, str | bytes] | None = None) -> None:
        items = (contents or {}).items()
        super().__init__({n: c.encode() if isinstance(c, str) else c for n, c in items})
        source = contents if isinstance(contents, Files) else None
        self.modes: dict[str, int] = {} if source is None else dict(source.modes)
        self.links: dict[str, str] = {} if source is None else dict(source.links)
        self.folders: list[str] = [] if source is None else list(source.folders)

    def __bool__(self) -> bool:
        return bool(len(self) or self.links or self.folders)

    @classmethod
    def read(cls, path: PathLike, max_bytes: int = _MAX_BYTES) -> Files:
        """One file, or all that a folder holds. No link in the folder is followed out of it."""
        source, files = Path(path), cls()
        root = source if source.is_dir() else source.parent
        try:
            if source.is_dir():
                found = {inner: inner.lstat() for inner in _walk(source)}
            else:
                found = {source: source.stat()}
            if sum(status.st_size for status in found.values()) > max_bytes:
                raise ConfigError(f'"{source}" is over {max_bytes // 10**6} MB.')
            for inner, status in found.items():
                files._add(inner, status.st_mode, root)
        except OSError as error:
            raise ConfigError(f'"{error.filename}" cannot be read: {error.strerror}.') from error
        return files

    def check(self) -> None:
        """Raise ``ValueError`` for a path that would lead out of the folder."""
        for name in (*self, *self.links, *self.folders):
            path = PurePosixPath(name)
            is_behind_link = any(str(parent) in self.links for parent in path.parents)
            if not path.parts or path.is_absolute() or ".." in path.parts or is_behind_link:
                raise ValueError(f'the file "{name}" is not inside the workspace')

    def write(self, folder: PathLike) -> None:
        """Put them in ``folder``, which is made if it is missing."""
        self.check()
        root = Path(folder)
        for name in ("", *self.folders):
            (root / name).mkdir(parents=True, exist_ok=True)
        for name in {**self, **self.links}:
            (path := root / name).parent.mkdir(parents=True, exist_ok=True)
            if name in self.links:
                path.symlink_to(self.links[name])
            else:
                path.write_bytes(self[name])
                path.chmod(self.mode_of(name))
        for name in sorted(self.folders, reverse=True):  # last, since one may be read-only
            (root / name).chmod(self.mode_of(name))

    def as_tar(self) -> bytes:
        """An archive of them, for a place that only commands reach."""
        self.check()
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for name in sorted({*self.folders, *self, *self.links}, key=lambda n: n.split("/")):
                member = tarfile.TarInfo(name)
                member.mode, member.mtime = self.mode_of(name), int(time.time())
                if name in self.links:
                    member.type, member.linkname = tarfile.SYMTYPE, self.links[name]
                elif name in self:
                    member.size = len(self[name])
                else:
                    member.type = tarfile.DIRTYPE
                archive.addfile(member, io.BytesIO(self[name]) if member.isfile() else None)
        return buffer.getvalue()

    def mode_of(self, name: str) -> int:
        """The permission bits that the file or folder is given."""
        is_plain = name in self and not self[name].startswith(b"#!")
        return self.modes.get(name, 0o644 if is_plain else 0o755)

    def _add(self, path: Path, mode: int, root: Path) -> None:
        name = path.relative_to(root).as_posix()
        if stat.S_ISLNK(mode):
            self._add_link(name, path, root)
        elif stat.S_ISDIR(mode):
            self.folders.append(name)
            self.modes[name] = stat.S_IMODE(mode)
        elif stat.S_ISREG(mode):
            self[name] = path.read_bytes()
            # A download or a checkout on Windows loses the bit that lets a script run.
            self.modes[name] = stat.S_IMODE(mode) | (0o111 if self[name][:2] == b"#!" else 0)
        else:
            log.warning("%s is left out of the task's files: it is a pipe, socket or device.", path)

    def _add_link(self, name: str, path: Path, root: Path) -> None:
        self.links[name], target = os.readlink(path), Path(os.path.realpath(path))
        if not target.is_relative_to(root.resolve()):
            log.warning("%s links out of its folder. The task gets the link, not its target.", path)
            return
        if os.path.isabs(self.links[name]):  # or a trial would change the original through it
            self.links[name] = os.path.relpath(target, path.parent.resolve())
        if target.is_file():
            self[name] = target.read_bytes()


def _walk(folder: Path) -> list[Path]:
    """Unlike ``rglob``, this does not pass over a folder that cannot be read."""
    paths = []
    for path in sorted(folder.iterdir()):
        paths += [path, *(_walk(path) if path.is_dir() and not path.is_symlink() else ())]
    return paths
