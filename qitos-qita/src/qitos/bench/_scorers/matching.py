"""Scorers that compare the answer's text with what is expected. A list gives alternatives."""

from __future__ import annotations

import re
import unicodedata
from abc import abstractmethod
from fractions import Fraction
from typing import Any, Literal

from qitos.bench._contracts import Sample, Score, Scorer, Submission
from qitos.bench._scorers.numbers import (
    Number,
    depends_on_mark,
    find_number,
    last_box,
    whole_number,
    worked_result,
)
from qitos.sdk import as_text, shorten

NO_ANSWER = Score(False, "There is no answer.")

_ROUNDING = Fraction(1, 10**9)


def require_expected(sample: Sample) -> None:
    if sample.expected is None or sample.expected == []:
        raise ValueError(
            "there is no expected answer. In a task file, fill in a column named expected or "
            "answer, or choose one with fields: {expected: COLUMN}"
        )


def alternatives(expected: Any) -> list[Any]:
    return expected if isinstance(expected, list) else [expected]


class _TextScorer(Scorer):
    ignore_case = True

    def check(self, sample: Sample) -> None:
        require_expected(sample)

    def score(self, submission: Submission) -> Score | bool:
        if submission.prediction is None:
            return NO_ANSWER
        answer = as_text(submission.prediction)
        return any(self.matches(answer, one) for one in alternatives(submission.sample.expected))

    @abstractmethod
    def matches(self, answer: str, expected: Any) -> bool: ...

    def normal(self, value: Any) -> str:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        text = " ".join(unicodedata.normalize("NFC", as_text(value)).split())
        text = text.removesuffix(".") or text
        return text.casefold() if self.ignore_case else text

    def spellings(self, expected: Any) -> set[str]:
        result = worked_result(expected)
        results = (result, result.replace(",", ""), f"#### {result}") if result else ()
        return set(map(self.normal, (expected, *results)))


class ExactScorer(_TextScorer):
    """The answer is the expected text, apart from spacing and a final full stop.

    Args:
        ignore_case: Take upper and lower case as the same.
    """

    def __init__(self, ignore_case: bool = True) -> None:
        self.ignore_case = ignore_case

    def matches(self, answer: str, expected: Any) -> bool:
        return self.normal(answer) in self.spellings(expected)


class ContainsScorer(ExactScorer):
    """The expected text is in the answer, and not as part of a longer word or number.

    Args:
        ignore_case: Take upper and lower case as the same.
    """

    def matches(self, answer: str, expected: Any) -> bool:
        return any(self._holds(answer, wanted) for wanted in self.spellings(expected))

    def _holds(self, answer: str, wanted: str) -> bool:
        letter = r"[0-9A-Za-z\u00c0-\u052f]"  # scripts that put spaces between words
        before = f"(?<!{letter})" if re.match(letter, wanted) else ""
        after = f"(?!{letter})" if re.match(letter, wanted[-1:]) else ""
        before += r"(?<!\d[.,])(?<!\s-)(?<!^-)" if wanted[:1].isdigit() else ""
        after += r"(?![.,]\d)" if wanted[-1:].isdigit() else ""
        return bool(wanted and re.search(before + re.escape(wanted) + after, self.normal(answer)))


class RegexScorer(_TextScorer):
    """A pattern is found in the answer.

    Args:
        pattern: If it has a group, the group in its last match must be the expected text.
            Without this option, each task's expected answer is the pattern.
        ignore_case: Take upper and lower case as the same.
    """

    def __init__(self, pattern: str | None = None, ignore_case: bool = True) -> None:
        self.ignore_case = ignore_case
        self.pattern = None if pattern is None else self._compile(pattern)
        self.expects_answer = False

    def check(self, sample: Sample) -> None:
        if self.pattern is None or self.pattern.groups:
            require_expected(sample)
        for expected in () if self.pattern else alternatives(sample.expected):
            self._compile(as_text(expected))

    def matches(self, answer: str, expected: Any) -> bool:
        found = list((self.pattern or self._compile(as_text(expected))).finditer(answer))
        if found and self.pattern and self.pattern.groups:
            return self.normal(found[-1][1] or "") in self.spellings(expected)
        return bool(found)

    def _compile(self, pattern: str) -> re.Pattern[str]:
        try:
            return re.compile(pattern, re.IGNORECASE if self.ignore_case else 0)
        except re.error as error:
            raise ValueError(f'"{shorten(pattern, 80)}" is not a pattern: {error}') from None


class NumericScorer(_TextScorer):
    """A number in the answer is the expected one. It may be written as 1,234.5, 1e3 or 3/4.

    The last box counts, if there is one. A piece of an expression is never taken for its value.

    Args:
        tolerance: The largest absolute difference that is still right.
        pick: Which of the answer's numbers counts.
        decimal: The decimal mark of the expected answers, needed for ones like 1,234 and 3,5.
    """

    def __init__(
        self,
        tolerance: float = 0.0,
        pick: Literal["first", "last"] = "last",
        decimal: Literal[".", ","] | None = None,
    ) -> None:
        if not 0 <= tolerance < float("inf"):
            raise ValueError(f"tolerance must be zero or more, not {tolerance}.")
        self.tolerance, self.pick, self.decimal = Fraction(str(tolerance)), pick, decimal

    def check(self, sample: Sample) -> None:
        require_expected(sample)
        for expected in alternatives(sample.expected):
            self._expected_number(expected)

    def matches(self, answer: str, expected: Any) -> bool:
        wanted = self._expected_number(expected)
        # A model often writes a decimal point, whatever the language of the task.
        readings = (find_number(answer, self.pick, mark) for mark in {self.decimal or ".", "."})
        return any(self._agree(given, wanted) for given in readings if given)

    def _agree(self, given: Number, wanted: Number) -> bool:
        """If only one of them is a percentage, 25% is both 25 and 0.25."""
        scale = Fraction(100) ** (wanted.is_percentage - given.is_percentage)
        return any(self._is_near(given.value * by, wanted.value) for by in (1, scale))

    def _is_near(self, given: Fraction, wanted: Fraction) -> bool:
        are_whole = given.denominator == wanted.denominator == 1
        rounding = 0 if are_whole else min(abs(wanted) * _ROUNDING, Fraction(1, 1000))
        return abs(given - wanted) <= max(self.tolerance, rounding)

    def _expected_number(self, expected: Any) -> Number:
        written, result = as_text(expected), worked_result(expected)
        text = result or last_box(written) or written
        mark = self.decimal if isinstance(expected, str) else "."
        if mark is None and text == written and depends_on_mark(text):
            raise ValueError(
                f'the expected answer "{shorten(written, 80)}" depends on the decimal mark. '
                'Give the scorer decimal: "." or decimal: ","'
            )
        if number := whole_number(text, mark or ".") or whole_number(text, "."):
            return number
        raise ValueError(
            f'the expected answer "{shorten(text, 80)}" is not a number. '
            "For expressions, use the scorer math"
        )
