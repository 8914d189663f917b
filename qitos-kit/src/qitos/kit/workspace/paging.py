"""A run of lines from a file of any size, small enough for a model to be shown whole."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from qitos.kit.workspace.base import Result, success
from qitos.kit.workspace.text import MAX_WHOLE_FILE, read_chunks
from qitos.sdk import FileOps, ToolError, cut_outside_secrets, secret_reach

PAGE_CHARS = 26_000  # as JSON, which leaves room under the engine's limit on a result

_NUMBER_CHARS = 8


@dataclass
class Page:
    """``lines`` keep their endings. Numbers start at 1."""

    path: str
    first: int
    lines: list[str] = field(default_factory=list)
    total: int | None = None  # a very large file's lines are not counted
    more: bool = False
    full: bool = False
    clipped: bool = False

    @property
    def last(self) -> int:
        return self.first + len(self.lines) - 1

    def result(self, content: str, how_to_go_on: str) -> Result:
        result = success(path=self.path, content=content, start_line=self.first, end_line=self.last)
        if self.total is not None:
            result["total_lines"] = self.total
        notes = [f"Line {self.last} is too long to show whole."] if self.clipped else []
        notes += [f"Go on with {how_to_go_on}."] if self.full and self.more else []
        result |= {"has_more": self.more, "truncated": self.full}
        return {**result, "note": " ".join(notes)} if notes else result


def read_page(
    file_ops: FileOps, path: str, first: int, count: int | None, numbered: bool = False
) -> Page:
    page = Page(file_ops.relative(path), first)
    room = PAGE_CHARS
    for line in _lines_from(read_chunks(file_ops, path), first):
        if page.full or len(page.lines) == count:
            page.more = True
            break
        room -= _json_length(line[: PAGE_CHARS + 1]) + numbered * _NUMBER_CHARS
        page.full = room < 0
        if page.full and page.lines:
            page.more = True
            break
        page.clipped = page.full
        shown = line[: PAGE_CHARS + 1]
        if page.full:
            shown = cut_outside_secrets(line, 0, max(len(shown) + room, PAGE_CHARS // 2))
        page.lines.append(shown)
    info = file_ops.stat(path)
    if not page.more and page.lines:
        page.total = page.last
    elif info is not None and info.size <= MAX_WHOLE_FILE:
        page.total = _count_lines(read_chunks(file_ops, path))
    if not page.lines and first > 1:
        length = "fewer" if page.total is None else page.total
        raise ToolError(f'Line {first} is past the end of "{path}", which has {length} lines.')
    return page


def number_lines(lines: Iterable[str], first: int) -> str:
    """Each line after its number and a tab, with plain newlines between them."""
    bare = (line.removesuffix("\r\n").removesuffix("\n") for line in lines)
    return "\n".join(f"{number}\t{line}" for number, line in enumerate(bare, first))


def _lines_from(chunks: Iterable[str], first: int) -> Iterator[str]:
    """Lines from number ``first`` on. Of one longer than a page, only the start is kept."""
    to_skip, line, kept = first - 1, "", PAGE_CHARS + 1 + secret_reach()
    for chunk in chunks:
        if to_skip and (newlines := chunk.count("\n")) < to_skip:
            to_skip -= newlines
            continue
        *ended, rest = chunk.split("\n")[to_skip:]
        to_skip = 0
        for piece in ended:
            yield f"{line}{piece}\n"[:kept]
            line = ""
        line = (line + rest)[:kept]
    if line:
        yield line


def _count_lines(chunks: Iterable[str]) -> int:
    count, end = 0, "\n"
    for chunk in filter(None, chunks):
        count, end = count + chunk.count("\n"), chunk[-1]
    return count + (end != "\n")


def _json_length(line: str) -> int:
    return len(line) + sum(map(line.count, '"\\\n\r\t'))
