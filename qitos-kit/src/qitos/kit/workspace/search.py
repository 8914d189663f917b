"""Searching the lines of text files, in bounded time and memory."""

from __future__ import annotations

import math
import re
import time
from collections.abc import Callable, Iterable, Iterator
from typing import IO, Any

from qitos.kit.workspace import prefilter
from qitos.kit.workspace._gaps import warn
from qitos.kit.workspace.base import Result, success
from qitos.kit.workspace.globs import MAX_PATTERN, glob_matcher
from qitos.kit.workspace.ignore import Visibility, walk_files
from qitos.kit.workspace.text import SNIFF_BYTES, BinaryFileError, decode_chunks, sniff
from qitos.sdk import FileOps, ProcessOps, ToolError, check_cancelled, cut_outside_secrets

SEARCH_SECONDS = 60
LINE_SECONDS = 1

_SHOWN_CHARS = 200
_LONGEST_PIECE = 2**20
_OVERLAP = 1024
_MAX_REPEATS = 100_000
# Lookarounds, possessive repeats and the like may match a line, yet not a text that holds it.
_SEES_LINE_ENDS = re.compile(r"\(\?[^:]|\\[AZB]|[*+?}]\+")

Match = dict[str, Any]


class LinePattern:
    def __init__(self, pattern: str, is_regex: bool = True, case_sensitive: bool = True) -> None:
        import regex

        if not 0 < len(pattern) <= MAX_PATTERN:
            raise ToolError(f"The pattern must have 1 to {MAX_PATTERN} characters.")
        if "\n" in pattern:
            raise ToolError("Each line is searched by itself, so a pattern cannot span lines.")
        source = pattern if is_regex else re.escape(pattern)
        _require_few_repeats(source)
        try:
            flags = regex.MULTILINE | (0 if case_sensitive else regex.IGNORECASE)
            self._compiled = regex.compile(source, flags)
        except (regex.error, ValueError, RecursionError, OverflowError) as error:
            raise ToolError(
                f"The pattern is not a regular expression: {error}. "
                "To search for it as plain text, pass regex=false."
            ) from None
        tree = prefilter.parse(source)
        self._required = prefilter.required_text(tree)
        self._reads_blocks = tree is not None and not _SEES_LINE_ENDS.search(source)
        self.loose = prefilter.loosen(tree, not case_sensitive)

    def may_match(self, block: str) -> bool:
        """A test of many lines at once, which is several times faster than one at a time."""
        # Beyond ASCII, i and s have forms that lower() does not undo.
        if self._required not in block.lower() and not any(map(block.__contains__, "İıſ")):
            return False
        if self._reads_blocks:
            lines = block.replace("\r\n", "\n").removesuffix("\r")
            try:
                return self._compiled.search(lines, timeout=LINE_SECONDS / 10) is not None
            except (TimeoutError, MemoryError):  # as when [^x]* runs on over many lines
                self._reads_blocks = False
        return True

    def find(self, line: str) -> int | None:
        try:
            match = self._compiled.search(line, timeout=LINE_SECONDS)
        except (TimeoutError, MemoryError):
            raise ToolError(
                "The pattern takes too long to match. Simplify it: avoid a repeat inside a "
                "repeat, such as (a+)+, and a leading .* too."
            ) from None
        return None if match is None else match.start()


def _require_few_repeats(source: str) -> None:
    """Compiling unrolls counted repeats, and has no timeout."""
    counts = re.findall(r"(\)?)\{(\d+)[,}]", source)
    nested = math.prod(max(int(count), 1) for group, count in counts if group)
    if nested * max((int(count) for group, count in counts if not group), default=1) > _MAX_REPEATS:
        raise ToolError("The pattern's repeat counts are too large. Use + or * instead.")


