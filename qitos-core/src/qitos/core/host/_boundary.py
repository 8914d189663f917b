"""The one rule for which paths belong to a workspace."""

from __future__ import annotations

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from qitos.core.data import shorten
from qitos.core.errors import ToolError

_LONGEST_PATH = 4096
_FOLDER = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY | os.O_NOFOLLOW


class Boundary:
    """A folder on this machine. A path is inside if it still is once every symlink is followed."""

    def __init__(self, root: str | os.PathLike[str]) -> None:
        self.root = os.path.realpath(root)

    def within(self, directory: str) -> Boundary:
        return Boundary(self.resolve(directory))

    def resolve(self, path: str) -> str:
        """The real, absolute path. It need not exist."""
        if len(path) > _LONGEST_PATH:
            raise ToolError(f"A path can have at most {_LONGEST_PATH} characters.")
        try:
            real = self._without_links(path) or _follow_links(os.path.join(self.root, path))
        except (ValueError, RecursionError):  # a NUL, a lone surrogate, or endless links
            raise ToolError(f"{shorten(path, 200)!r} is not a valid path.") from None
        if real != self.root and not real.startswith(os.path.join(self.root, "")):
            raise ToolError(
                f'"{path}" is outside the workspace. Use a path inside it, relative to its root.'
            )
        return real

    def relative(self, path: str) -> str:
        return self.resolve(path)[len(self.root) :].lstrip("/") or "."

    def _without_links(self, path: str) -> str | None:
        """A shortcut for plain relative paths: ``realpath`` would be most of a walk's time."""
        real = self.root.rstrip("/")
        for name in path.split("/"):
            real = f"{real}/{name}"
            if name in ("", ".", "..") or _is_link(real):
                return None
        return real

    @contextmanager
    def parent_of(self, path: str, create: bool = False) -> Iterator[tuple[int, str]]:
        """A descriptor of the folder that holds ``path``, and the name within it.

        The folder is reached without following links, so one that a running command swaps in
        after the check leads nowhere. Open the name with ``O_NOFOLLOW`` for the same reason.
        """
        *folders, name = self.relative(path).split("/")
        if create:
            os.makedirs(self.root, exist_ok=True)
        current = os.open(self.root, _FOLDER)
        try:
            for folder in folders:
                if create:
                    make_folder(folder, current)
                previous, current = current, os.open(folder, _FOLDER, dir_fd=current)
                os.close(previous)
            yield current, name
        finally:
            os.close(current)


def _is_link(path: str) -> bool:
    try:
        return stat.S_ISLNK(os.lstat(path).st_mode)
    except OSError:  # unlike os.path.islink, this lets the ValueError of a bad name through
        return False


def _follow_links(path: str) -> str:
    with suppress(OSError):  # it may not exist yet
        return os.path.realpath(path, strict=True)
    real = os.path.realpath(path)
    if os.path.realpath(real) != real:  # at a circle of links, realpath stops following them
        raise ValueError(path)
    return real


def make_folder(name: str, parent: int) -> bool:
    """Whether the folder was made. Something of that name may be there already."""
    try:
        os.mkdir(name, dir_fd=parent)
    except FileExistsError:
        return False
    return True
