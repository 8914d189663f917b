"""Scorers that compare the answer's text with what is expected. A list gives alternatives."""

from __future__ import annotations

import re
import unicodedata
from abc import abstractmethod
from fractions import Fraction
from typing import Any, Literal

from qitos.bench._contracts import Sample, Score, Scorer, Submission
from qitos.core.data import as_text, shorten

NO_ANSWER = Score(False, "There is no answer.")

_GROUPED = r"\d{1,3}(?:,\d{3})+(?!\d)"
_UNSIGNED = rf"(?:(?:{_GROUPED}|\d+)(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d{{1,3}}(?!\d))?"
_NUMBER = re.compile(rf"(?:(?<![\d)a-zA-Z])-[$€£]?)?(?:\d+/0*[1-9]\d*(?![.\d]\d)|{_UNSIGNED})")
# 1,234 and 1.200 may be thousands, and so may any 1.234 in a file that also has a 3,5.
_NEEDS_MARK = re.compile(r"-?(\d[\d.]*,\d+|[1-9]\d{0,2}\.\d\d0)")
_ROUNDING = Fraction(1, 10**9)
_MAX_DIGITS = 1000


def require_expected(sample: Sample) -> None:
    if sample.expected is None or sample.expected == []:
        raise ValueError(
            "there is no expected answer. In a task file, fill in a column named expected or "
            "answer, or choose one with fields: {expected: COLUMN}"
        )


def _alternatives(expected: Any) -> list[Any]:
    return expected if isinstance(expected, list) else [expected]


class _TextScorer(Scorer):
    ignore_case = True

    def check(self, sample: Sample) -> None:
        require_expected(sample)

    def score(self, submission: Submission) -> Score | bool:
        if submission.prediction is None:
            return NO_ANSWER
        answer = as_text(submission.prediction)
        return any(self.matches(answer, one) for one in _alternatives(submission.sample.expected))

    @abstractmethod
    def matches(self, answer: str, expected: Any) -> bool: ...

    def normal(self, value: Any) -> str:
        if isinstance(value, float) and value.is_integer():
            value = int(value)
        text = " ".join(unicodedata.normalize("NFC", as_text(value)).split())
        text = text.removesuffix(".") or text
        return text.casefold() if self.ignore_case else text


class ExactScorer(_TextScorer):
    """The answer is the expected text, apart from spacing and a final full stop.

    Args:
        ignore_case: Take upper and lower case as the same.
    """

    def __init__(self, ignore_case: bool = True) -> None:
        self.ignore_case = ignore_case

    def matches(self, answer: str, expected: Any) -> bool:
        return self.normal(answer) == self.normal(expected)


class ContainsScorer(ExactScorer):
    """The expected text is in the answer, and not as part of a longer word or number.

    Args:
        ignore_case: Take upper and lower case as the same.
    """

    def matches(self, answer: str, expected: Any) -> bool:
        wanted = self.normal(expected)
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
        for expected in () if self.pattern else _alternatives(sample.expected):
            self._compile(as_text(expected))

    def matches(self, answer: str, expected: Any) -> bool:
        found = list((self.pattern or self._compile(as_text(expected))).finditer(answer))
        if found and self.pattern and self.pattern.groups:
            return self.normal(found[-1][1] or "") == self.normal(expected)
        return bool(found)

    def _compile(self, pattern: str) -> re.Pattern[str]:
        try:
            return re.compile(pattern, re.IGNORECASE if self.ignore_case else 0)
        except re.error as error:
            raise ValueError(f'"{shorten(pattern, 80)}" is not a pattern: {error}') from None


class NumericScorer(_TextScorer):
    """A number in the answer is the expected one. It may be written as 1,234.5, 1e3 or 3/4.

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
        for expected in _alternatives(sample.expected):
            self._expected_number(expected)

    def matches(self, answer: str, expected: Any) -> bool:
        numbers = _NUMBER.findall(answer.replace("\u2212", "-").replace("{,}", ","))
        text = numbers[0 if self.pick == "first" else -1] if numbers else ""
        if not 0 < len(text) <= _MAX_DIGITS:
            return False
        given, wanted = _as_number(text), self._expected_number(expected)
        are_whole = given.denominator == wanted.denominator == 1
        rounding = 0 if are_whole else min(abs(wanted) * _ROUNDING, Fraction(1, 1000))
        return abs(given - wanted) <= max(self.tolerance, rounding)

    def _expected_number(self, expected: Any) -> Fraction:
        written = as_text(expected)
        text = re.sub(r"(?<=\d)[\s'’](?=\d{3})|^\+|[$€£%]", "", written).strip()
        text = text.replace("\u2212", "-")
        if isinstance(expected, str) and self.decimal is None and _NEEDS_MARK.fullmatch(text):
            raise ValueError(
                f'the expected answer "{written}" depends on the decimal mark. '
                'Give the scorer decimal: "." or decimal: ","'
            )
        if isinstance(expected, str) and self.decimal == ",":
            text = re.sub(r"\.(?=\d{3}(?!\d))", "", text).replace(",", ".")
        if len(text) > _MAX_DIGITS or not _NUMBER.fullmatch(text):
            raise ValueError(f'the expected answer "{shorten(written, 80)}" is not a number')
        return _as_number(text)


def _as_number(text: str) -> Fraction:
    return Fraction(re.sub(r"[,$€£]", "", text))