class Search:
    """One search. Binary files, and all that ``Visibility`` hides, are passed over."""

    def __init__(self, file_ops: FileOps, process_ops: ProcessOps, pattern: LinePattern) -> None:
        self._file_ops = file_ops
        self._process_ops = process_ops
        self._pattern = pattern
        self._deadline = time.monotonic() + SEARCH_SECONDS

    def run(
        self,
        path: str,
        limit: int,
        glob: str | None = None,
        include_hidden: bool = False,
        names_only: bool = False,
    ) -> Result:
        matches: list[Match] = []
        note = None
        try:
            for found in self._by_file(path, glob, include_hidden, 1 if names_only else limit + 1):
                matches += found
                if len(matches) > limit:
                    note = f"Only the first {limit} are shown. Narrow the search."
                    break
        except TimeoutError:
            note = f"The search was stopped after {SEARCH_SECONDS} seconds. Narrow it."
        del matches[limit:]
        listed = {"files": [m["path"] for m in matches]} if names_only else {"matches": matches}
        result = success(**listed, count=len(matches), truncated=note is not None)
        return {**result, "note": note} if note else result

    def _by_file(
        self, path: str, glob: str | None, include_hidden: bool, most: int
    ) -> Iterator[list[Match]]:
        top, info = self._file_ops.relative(path), self._file_ops.stat(path)
        if info is None or info.kind != "dir":
            yield self._in_file(top, most, named=True)
            return
        for file in self._files(top, glob, include_hidden):
            try:
                yield self._in_file(file, most, named=False)
            except _UnreadableError:
                continue

    def _files(self, top: str, glob: str | None, include_hidden: bool) -> Iterable[str]:
        wanted = _glob_filter(glob, top)
        likely = prefilter.candidates(
            self._file_ops,
            self._process_ops,
            self._pattern.loose,
            top,
            glob,
            include_hidden,
            SEARCH_SECONDS / 2,
        )
        if likely is None:
            everything = walk_files(self._file_ops, top, include_hidden)
            return filter(wanted, (entry.path for entry in everything))
        return filter(Visibility(self._file_ops, top, include_hidden).shows, filter(wanted, likely))

    def _in_file(self, path: str, most: int, named: bool) -> list[Match]:
        found: dict[int, Match] = {}
        for first, block in self._blocks_of(path, named):
            if len(found) >= most or not self._pattern.may_match(block):
                continue
            for number, line in enumerate(block.removesuffix("\n").split("\n"), first):
                self._check_time()
                line = line.removesuffix("\r")
                if (at := self._pattern.find(line)) is not None:
                    found.setdefault(
                        number, {"path": path, "line": number, "text": _clip(line, at)}
                    )
                    if len(found) >= most:
                        break
        return list(found.values())

    def _blocks_of(self, path: str, named: bool) -> Iterator[tuple[int, str]]:
        try:
            with self._file_ops.open_read(path) as stream:
                for block in _blocks(_searchable_text(stream, path, named)):
                    self._check_time()
                    yield block
        except ToolError as error:
            if not (named or isinstance(error, BinaryFileError)):
                warn(f'The search passed over "{path}": {error}')
            raise error if named else _UnreadableError from None

    def _check_time(self) -> None:
        check_cancelled()
        if time.monotonic() > self._deadline:
            raise TimeoutError


class _UnreadableError(Exception):
    """A file met while walking is binary, locked or gone."""


def _searchable_text(stream: IO[bytes], path: str, named: bool) -> Iterator[str]:
    """While walking, a file is binary if ripgrep might say so too."""
    encoding = sniff(stream.read(SNIFF_BYTES), path)
    is_plain = not encoding.is_wide or (encoding.bom and encoding.name.startswith("utf-16"))
    for chunk in decode_chunks(stream, encoding):
        if not named and ("\0" in chunk or not is_plain):
            raise BinaryFileError(path)
        yield chunk


def _blocks(chunks: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Whole lines with the number of the first. A huge line comes in overlapping pieces."""
    number, pending = 1, ""
    for chunk in chunks:
        lines, newline, pending = (pending + chunk).rpartition("\n")
        if newline:
            yield number, lines + newline
            number += lines.count("\n") + 1
        if len(pending) > _LONGEST_PIECE:
            yield number, pending
            pending = pending[-_OVERLAP:]
    if pending:
        yield number, pending


def _clip(line: str, at: int) -> str:
    if len(line) <= _SHOWN_CHARS:
        return line
    start = max(at - _SHOWN_CHARS // 4, 0)
    end = start + _SHOWN_CHARS
    return f"{'…' * (start > 0)}{cut_outside_secrets(line, start, end)}{'…' * (end < len(line))}"


def _glob_filter(glob: str | None, top: str) -> Callable[[str], bool]:
    if not glob:
        return lambda path: True
    excludes = glob.startswith("!")
    matches = path_matcher(glob.removeprefix("!"), top)
    return lambda path: matches(path) != excludes


def path_matcher(glob: str, top: str) -> Callable[[str], bool]:
    """Models write a glob from the searched folder or from the workspace's root; both work."""
    matches = glob_matcher(glob)
    return lambda path: bool(matches(path.removeprefix(f"{top}/")) or matches(path))
