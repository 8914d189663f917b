"""The ``choice`` scorer, which reads the option that an answer picks."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from string import ascii_uppercase
from typing import Any

from qitos.bench._contracts import Sample, Score, Scorer, Submission
from qitos.bench._scorers.matching import NO_ANSWER, alternatives, require_expected
from qitos.bench._scorers.numbers import last_box
from qitos.sdk import as_text, shorten

_STATEMENTS_TRIED = 20

_MARKUP = re.compile(r"\\(?:text\w*|math\w+)\{([^{}]*)\}|\*\*|[`$]|\\[()\[\]]|</?answer>")
_ONLY_LETTER = re.compile(r"[\s(\[\"'*_]*([A-Za-z])[\s)\]\"'*_.:]*")
_LABEL = re.compile(r"(?<!\S)\(?([A-Z])[).:][ \t]+")
_LINE_LABEL = re.compile(r"^[ \t]*\(?([A-Z])(?:\)|[.:](?=\s))[ \t]*", re.MULTILINE)
# "A cat" and "I think" name no option, but "A is right" does.
_LETTER = (
    r"(?<![\w'’.-])(?![AI] (?!is\b|and\b|or\b|because\b|since\b|as\b)[a-z0-9])"
    r"[A-Z](?![\w'’]|[-.]\w)|(?<=[(\[])[a-z](?=[)\]])"
)
_STATED = re.compile(
    r"(?i:\b(?:answer|(?:correct|right|best|my|final) (?:option|choice|one))\b"
    r"[\"']?(?: (?:is|would be|must be|should be)\b|\s*[:=])|\bI(?:'d| would| will)? "
    r"(?:choose|pick|select|go with)\b|答案[是为：:]+)"
)
_LEADING = re.compile(
    rf"[\s:(\[\"'*_]*(?i:(?:therefore|clearly|option|choice|letter)[ (\[]+)*"
    rf"({_LETTER}|[a-z](?=\.?\s*\Z))(?:[)\]]?\s*(?:,|/|or|and)\s*\(?({_LETTER}))?"
)
_PRAISED = re.compile(rf"({_LETTER})[)\]]? is (?:the )?(?:correct|right|best|answer)\b")
_DENIED = re.compile(rf"\bnot (?:option )?\(?(?:{_LETTER})|(?:{_LETTER})\)? is (?:not|wrong|inc)")


class ChoiceScorer(Scorer):
    """The answer picks the expected option of a multiple choice, by its letter or its text.

    The options are read from the task's own text. An answer that picks several is wrong.
    """

    def check(self, sample: Sample) -> None:
        _expected_letters(sample, listed_options(sample.task.objective))

    def score(self, submission: Submission) -> Score:
        if submission.prediction is None:
            return NO_ANSWER
        options = listed_options(submission.sample.task.objective)
        picked = _picked(as_text(submission.prediction), options)
        if len(picked) != 1:
            return Score(False, f"The answer picks {' and '.join(sorted(picked)) or 'no option'}.")
        is_right = picked <= _expected_letters(submission.sample, options)
        return Score(is_right, "" if is_right else f"The answer picks {min(picked)}.")


def letter_of(value: Any) -> str | None:
    """The letter in ``B``, ``(b)`` or ``B.``."""
    found = _ONLY_LETTER.fullmatch(value) if isinstance(value, str) else None
    return found[1].upper() if found else None


def listed_options(objective: str) -> dict[str, str]:
    """The text of each option by its letter, from the last list that runs A, B and so on."""
    labels = _last_list(_LINE_LABEL.finditer(objective)) or _last_list(_LABEL.finditer(objective))
    ends = [*(label.start() for label in labels[1:]), len(objective)]
    texts = (objective[label.end() : end] for label, end in zip(labels, ends, strict=False))
    options = dict(zip(ascii_uppercase, texts, strict=False))
    if options:  # what follows the last one is the rest of the prompt
        options[max(options)] = re.split(r"\n\s*\n|\nAnswer:", options[max(options)])[0]
    return {letter: text.strip() for letter, text in options.items()}


def _last_list(labels: Iterable[re.Match[str]]) -> list[re.Match[str]]:
    last: list[re.Match[str]] = []
    run: list[re.Match[str]] = []
    for label in labels:
        if label[1] == "A":
            run = []
        if ascii_uppercase.find(label[1]) == len(run):
            run.append(label)
            last = run if len(run) > 1 else last
    return last


def _expected_letters(sample: Sample, options: Mapping[str, str]) -> set[str]:
    require_expected(sample)
    letters = set()
    for expected in alternatives(sample.expected):
        letter, text = letter_of(expected), as_text(expected)
        labelled = _LABEL.match(text)
        if letter and (letter in options or not options):
            letters.add(letter)
        elif isinstance(expected, str):
            letters |= _with_text(text, options) or ({labelled[1]} if labelled else set())
    if not letters:
        raise ValueError(
            f'the expected answer "{shorten(as_text(sample.expected), 80)}" is not the letter or '
            "the text of an option. An index needs the options in a column named choices"
        )
    return letters


def _picked(answer: str, options: Mapping[str, str]) -> set[str]:
    """By the clearest sign: a box, the last "the answer is", the opening, or else any mention."""
    answer = (last_box(answer) or answer).strip()
    plain = _MARKUP.sub(r"\1", answer).strip()
    offered = options or ascii_uppercase
    ends = [stated.end() for stated in _STATED.finditer(plain)][-_STATEMENTS_TRIED:]
    statements = [plain[end:].lstrip(": \n") for end in ends]
    for said in (*reversed(statements), answer, plain):
        line = said.partition("\n")[0] if said in statements else said
        if (letter := letter_of(line)) and letter in offered:
            return {letter}
        if same := _with_text(line, options):
            return same
        if said in statements and (letters := _opening(said, offered)):
            return letters
    if praised := _among(_PRAISED.findall(plain), offered):
        return praised
    is_list = len(_LINE_LABEL.findall(plain)) > 1
    if not is_list and re.match(r"\(?[A-Za-z](?:[).:]\s|\n)", plain):
        return _opening(plain, offered)
    mentioned = _among(re.findall(_LETTER, _DENIED.sub("", plain)), offered)
    return mentioned or _quoted(statements[-1] if statements else plain, options)


def _opening(text: str, offered: Collection[str]) -> set[str]:
    found = _LEADING.match(text) or re.match(r"([a-z])[).]\s", text)
    return _among(found.groups(""), offered) if found else set()


def _among(letters: Collection[str], offered: Collection[str]) -> set[str]:
    return {letter.upper() for letter in letters}.intersection(offered)


def _with_text(text: str, options: Mapping[str, str]) -> set[str]:
    """Case counts only where it tells options apart, as in Co and CO."""
    exact = {letter for letter, option in options.items() if option == text.strip()}
    return exact or {letter for letter, option in options.items() if _plain(option) == _plain(text)}


def _quoted(answer: str, options: Mapping[str, str]) -> set[str]:
    """The options whose text stands in the answer, and not only as part of a longer option's."""
    rest, letters = _plain(answer), set()
    for letter in sorted(options, key=lambda letter: -len(options[letter])):
        whole = rf"(?<![\w.-])(?<!not ){re.escape(_plain(options[letter]))}(?!\w|[.,]\d)"
        rest, times = re.subn(whole, "\0", rest)
        letters |= {letter} if times and options[letter] else set()
    return letters


def _plain(text: str) -> str:
    return " ".join(_MARKUP.sub(r"\1", text).casefold().split()).removesuffix(".")
