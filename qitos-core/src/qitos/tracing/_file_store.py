"""Snapshots of a workspace: saved exactly, and restored without losing anything."""

from __future__ import annotations

import logging
import os
import shutil
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from qitos.core.errors import EnvError
from qitos.tracing._contents import Storage, vaults_folder
from qitos.tracing._files import FILE_STORE, PathLike
from qitos.tracing._git_store import read_git_version
from qitos.tracing._restore import KEPT_OUT, Restorer
from qitos.tracing._scan import Scanner
from qitos.tracing._tree import Node, read_listing, write_listing

log = logging.getLogger("qitos")

_GIT_STORE, _GIT_ID_LENGTH = "files.git", 40
_ROOT = "workspace"  # a version is a listing with this one entry
_MOST_NAMED = 20


class FileStore:
    """A store of a workspace's versions, with their bytes, modes, times, links and pipes.

    Files that hold a known secret are kept outside it, in a folder private to the user. ``.git``
    and the ``excluded`` paths are left alone. So is whatever cannot be saved, and ``warn`` is told.
    """

    def __init__(
        self,
        path: PathLike,
        excluded: Sequence[PathLike] = (),
        *,
        warn: Callable[[str], None] = log.warning,
    ) -> None:
        self.path = Path(path).absolute()
        folder = self.path.with_name(FILE_STORE) if self.path.name == _GIT_STORE else self.path
        self._git = folder.with_name(_GIT_STORE) if folder.name == FILE_STORE else folder
        self._storage = Storage(folder)
        own = (folder, self._git, vaults_folder())
        self._scanner = Scanner(self._storage, set(map(os.path.realpath, (*own, *excluded))))
        self._warn = warn
        self._named: set[str] = set()

    def save(self, root: PathLike) -> str:
        """Store the files under ``root``, and return the id of that version."""
        version, _ = self._save(os.path.realpath(root))
        if news := {p: why for p, why in self._scanner.skipped.items() if p not in self._named}:
            self._named |= news.keys()
            self._warn(f"The snapshot of {root} leaves out {_listed(news)}.")
        return version

    def restore(self, version: str, root: PathLike) -> None:
        """Make the files under ``root`` those of ``version``. What is there is saved first."""
        root = os.path.realpath(root)
        try:
            os.makedirs(root, exist_ok=True)
        except OSError as error:
            raise EnvError(f"The workspace {root} is not a usable folder: {error}") from error
        _, now = self._save(root)
        if len(version) == _GIT_ID_LENGTH:
            wanted = read_git_version(self._git, version, self._storage.shared, now)
        else:
            wanted = read_listing(self._storage.shared, version)[_ROOT]
        restorer = Restorer(self._storage, self._scanner, root)
        restorer.put(root, now, wanted)
        if restorer.problems:
            problems = _listed(restorer.problems)
            is_in_trace = Path(root).is_relative_to(self.path.parent.resolve())
            advice = " A fork with its own workspace= (--workspace) gets files with secrets too."
            self._warn(
                f"{root} is as in the snapshot, except for {problems}."
                + (advice if is_in_trace and KEPT_OUT in restorer.problems.values() else "")
            )

    def _save(self, root: str) -> tuple[str, Node]:
        try:
            self._storage.prepare()
        except OSError as error:
            raise EnvError(f"The workspace snapshot failed: {error}") from error
        tree = self._scanner.scan(root)
        return write_listing(self._storage.shared, {_ROOT: tree}), tree

    def _holds(self, version: str) -> bool:
        return version in self._storage.shared

    def _copy_from(self, source: FileStore, with_secrets: bool) -> None:
        self._storage.copy_from(source._storage, with_secrets)
        if (source._git / "HEAD").exists():
            shutil.copytree(source._git, self._git, dirs_exist_ok=True)

    def _discard_secrets(self) -> None:
        self._storage.discard_private()


def _listed(reasons: Mapping[str, str]) -> str:
    named = [f"{path!r} ({reasons[path]})" for path in sorted(reasons)[:_MOST_NAMED]]
    more = len(reasons) - len(named)
    return ", ".join(named) + (f" and {more} more" if more else "")
