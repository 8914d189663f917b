"""Open files that a forked child must not keep: a lock or a pipe lasts while any copy does."""

from __future__ import annotations

import fcntl
import os
import threading
import weakref
from collections.abc import Callable
from contextlib import suppress
from typing import Protocol, TypeVar


class _File(Protocol):
    def fileno(self) -> int: ...


F = TypeVar("F", bound=_File)

_files: weakref.WeakSet[_File] = weakref.WeakSet()
no_fork = threading.RLock()


def unshared(open_file: Callable[[], F]) -> F:
    """The file that ``open_file`` returns. In a forked child it is ``/dev/null``, read-only."""
    with no_fork:
        _files.add(file := open_file())
    return file


class Folder:
    """An open folder, to be locked."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._descriptor: int | None = os.open(path, os.O_RDONLY)

    def fileno(self) -> int:
        if self._descriptor is None:
            raise ValueError("The folder is closed.")
        return self._descriptor

    def close(self) -> None:
        """Unlock it, for every process that shares it."""
        descriptor, self._descriptor = self._descriptor, None
        if descriptor is not None:
            with suppress(OSError):  # where there are no locks, there is none to give back
                fcntl.flock(descriptor, fcntl.LOCK_UN)
            os.close(descriptor)


def open_folder(path: str | os.PathLike[str]) -> Folder:
    """A folder to pass to ``flock``, whose lock no forked child keeps."""
    return unshared(lambda: Folder(path))


def _drop_in_child() -> None:
    # Replaced and not closed, or their objects would later close whatever took their numbers.
    nothing = os.open(os.devnull, os.O_RDONLY)
    for file in _files:
        with suppress(ValueError):  # closed already
            os.dup2(nothing, file.fileno(), inheritable=False)
    os.close(nothing)
    _files.clear()
    no_fork.release()


os.register_at_fork(
    before=no_fork.acquire, after_in_parent=no_fork.release, after_in_child=_drop_in_child
)
