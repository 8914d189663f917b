"""Turns the tree that is on disk into a saved one. It removes only what has just been saved."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from qitos.tracing._contents import Storage
from qitos.tracing._scan import Scanner
from qitos.tracing._tree import REPOSITORY, Node

KEPT_OUT = "it holds a secret, which is kept out of the trace"


class Restorer:
    """Each file is made anew and renamed into place, so nothing is written through a link."""

    def __init__(self, storage: Storage, scanner: Scanner, root: str) -> None:
        self._storage, self._scanner, self._root = storage, scanner, root
        self._in_place: set[str] = set()
        self.problems: dict[str, str] = {}
        """Why each path that is not as it was saved is not."""

    def put(self, path: str, now: Node | None, wanted: Node | None) -> None:
        """Make ``path``, which is ``now``, what is ``wanted``. None is nothing."""
        try:
            if wanted is None:
                assert now is not None
                self._remove(path, now)
            elif reason := self._why_unavailable(wanted):
                if now is None or wanted.kind != "unsaved":
                    self._report(path, reason)
            else:
                self._make(path, self._unlocked(path, now), wanted)
        except OSError as error:
            self._report(path, str(error.strerror).lower())

    def _why_unavailable(self, wanted: Node) -> str | None:
        if wanted.kind == "unsaved":
            return f"not saved: {wanted.ref}"
        if wanted.kind == "secret" and wanted.ref not in (self._storage.private() or ()):
            return KEPT_OUT
        if wanted.kind == "hardlink" and self._first_path(wanted) not in self._in_place:
            return f"it is a hard link to {wanted.ref!r}"
        return None

    def _unlocked(self, path: str, now: Node | None) -> Node | None:
        """What was saved and has been made unreadable since is opened, to be saved once more."""
        if now is None or now.kind != "unsaved" or now == REPOSITORY:
            return now
        if not os.path.lexists(path):
            return None
        mode = os.lstat(path).st_mode
        if stat.S_ISDIR(mode) or stat.S_ISREG(mode):
            os.chmod(path, mode | (stat.S_IRWXU if stat.S_ISDIR(mode) else stat.S_IRUSR))
        return self._scanner.entry(path)

    def _make(self, path: str, now: Node | None, wanted: Node) -> None:
        is_misplaced = now and (now.kind == "folder") != (wanted.kind == "folder")
        if now and (is_misplaced or now.kind == "unsaved"):
            if not self._remove(path, now):
                return self._report(path, "what is there now could not be saved, and was kept")
            now = None
        if wanted.kind == "folder":
            return self._make_folder(path, now, wanted)
        is_link = wanted.kind == "hardlink"
        if now != wanted or (is_link and not os.path.samefile(path, self._first_path(wanted))):
            self._replace(path, wanted)
        self._in_place.add(path)

    def _make_folder(self, path: str, now: Node | None, wanted: Node) -> None:
        if now is None:
            os.mkdir(path, 0o700)
        present = now.children if now else {}
        with _writable(path):
            for name in present.keys() - wanted.children.keys():
                self.put(os.path.join(path, name), present[name], None)
            for name, child in wanted.children.items():
                self.put(os.path.join(path, name), present.get(name), child)
        if now is None or (now.mode, now.uid, now.gid) != (wanted.mode, wanted.uid, wanted.gid):
            _set_rights(path, wanted)

    def _replace(self, path: str, wanted: Node) -> None:
        new = os.path.join(os.path.dirname(path), f".qitos-{os.urandom(6).hex()}")
        try:
            if wanted.kind == "hardlink":
                os.link(self._first_path(wanted), new, follow_symlinks=False)
            else:
                self._create(new, wanted)
                _set_rights(new, wanted)
            os.replace(new, path)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(new)

    def _create(self, path: str, wanted: Node) -> None:
        if wanted.kind == "symlink":
            return os.symlink(wanted.ref, path)
        if wanted.kind == "pipe":
            return os.mkfifo(path, 0o600)
        contents = self._storage.make_private() if wanted.kind == "secret" else self._storage.shared
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as out:
            out.writelines(contents.read(wanted.ref))
        os.utime(path, ns=(wanted.mtime_ns, wanted.mtime_ns))

    def _remove(self, path: str, now: Node) -> bool:
        """Whether it is gone. A folder stays if it holds anything that is not saved."""
        try:
            if now.kind == "unsaved":
                os.lstat(path)
                self._report(path, f"kept, since it is not saved: {now.ref}")
                return False
            if now.kind != "folder":
                os.unlink(path)
                return True
            with _writable(path):
                for name, child in now.children.items():
                    self.put(os.path.join(path, name), child, None)
            os.rmdir(path)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTEMPTY):
                raise
            return error.errno == errno.ENOENT
        return True

    def _first_path(self, link: Node) -> str:
        return os.path.join(self._root, link.ref)

    def _report(self, path: str, reason: str) -> None:
        self.problems[os.path.relpath(path, self._root)] = reason


@contextmanager
def _writable(folder: str) -> Iterator[None]:
    status = os.lstat(folder)
    if not stat.S_ISDIR(status.st_mode):  # another program has just replaced it
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), folder)
    is_locked = status.st_mode & stat.S_IRWXU != stat.S_IRWXU and status.st_uid == os.geteuid()
    if is_locked:
        os.chmod(folder, status.st_mode | stat.S_IRWXU)
    try:
        yield
    finally:
        if is_locked:
            os.chmod(folder, status.st_mode)


def _set_rights(path: str, node: Node) -> None:
    with suppress(OSError):  # as with tar, only root gives files away; others get their own
        os.lchown(path, node.uid, node.gid)
    if node.kind != "symlink":
        os.chmod(path, node.mode)
