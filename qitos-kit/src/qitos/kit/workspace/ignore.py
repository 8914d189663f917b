"""Walking a workspace as git sees it.

``pathspec`` is not used: one rule such as ``*a*a*a*a*a*a*a*a*a*a*a*a*b`` would hang every walk.
"""

from __future__ import annotations

import posixpath
import re
from collections.abc import Iterator

from qitos.kit.workspace._gaps import warn
from qitos.kit.workspace.globs import MAX_PATTERN, glob_to_regex
from qitos.kit.workspace.text import read_text
from qitos.sdk import FileInfo, FileOps, ToolError, check_cancelled

_MAX_IGNORE_FILE = 2**20
_TRACE_FILES = ("events.jsonl", "manifest.json")


class _IgnoreFile:
    """One ``.gitignore``. Its rules are tried last first, as one regular expression."""

    def __init__(self, folder: str, text: str) -> None:
        self._skip = len(folder) + 1 if folder else 0
        lines = (_trimmed(line) for line in reversed(text.split("\n")))
        rules = [line for line in lines if 0 < len(line) <= MAX_PATTERN and line[0] != "#"]
        self._for_folders = self._compile(rules)
        self._for_files = self._compile([rule for rule in rules if not rule.endswith("/")])

    @staticmethod
    def _compile(rules: list[str]) -> tuple[re.Pattern[str], list[str]]:
        globs = (rule.removeprefix("!").removesuffix("/") for rule in rules)
        either = "|".join(f"{glob_to_regex(glob)}()" for glob in globs)
        return re.compile(either or "(?!)", re.DOTALL), rules

    def is_ignored(self, path: str, is_folder: bool) -> bool | None:
        """Whether ``path`` is ignored, or None if no rule speaks of it."""
        pattern, rules = self._for_folders if is_folder else self._for_files
        match = pattern.fullmatch(path[self._skip :])
        return None if match is None else not rules[(match.lastindex or 0) - 1].startswith("!")


def _trimmed(line: str) -> str:
    line = line.removesuffix("\r")
    bare = line.rstrip(" ")
    return line[: len(bare) + 1] if bare.endswith("\\") else bare


class Visibility:
    """Which entries below the folder ``top`` a listing or search shows.

    ``top`` itself was asked for by name, so it may be hidden or ignored. Only ``.gitignore`` files
    inside the workspace count, whether or not it is a repository.
    """

    def __init__(self, file_ops: FileOps, top: str, include_hidden: bool = False) -> None:
        self._file_ops = file_ops
        self._include_hidden = include_hidden
        self._rules: dict[str, list[_IgnoreFile]] = {}
        self._top = top
        self._folders = {"" if top == "." else top: True, "": True}

    def shows(self, path: str, is_folder: bool = False) -> bool:
        folder, _, name = path.rpartition("/")
        if name == ".git" or (name.startswith(".") and not self._include_hidden):
            return False
        if folder not in self._folders:
            self._folders[folder] = self.shows(folder, is_folder=True)
        if not self._folders[folder]:
            return False
        if is_folder and not self._include_hidden and folder != self._top and self._is_trace(path):
            return False
        for rules in self._rules_for(folder):
            if (ignored := rules.is_ignored(path, is_folder)) is not None:
                return not ignored
        return True

    def _is_trace(self, folder: str) -> bool:
        """A run that is traced inside its workspace would find its own words in every search."""
        try:
            return all(self._file_ops.stat(f"{folder}/{name}") for name in _TRACE_FILES)
        except ToolError:  # a locked folder, or a link that leads outside
            return False

    def _rules_for(self, folder: str) -> list[_IgnoreFile]:
        """Nearest first, since the nearest file that speaks of a path decides."""
        if folder not in self._rules:
            above = self._rules_for(posixpath.dirname(folder)) if folder else []
            self._rules[folder], path = above, posixpath.join(folder, ".gitignore")
            try:
                if self._file_ops.stat(path) is not None:
                    text = read_text(self._file_ops, path, _MAX_IGNORE_FILE)
                    self._rules[folder] = [_IgnoreFile(folder, text), *above]
            except ToolError as error:  # git also goes on without it
                warn(f'The rules in "{path}" are not applied: {error}')
        return self._rules[folder]


def walk(
    file_ops: FileOps, path: str = ".", include_hidden: bool = False, depth: int | None = None
) -> Iterator[FileInfo]:
    """Entries that are not ignored, depth first by name. Symlinks are listed and not followed."""
    visibility = Visibility(file_ops, file_ops.relative(path), include_hidden)
    pending = [(entry, 1) for entry in reversed(file_ops.list_directory(path))]
    while pending:
        entry, level = pending.pop()
        if not visibility.shows(entry.path, entry.kind == "dir"):
            continue
        yield entry
        if entry.kind == "dir" and level != depth:
            check_cancelled()
            pending += [(child, level + 1) for child in reversed(_children(file_ops, entry))]


def walk_files(
    file_ops: FileOps, path: str = ".", include_hidden: bool = False
) -> Iterator[FileInfo]:
    """The regular files of ``walk``."""
    return (entry for entry in walk(file_ops, path, include_hidden) if entry.kind == "file")


def _children(file_ops: FileOps, folder: FileInfo) -> list[FileInfo]:
    try:
        return file_ops.list_directory(folder.path)
    except ToolError as error:  # one locked folder must not end the whole walk
        warn(f'The folder "{folder.path}" was passed over: {error}')
        return []
