"""File ops on a folder of this machine."""

from __future__ import annotations

import copy
import errno
import fcntl
import os
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Literal, Self

from qitos.core.effects import _stop_if_abandoned, sleep
from qitos.core.errors import ToolError
from qitos.core.host._boundary import Boundary, make_folder
from qitos.core.ops import FileInfo, FileOps

_REASONS = {
    errno.ENOENT: "does not exist",
    errno.ENOTDIR: "is not a folder, or lies under something that is not one",
    errno.EISDIR: "is a folder, not a file",
    errno.ELOOP: "is a symlink that leads in a circle",
}
_held_locks: set[tuple[int, int, int]] = set()  # thread, device, inode


class HostFileOps(FileOps):
    """The ``file`` ops for a folder on this machine."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.boundary = Boundary(root)

    def within(self, directory: str) -> Self:
        narrowed = copy.copy(self)
        narrowed.boundary = self.boundary.within(directory)
        return narrowed

    def relative(self, path: str) -> str:
        return self.boundary.relative(path)

    def stat(self, path: str) -> FileInfo | None:
        with _explained(path):
            try:
                with self.boundary.parent_of(path) as (folder, name):
                    return _info(self.relative(path), os.lstat(name, dir_fd=folder))
            except (FileNotFoundError, NotADirectoryError):
                return None

    @contextmanager
    def open_read(self, path: str) -> Iterator[IO[bytes]]:
        with _explained(path), self.boundary.parent_of(path) as (folder, name):
            descriptor = _open_regular(name, os.O_RDONLY, folder)
        with open(descriptor, "rb") as stream:
            yield stream

    def write(self, path: str, data: bytes | Iterable[bytes]) -> None:
        with _explained(path), self.boundary.parent_of(path, create=True) as (folder, name):
            old = _replaceable(name, folder)
            temporary = f".qitos-{os.urandom(6).hex()}.tmp"
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            descriptor = os.open(temporary, flags, 0o600 if old else 0o666, dir_fd=folder)
            try:
                with open(descriptor, "wb") as stream:
                    stream.writelines([data] if isinstance(data, bytes) else data)
                    stream.flush()
                    if old:
                        _take_over(descriptor, old, name)
                    os.fsync(descriptor)
                _stop_if_abandoned()
                os.replace(temporary, name, src_dir_fd=folder, dst_dir_fd=folder)
            except BaseException:
                with suppress(FileNotFoundError):
                    os.unlink(temporary, dir_fd=folder)
                raise

    def append(self, path: str, data: bytes) -> None:
        with _explained(path), self.boundary.parent_of(path, create=True) as (folder, name):
            flags = os.O_WRONLY | os.O_CREAT | os.O_APPEND
            with open(_open_regular(name, flags, folder), "ab") as stream:
                stream.write(data)

    def make_directory(self, path: str) -> None:
        with _explained(path), self.boundary.parent_of(path, create=True) as (folder, name):
            if not make_folder(name, folder):
                os.close(_open_folder(name, folder))

    def list_directory(self, path: str = ".") -> list[FileInfo]:
        prefix = f"{self.relative(path)}/".removeprefix("./")
        with _explained(path), self.boundary.parent_of(path) as (parent, name):
            folder = _open_folder(name, parent)
            try:
                entries = []
                for child in sorted(os.listdir(folder)):
                    with suppress(FileNotFoundError):  # removed since the listing
                        entries.append(_info(prefix + child, os.lstat(child, dir_fd=folder)))
                return entries
            finally:
                os.close(folder)

    @contextmanager
    def lock(self, path: str) -> Iterator[None]:
        """Locks the file's folder, which outlasts an atomic write and leaves no lock file."""
        with _explained(path), self.boundary.parent_of(path, create=True) as (parent, _):
            folder = _open_folder(".", parent)
        status = os.fstat(folder)
        key = (threading.get_ident(), status.st_dev, status.st_ino)
        outermost = key not in _held_locks
        try:
            while outermost and not _try_lock(folder):
                sleep(0.005)
            _held_locks.add(key)
            yield
        finally:
            if outermost:
                _held_locks.discard(key)
                fcntl.flock(folder, fcntl.LOCK_UN)  # a forked child may share the descriptor
            os.close(folder)


@contextmanager
def _explained(path: str) -> Iterator[None]:
    _stop_if_abandoned()
    """The system's own messages hold absolute paths, which must not reach a prompt."""
    try:
        yield
    except OSError as error:
        reason = _REASONS.get(error.errno or 0, f"cannot be used: {error.strerror}")
        raise ToolError(f'"{path}" {reason}.') from error


def _info(path: str, status: os.stat_result) -> FileInfo:
    if stat.S_ISREG(status.st_mode):
        return FileInfo(path, "file", status.st_size)
    kinds: dict[int, Literal["dir", "symlink"]] = {stat.S_IFDIR: "dir", stat.S_IFLNK: "symlink"}
    return FileInfo(path, kinds.get(stat.S_IFMT(status.st_mode), "other"))


def _require_regular(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, "it is a folder")
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is not a regular file")


def _open_regular(name: str, flags: int, folder: int) -> int:
    """Without ``O_NONBLOCK``, opening a named pipe would wait for ever."""
    descriptor = os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)
    try:
        _require_regular(os.fstat(descriptor))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _open_folder(name: str, parent: int) -> int:
    return os.open(name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=parent)


def _replaceable(name: str, folder: int) -> os.stat_result | None:
    try:
        status = os.lstat(name, dir_fd=folder)
    except FileNotFoundError:
        return None
    _require_regular(status)
    if not os.access(name, os.W_OK, dir_fd=folder):  # a rename would ignore the file's own mode
        raise OSError(errno.EACCES, "it is read-only")
    return status


def _take_over(descriptor: int, old: os.stat_result, name: str) -> None:
    """Give a new file the owner and mode of the one that it replaces."""
    with suppress(PermissionError):  # only root may give a file away
        os.fchown(descriptor, old.st_uid, old.st_gid)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
    # Python trusts cached bytecode while the source has the same size and whole second, so a
    # quick one-character fix would otherwise be tested as the old code.
    if name.endswith(".py") and int(os.fstat(descriptor).st_mtime) <= int(old.st_mtime):
        os.utime(descriptor, (old.st_atime, int(old.st_mtime) + 1))


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
