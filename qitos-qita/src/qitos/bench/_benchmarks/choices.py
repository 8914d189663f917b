"""The choices of a task file's rows, as lettered options."""

from __future__ import annotations

import ast
import hashlib
import json
import re
from collections.abc import Sequence
from contextlib import suppress
from string import ascii_uppercase
from typing import Any, Literal, NamedTuple

from qitos.bench._benchmarks.tables import Record, is_blank
from qitos.bench._scorers.choice import letter_of
from qitos.sdk import ConfigError, as_list, as_text, shorten

AnswerForm = Literal["letter", "text", "index", "number"]
"""An index counts from 0, and a number from 1. A letter may be any label that the file gives."""

_OWN_LETTER = re.compile(r"\(?([A-Za-z])(?:\)|[.:]\s)\s*")
_QUOTED = r"""(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_POINTS_AT_OTHERS = re.compile(
    r"(?i:\b(all|none|both|neither) of the above)|\b[A-E] (and|or) [A-E]\b"
)


class Options(NamedTuple):
    listing: str
    expected: Any


class _Question(NamedTuple):
    where: str
    texts: list[str]
    labels: list[str]
    answers: list[Any]
    stem: str
    """The row's longest text, so that rows with the same choices are shuffled apart."""


class Choices:
    """Reads all rows at once, since the others show whether one row's 2 is a text or an index."""

    def __init__(
        self,
        records: Sequence[Record],
        columns: Sequence[str],
        expected: str | None,
        form: AnswerForm | None,
        seed: int | None,
    ) -> None:
        self._seed = seed
        self._questions = [_question(*record, columns, expected) for record in records]
        self._forms: list[AnswerForm] = [form] if form else ["letter", "text", "index"]
        asked = [(q, answer) for q in self._questions if q.texts for answer in q.answers]
        fitting = [f for f in self._forms if all(_places(q, answer, f) for q, answer in asked)]
        if "index" in fitting and all(isinstance(answer, int) for _, answer in asked):
            fitting = ["index"] if all(_are_texts(row, columns) for _, row in records) else fitting
        self._forms = fitting or self._forms

    def of_row(self, index: int) -> Options | None:
        """None for a row that has no choices."""
        question = self._questions[index]
        if not question.texts:
            return None
        order = self._order(question)
        letters = dict(zip(order, ascii_uppercase, strict=False))
        listing = "\n".join(f"{letters[place]}) {question.texts[place]}" for place in order)
        places = [place for answer in question.answers for place in self._right(question, answer)]
        expected = [letters[place] for place in places]
        if self._forms == ["text"]:  # kept for scorers that compare text
            expected += [answer for answer in question.answers if not letter_of(answer)]
        return Options(listing, expected[0] if len(expected) == 1 else expected or None)

    def _order(self, question: _Question) -> list[int]:
        """By digest, which no Python version and no other row changes."""
        places = list(range(len(question.texts)))
        if self._seed is None or any(map(_POINTS_AT_OTHERS.search, question.texts)):
            return places
        keys = (json.dumps([self._seed, question.stem, question.texts, place]) for place in places)
        digests = [hashlib.sha256(key.encode()).digest() for key in keys]
        return sorted(places, key=digests.__getitem__)

    def _right(self, question: _Question, answer: Any) -> list[int]:
        found = {
            form: places for form in self._forms if (places := _places(question, answer, form))
        }
        subject = f'{question.where}: the expected answer "{shorten(as_text(answer), 80)}"'
        if not found:
            raise ConfigError(
                f"{subject} is not the {' or '.join(self._forms)} of any of its "
                f"{len(question.texts)} choices. If they count from 1, set answer_form: number."
            )
        if len(set(map(tuple, found.values()))) > 1:
            raise ConfigError(
                f"{subject} could be a choice's {' or its '.join(found)}. "
                f"Say which, as in answer_form: {next(iter(found))}."
            )
        return next(iter(found.values()))


def _places(question: _Question, answer: Any, form: AnswerForm) -> list[int]:
    text = as_text(int(answer) if isinstance(answer, float) and answer.is_integer() else answer)
    text, count = text.strip(), len(question.texts)
    if form == "letter":
        return _matching(question.labels, letter_of(text) or text)
    if form == "text":
        return _matching(question.texts, text)
    if not re.fullmatch(r"[0-9]{1,2}(\.0)?", text):
        return []
    place = int(float(text)) - (form == "number")
    return [place] if 0 <= place < count else []


def _matching(texts: list[str], wanted: str) -> list[int]:
    exact = [place for place, text in enumerate(texts) if text == wanted]
    return exact or [p for p, text in enumerate(texts) if text.casefold() == wanted.casefold()]


def _are_texts(row: dict[str, Any], columns: Sequence[str]) -> bool:
    """Then an answer that is a JSON number is none of them."""
    return not any(isinstance(one, int | float) for c in columns for one in as_list(row.get(c)))


def _question(
    where: str, row: dict[str, Any], columns: Sequence[str], expected: str | None
) -> _Question:
    cells = [row.get(column) for column in columns]
    while cells and is_blank(cells[-1]):
        cells.pop()
    options, labels = _unpacked(cells[0]) if len(columns) == 1 and cells else (cells, [])
    texts = [as_text(option).strip() for option in options]
    is_plain = not any(is_blank(option) or isinstance(option, list | dict) for option in options)
    if options and not (is_plain and 2 <= len(options) <= len(ascii_uppercase)):
        raise ConfigError(
            f'{where}: choices are a list of 2 to 26 texts, such as ["yes", "no"]. '
            "If the column holds something else, set fields: {choices: null}."
        )
    letters = list(ascii_uppercase[: len(texts)])
    own = [found[1].upper() for text in texts if (found := _OWN_LETTER.match(text))]
    answers = [answer for answer in as_list(row.get(expected or "")) if not is_blank(answer)]
    if own == letters:
        bare = {text: _OWN_LETTER.sub("", text, count=1) for text in texts}
        texts = [bare[text] for text in texts]
        answers = [bare.get(a, a) if isinstance(a, str) else a for a in answers]
    stem = [value for name, value in row.items() if isinstance(value, str) and name != expected]
    return _Question(where, texts, labels or letters, answers, max(stem, key=len, default=""))


def _unpacked(cell: Any) -> tuple[list[Any], list[str]]:
    """The options in one cell, and their labels if it has any."""
    cell = _parsed(cell.strip()) if isinstance(cell, str) else cell
    if isinstance(cell, list) and cell and all(_is_labelled(one) for one in cell):
        cell = {key: [one[key] for one in cell] for key in ("text", "label")}
    if _is_labelled(cell):
        return as_list(cell["text"]), list(map(as_text, as_list(cell["label"])))
    if isinstance(cell, dict):
        given = {label: text for label, text in cell.items() if text is not None}
        return list(given.values()), list(map(as_text, given))
    return list(cell) if isinstance(cell, list | tuple) else [cell], []


def _is_labelled(value: Any) -> bool:
    return isinstance(value, dict) and {"text", "label"} <= value.keys()


def _parsed(cell: str) -> Any:
    """A list as JSON or a data frame writes it, or with a line or a | for each option."""
    if cell.startswith(("[", "{")):
        with suppress(ValueError, RecursionError):
            return json.loads(cell)
        # NumPy writes no commas, and Python would join its texts into one.
        if re.fullmatch(rf"\[(?:{_QUOTED}\s*)+\]", cell):
            cell = f"[{','.join(re.findall(_QUOTED, cell))}]"
        with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return ast.literal_eval(cell)
    return cell.split("\n" if "\n" in cell else "|")
