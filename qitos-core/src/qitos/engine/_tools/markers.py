"""Works out what each marker in a text stands for, from the file that it was read from."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from qitos.core._known_secrets import REDACTED, spans_in

_WORD = re.compile(r"\w+(?:[.-]\w+)*")
_ESCAPE = re.compile(r"\\[nrt]")  # as printf and JSON write them


class Slot(NamedTuple):
    """A marker: the word before it on its line, and all words since the last one of that label."""

    label: str
    lead: frozenset[str]


def slots_in(text: str) -> list[Slot]:
    slots: list[Slot] = []
    words: list[str] = []
    last: dict[str, int] = {}
    for piece in text.split(REDACTED)[:-1]:
        plain = _ESCAPE.sub("\n", piece)
        label = "".join(_WORD.findall(plain.rpartition("\n")[2])[-1:])
        words += _WORD.findall(plain)
        slots.append(Slot(label, frozenset(words[last.get(label, 0) :])))
        last[label] = len(words)
    return slots


def fill(text: str, values: Iterable[str]) -> str:
    pieces = text.split(REDACTED)
    return "".join(map(str.__add__, pieces, (*values, "")))


class View:
    """A file as the agent saw it, and what each marker hides: a secret, or its own text."""

    def __init__(self, text: str, spans: Iterable[tuple[int, int]]) -> None:
        literal = (match.span() for match in re.finditer(re.escape(REDACTED), text))
        self.hidden: list[str] = []
        shown, position = [], 0
        for start, end in sorted([*spans, *literal]):
            if start >= position:
                shown.append(text[position:start])
                self.hidden.append(text[start:end])
                position = end
        self.text = REDACTED.join([*shown, text[position:]]).replace("\r\n", "\n")

    @classmethod
    def both(cls, text: str) -> list[View]:
        """Read whole, a secret of several lines is one marker. With line numbers, it is many."""
        by_line: list[tuple[int, int]] = []
        whole = spans_in(text)
        for start, end in whole:
            for line in text[start:end].splitlines(keepends=True):
                by_line += ((start + a, start + b) for a, b in spans_in(line))
                start += len(line)
        return [cls(text, spans) for spans in ([whole] if by_line == whole else [whole, by_line])]

    def quoted_by(self, text: str) -> list[str] | None:
        """What the markers of ``text`` hide, if it is a passage with only one meaning."""
        text = text.replace("\r\n", "\n")
        count, meanings = text.count(REDACTED), set()
        for match in re.finditer(f"(?={re.escape(text)})", self.text):
            first = self.text.count(REDACTED, 0, match.start())
            meanings.add(tuple(self.hidden[first : first + count]))
        return list(meanings.pop()) if len(meanings) == 1 else None

    def meant_by(self, text: str) -> list[str] | None:
        """What the markers of an edited text stand for, or None if any is in doubt."""
        ours, theirs = slots_in(self.text), slots_in(text)
        values: dict[int, str] = {}
        for label in {slot.label for slot in theirs}:
            known = [(s, v) for s, v in zip(ours, self.hidden, strict=True) if s.label == label]
            asked = {i: slot for i, slot in enumerate(theirs) if slot.label == label}
            if (found := _choose(known, list(asked.values()))) is None:
                return None
            values.update(zip(asked, found, strict=True))
        return [values[index] for index in range(len(theirs))]


def _choose(known: Sequence[tuple[Slot, str]], asked: Sequence[Slot]) -> list[str] | None:
    """Markers of one label are told apart by the words that lead up to only one of them."""
    values = [value for _, value in known]
    if len(set(values)) == 1 and (asked[0].label or len(asked) == len(known)):
        return values[:1] * len(asked)
    owners: dict[str, set[str]] = {}
    for slot, value in known:
        for word in slot.lead:
            owners.setdefault(word, set()).add(value)
    telling = {word: min(owned) for word, owned in owners.items() if len(owned) == 1}
    votes = [{telling[word] for word in slot.lead & telling.keys()} for slot in asked]
    if len(asked) == len(known) and all(
        value in vote or not vote for value, vote in zip(values, votes, strict=True)
    ):
        return values
    is_clear = asked[0].label and all(len(vote) == 1 for vote in votes)
    return [min(vote) for vote in votes] if is_clear else None
