"""Viewing and editing text files by line or by exact text."""

from __future__ import annotations

import itertools
import os
import posixpath

from qitos.kit.workspace.base import (
    EDITS,
    READS,
    SETS,
    Result,
    WorkspaceToolSet,
    method_tool,
    success,
)
from qitos.kit.workspace.document import Document, editing, plain_newlines, write_text
from qitos.kit.workspace.ignore import walk
from qitos.kit.workspace.matching import excerpt, locate
from qitos.kit.workspace.paging import number_lines, read_page
from qitos.kit.workspace.search import LinePattern, Search
from qitos.sdk import FileOps, ProcessOps, ToolError, ToolRegistry

_TREE_ENTRIES = 500
_CONTEXT_LINES = 2


class EditorToolSet(WorkspaceToolSet):
    """Views and edits text files. An edit leaves every other byte of the file as it was.

    Args:
        workspace_root: The folder that the tools cannot leave.
    """

    name = "editor"

    @method_tool(**READS)
    def view(self, path: str, view_range: list[int] | None = None, *, file_ops: FileOps) -> Result:
        """Show a text file, each line after its number and a tab, or list a folder.

        Args:
            view_range: [first, last] line, counted from 1. Use -1 as last for the end.
        """
        info = file_ops.stat(path)
        if info is not None and info.kind == "dir":
            return _tree(file_ops, path, depth=2)
        first, last = _checked_range(view_range or [1, -1])
        count = None if last == -1 else last - first + 1
        page = read_page(file_ops, path, first, count, numbered=True)
        return page.result(number_lines(page.lines, first), f"view_range=[{page.last + 1}, {last}]")

    @method_tool(**SETS)
    def create(self, path: str, content: str = "", *, file_ops: FileOps) -> Result:
        """Create a text file and its folders. A file that exists is replaced."""
        return write_text(file_ops, path, content)

    @method_tool(**EDITS)
    def str_replace(self, path: str, old_str: str, new_str: str, *, file_ops: FileOps) -> Result:
        """Replace text that occurs exactly once in a file.

        Args:
            old_str: The exact text, with its indentation and without line numbers.
            new_str: What to put in its place. Empty deletes it.
        """
        if not old_str:
            raise ToolError("old_str is empty. To add text, use insert.")
        with editing(file_ops, path) as document:
            start, end, new = locate(document, plain_newlines(old_str), plain_newlines(new_str))
            return _replace(document, start, end, new)

    @method_tool(**EDITS)
    def insert(self, path: str, insert_line: int, new_str: str, *, file_ops: FileOps) -> Result:
        """Insert whole lines into a file.

        Args:
            insert_line: The line after which they go. 0 is the top of the file.
        """
        with editing(file_ops, path) as document:
            if not 0 <= insert_line <= document.line_count:
                raise ToolError(
                    f"insert_line must be from 0 to {document.line_count}, not {insert_line}."
                )
            return _replace_lines(document, insert_line + 1, insert_line, new_str or "\n")

    @method_tool(**EDITS)
    def replace_lines(
        self, path: str, start_line: int, end_line: int, replacement: str, *, file_ops: FileOps
    ) -> Result:
        """Replace the lines from start_line to end_line, both included and counted from 1.

        Args:
            replacement: The new lines. Empty deletes the old ones.
        """
        with editing(file_ops, path) as document:
            if not 1 <= start_line <= end_line <= document.line_count:
                raise ToolError(
                    f'Lines {start_line} to {end_line} are not a range of "{path}", '
                    f"which has {document.line_count} lines."
                )
            return _replace_lines(document, start_line, end_line, replacement)

    @method_tool(**READS)
    def search(
        self, path: str, keyword: str, *, file_ops: FileOps, process_ops: ProcessOps
    ) -> Result:
        """Find the lines that contain some exact text, in a file or everywhere below a folder."""
        return Search(file_ops, process_ops, LinePattern(keyword, is_regex=False)).run(path, 100)

    @method_tool(**READS)
    def list_tree(self, path: str = ".", depth: int = 3, *, file_ops: FileOps) -> Result:
        """Show the files below a folder as a tree, less hidden and git-ignored ones."""
        if depth < 1:
            raise ToolError(f"depth must be 1 or more, not {depth}.")
        return _tree(file_ops, path, depth)


def editor_tools(workspace_root: str | os.PathLike[str] = ".") -> ToolRegistry:
    """The tools of an ``EditorToolSet``."""
    return ToolRegistry().include(EditorToolSet(workspace_root))


def _checked_range(view_range: list[int]) -> tuple[int, int]:
    if len(view_range) == 2:
        first, last = max(view_range[0], 1), view_range[1]  # models often start at 0
        if view_range[0] >= 0 and (last == -1 or last >= first):
            return first, last
    raise ToolError("view_range must be [first, last], as in [1, 40], or [40, -1] for the rest.")


def _replace_lines(document: Document, first: int, last: int, text: str) -> Result:
    """Whether the file ends in a newline stays as it was."""
    start, end = document.start_of(first), document.start_of(last + 1)
    new = plain_newlines(text)
    if not document.text:
        return _replace(document, 0, 0, new)
    new += "\n" if new and not new.endswith("\n") else ""
    if last == document.line_count and not document.text.endswith("\n"):
        if first > last:
            new = "\n" + new
        elif not new:
            start = max(start - 1, 0)
        new = new if new.endswith("\n\n") else new.removesuffix("\n")  # a blank line needs its own
    return _replace(document, start, end, new)


def _replace(document: Document, start: int, end: int, new: str) -> Result:
    document.replace(start, end, new)
    first, last = document.line_of(start), document.line_of(start + len(new.removesuffix("\n")))
    snippet = excerpt(document, first - _CONTEXT_LINES, last + _CONTEXT_LINES)
    return success(path=document.path, snippet=snippet)


def _tree(file_ops: FileOps, path: str, depth: int) -> Result:
    top = file_ops.relative(path)
    above = 0 if top == "." else top.count("/") + 1
    for levels in range(min(depth, 32), 0, -1):  # fewer levels say more than the first few folders
        entries = list(itertools.islice(walk(file_ops, path, depth=levels), _TREE_ENTRIES + 1))
        if len(entries) <= _TREE_ENTRIES:
            break
    lines = (
        "  " * (entry.path.count("/") - above)
        + posixpath.basename(entry.path)
        + {"dir": "/", "symlink": "@"}.get(entry.kind, "")
        for entry in entries[:_TREE_ENTRIES]
    )
    truncated = levels < min(depth, 32) or len(entries) > _TREE_ENTRIES
    return success(path=top, content="\n".join(lines), depth=levels, truncated=truncated)
