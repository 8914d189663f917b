"""Reading, writing and finding the files of a project."""

from __future__ import annotations

import itertools
import os
import posixpath
import re

from qitos.kit.workspace.base import (
    EDITS,
    READS,
    SETS,
    Result,
    SingleTool,
    WorkspaceToolSet,
    method_tool,
    success,
)
from qitos.kit.workspace.document import append_text, write_text
from qitos.kit.workspace.ignore import walk_files
from qitos.kit.workspace.paging import read_page
from qitos.kit.workspace.search import LinePattern, Search, path_matcher
from qitos.sdk import FileInfo, FileOps, ProcessOps, ToolError, ToolRegistry

_LISTED_ENTRIES = 300


class CodebaseToolSet(WorkspaceToolSet):
    """Reads, writes and finds files. Searches pass over hidden, binary and git-ignored files.

    Args:
        workspace_root: The folder that the tools cannot leave.
    """

    name = "codebase"

    @method_tool(**READS)
    def read_file(self, path: str, *, file_ops: FileOps) -> Result:
        """Read a text file. Of a long one you get the start; go on with read_file_range."""
        return _read(file_ops, path, 0, None)

    @method_tool(**READS)
    def read_file_range(
        self, path: str, offset: int = 0, limit: int = 200, *, file_ops: FileOps
    ) -> Result:
        """Read some lines of a text file.

        Args:
            offset: How many lines to skip.
            limit: How many lines to read.
        """
        if offset < 0 or limit < 1:
            raise ToolError("offset must be 0 or more, and limit 1 or more.")
        return _read(file_ops, path, offset, limit)

    @method_tool(**SETS)
    def write_file(self, path: str, content: str, *, file_ops: FileOps) -> Result:
        """Write a whole text file, making its folders. A file that exists is replaced."""
        return write_text(file_ops, path, content)

    @method_tool(**EDITS)
    def append_file(self, path: str, content: str, *, file_ops: FileOps) -> Result:
        """Add text at the end of a file, creating it if need be. No newline is added."""
        added = append_text(file_ops, path, content)
        return success(path=file_ops.relative(path), appended=added)

    @method_tool(**SETS)
    def make_directory(self, path: str, *, file_ops: FileOps) -> Result:
        """Create a folder and those above it."""
        file_ops.make_directory(path)
        return success(path=file_ops.relative(path))

    @method_tool(**READS)
    def list_files(self, path: str = ".", *, file_ops: FileOps) -> Result:
        """List everything directly in a folder."""
        entries = file_ops.list_directory(path)
        return success(
            path=file_ops.relative(path),
            files=[_listed(entry) for entry in entries[:_LISTED_ENTRIES]],
            count=len(entries),
            truncated=len(entries) > _LISTED_ENTRIES,
        )

    @method_tool(**READS)
    def glob_files(
        self,
        pattern: str,
        path: str = ".",
        include_hidden: bool = False,
        limit: int = 200,
        *,
        file_ops: FileOps,
    ) -> Result:
        """Find files by name, less git-ignored ones.

        Args:
            pattern: Such as "src/**/*.{js,ts}". One without a slash, "*.py", matches at any depth.
        """
        _check_limit(limit)
        path, pattern = _split_glob(file_ops, path, pattern)
        matches = path_matcher(pattern, file_ops.relative(path))
        names_hidden = re.search(r"(^|/)\.[^/]", pattern) is not None
        paths = (entry.path for entry in walk_files(file_ops, path, include_hidden or names_hidden))
        files = list(itertools.islice(filter(matches, paths), limit + 1))
        return success(files=files[:limit], count=len(files[:limit]), truncated=len(files) > limit)

    @method_tool(**READS)
    def grep_files(
        self,
        pattern: str,
        path: str = ".",
        glob: str | None = None,
        case_sensitive: bool = False,
        regex: bool = True,
        files_with_matches: bool = False,
        limit: int = 100,
        include_hidden: bool = False,
        *,
        file_ops: FileOps,
        process_ops: ProcessOps,
    ) -> Result:
        """Find the lines that match a regular expression, in a file or all below a folder.

        Args:
            pattern: A Python regular expression, or plain text if regex is false.
            glob: Search only files named like this, such as "*.py".
            files_with_matches: List only the files' names.
        """
        _check_limit(limit)
        search = Search(file_ops, process_ops, LinePattern(pattern, regex, case_sensitive))
        return search.run(path, limit, glob, include_hidden, names_only=files_with_matches)


class ReadFile(SingleTool):
    """The tool that reads a file."""

    def __init__(self, workspace_root: str | os.PathLike[str] = ".") -> None:
        super().__init__(CodebaseToolSet(workspace_root).read_file)


class WriteFile(SingleTool):
    """The tool that writes a file."""

    def __init__(self, workspace_root: str | os.PathLike[str] = ".") -> None:
        super().__init__(CodebaseToolSet(workspace_root).write_file)


class ListFiles(SingleTool):
    """The tool that lists a folder."""

    def __init__(self, workspace_root: str | os.PathLike[str] = ".") -> None:
        super().__init__(CodebaseToolSet(workspace_root).list_files)


def codebase_tools(workspace_root: str | os.PathLike[str] = ".") -> ToolRegistry:
    """The tools of a ``CodebaseToolSet``."""
    return ToolRegistry().include(CodebaseToolSet(workspace_root))


def _read(file_ops: FileOps, path: str, offset: int, limit: int | None) -> Result:
    page = read_page(file_ops, path, offset + 1, limit)
    return page.result("".join(page.lines), f"read_file_range and offset={page.last}")


def _listed(entry: FileInfo) -> Result:
    listed = {"name": posixpath.basename(entry.path), "type": entry.kind}
    return {**listed, "size": entry.size} if entry.kind == "file" else listed


def _check_limit(limit: int) -> None:
    if limit < 1:
        raise ToolError(f"limit must be 1 or more, not {limit}.")


def _split_glob(file_ops: FileOps, path: str, pattern: str) -> tuple[str, str]:
    """Move a pattern's leading folders into the path, where the boundary checks them."""
    plain = re.match(r"[^*?{\\]*/", pattern)  # "[id]" may well be a folder
    if plain is None:
        return path, pattern
    folder = posixpath.join(path, plain[0])
    info = file_ops.stat(folder)
    if info is None or info.kind != "dir":
        return path, pattern
    return folder, f"/{pattern[plain.end() :] or '*'}"
