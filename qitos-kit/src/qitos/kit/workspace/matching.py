"""Finding the one place that an edit means, or telling the model why there is none."""

from __future__ import annotations

import difflib
import heapq
import itertools
import re
from collections.abc import Iterator

from qitos.kit.workspace.document import Document
from qitos.kit.workspace.paging import number_lines
from qitos.sdk import ToolError, shorten

_PLACES_SHOWN = 10
_LINES_SHOWN = 30
_LINE_CHARS = 200
_WORD = re.compile(r"\w+")
_LINE_NUMBER = re.compile(r"^ *(\d{1,9})\t", re.MULTILINE)


def locate(document: Document, old: str, new: str) -> tuple[int, int, str]:
    """The start and end of ``old``, and the text to put there."""
    places = list(itertools.islice(_occurrences(document.text, old), _PLACES_SHOWN + 1))
    if len(places) == 1:
        return places[0], places[0] + len(old), new
    if places:
        raise ToolError(_explain_ambiguity(document, old, places))
    if found := _locate_numbered(document, old, new):
        return found
    raise ToolError(f'old_str is not in "{document.path}".{_nearest(document, old)}')


def _occurrences(text: str, wanted: str) -> Iterator[int]:
    """Overlapping ones too: "aa" is in "aaa" twice."""
    place = text.find(wanted)
    while place >= 0:
        yield place
        place = text.find(wanted, place + 1)


def _locate_numbered(document: Document, old: str, new: str) -> tuple[int, int, str] | None:
    """Text copied from ``view`` with its line numbers matches, at that very line only."""
    if (first := _LINE_NUMBER.match(old)) is None:
        return None
    start, bare = document.start_of(int(first[1])), _LINE_NUMBER.sub("", old)
    if not bare.strip() or not document.text.startswith(bare, start):
        return None
    return start, start + len(bare), _LINE_NUMBER.sub("", new) if _LINE_NUMBER.match(new) else new


def _explain_ambiguity(document: Document, old: str, places: list[int]) -> str:
    count = max(document.text.count(old), len(places))
    numbers = list(dict.fromkeys(map(document.line_of, places[:_PLACES_SHOWN])))
    shown = "\n".join(excerpt(document, number, number) for number in numbers)
    return (
        f'old_str is in "{document.path}" {count} times, at lines {", ".join(map(str, numbers))}'
        f"{' and later' if count > _PLACES_SHOWN else ''}. Nothing was changed. "
        f"Add surrounding lines so that it matches once.\n{shown}"
    )


def _nearest(document: Document, old: str) -> str:
    wanted = old.strip("\n").split("\n")[:_LINES_SHOWN]
    lines = document.text.split("\n")
    target = _squeezed(wanted)

    def likeness(start: int) -> float:
        window = _squeezed(lines[start : start + len(wanted)])
        return difflib.SequenceMatcher(None, window, target, autojunk=False).ratio()

    best = max(_likely_starts(lines, wanted), key=likeness, default=None)
    if best is None or likeness(best) < 0.2:
        return " Nothing in it is similar. View the file and copy the text exactly."
    only_spacing = "".join(old.split()) in "".join(document.text.split())
    hint = " Only the whitespace differs." if only_spacing else ""
    text = excerpt(document, best + 1, best + len(wanted))
    return f"{hint} The nearest text is at line {best + 1}:\n{text}"


def _likely_starts(lines: list[str], wanted: list[str]) -> list[int]:
    """A few windows worth a close look, found in time linear in the file."""
    if len(lines) * len(wanted) <= 200:
        return list(range(len(lines)))
    words = set(_WORD.findall("\n".join(wanted).lower()))
    shared = (sum(map(len, words.intersection(_WORD.findall(line.lower())))) for line in lines)
    sums = [0, *itertools.accumulate(shared)]
    starts = range(max(len(lines) - len(wanted), 0) + 1)
    return heapq.nlargest(
        20, starts, key=lambda s: sums[min(s + len(wanted), len(lines))] - sums[s]
    )


def _squeezed(lines: list[str]) -> str:
    """Short and without spacing, since a close comparison takes quadratic time or worse."""
    return "".join("".join(line[:1000] for line in lines).split())[:400]


def excerpt(document: Document, first: int, last: int) -> str:
    """Numbered lines, few and short enough for a message."""
    first = max(first, 1)
    lines = document.lines(first, min(last, first + _LINES_SHOWN - 1))
    return number_lines((shorten(line, _LINE_CHARS) for line in lines), first)
