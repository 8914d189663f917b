"""Reads JSON and Python literals, as loosely as is safe. Nothing is evaluated or completed.

Repair libraries close open strings and brackets, which is how half a file gets written.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from typing import Any

from qitos.kit.parser.reply import MAX_DEPTH, CutOff, Malformed, Reply, TooDeep
from qitos.kit.parser.strings import FOLDER, has_unknown_escape, unescape
from qitos.sdk import spelled

GEMMA_QUOTE = '<|"|>'

_SPACE = re.compile(r"\s*+((?>(?://|#)[^\n]*+\s*+|/\*.*?(?:\*/|\Z)\s*+)++)?", re.S)
_OPENING = re.compile(r"""([rRuU]?)("{3}|'{3}|["'“‘]|<\|"\|>)""")
_BODIES = {
    opening: re.compile(rf"((?>[^\\{closing}]++|\\.)*+){closing}", re.S)
    for opening, closing in ('""', "''", "“”", "‘’")
} | {
    mark * 3: re.compile(
        rf"((?>[^\\{mark}]++|\\.|(?!{mark * 3}(?!{mark})){mark})*+){mark * 3}", re.S
    )
    for mark in "\"'"
}
_VALUE_END = re.compile(r"\s*+(?:[,)}\]]|\Z)")
_NUMBER = re.compile(
    r"[-+]?(?:(?:0|[1-9][0-9]*+(?>_[0-9]{3})*+)(\.[0-9]*+)?|(\.[0-9]++))([eE][-+]?[0-9]++)?(?![\w.])"
)
_WORD = re.compile(r"[\w$][\w$.-]*+")
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_UNFINISHED = re.compile(r"""[\w$.+/<|"-]{0,400}+\s*+\Z""")
_CONTROL = re.compile(r"[\n\r\t]")
_ALIASES = {",": ",，", ":": ":：", ")": ")）", "(": "(（"}


class LiteralReader:
    """A cursor in a reply. With ``python``, Python's spellings do not count as repairs."""

    def __init__(self, reply: Reply, position: int, *, python: bool = False) -> None:
        self.reply, self.text, self.position, self.python = reply, reply.text, position, python
        self._last_string = (0, -1)

    def peek(self) -> str:
        """The next character that is not space or comment, or nothing at the end."""
        character = self.text[self.position : self.position + 1]
        if character in "/#" or character.isspace():
            space = _SPACE.match(self.text, self.position)
            assert space  # the pattern matches the empty string
            if space[1]:
                self.reply.repair("comment")
            self.position = space.end()
            return self.text[self.position : self.position + 1]
        return character

    def take(self, mark: str) -> bool:
        character = self.peek()
        if not character or character not in _ALIASES.get(mark, mark):
            return False
        if character != mark:
            self.reply.repair("fullwidth_punctuation")
        self.position += 1
        return True

    def fault(self, expected: str) -> CutOff | Malformed:
        if _UNFINISHED.match(self.text, self.position):
            return CutOff("a call or a JSON value")
        problem = f"{expected} was expected at {self.reply.excerpt(self.position)}"
        start, end = self._last_string
        if end == self.position:  # the string may have run on to some other string's quote
            return Malformed(f"{problem}; escape any quotes inside a string", start)
        return Malformed(problem, self.position)

    def value(self, depth: int = 0) -> Any:
        character = self.peek()
        if character and character in "{[(":
            if depth >= MAX_DEPTH:
                raise TooDeep
            self.position += 1
            if character == "{":
                return self._mapping(depth + 1)
            return self._sequence("]" if character == "[" else ")", depth + 1)
        if number := _NUMBER.match(self.text, self.position):
            return self._number(number)
        if opening := _OPENING.match(self.text, self.position):
            return self._string(opening)
        word = _WORD.match(self.text, self.position)
        if not word or word[0].lower() not in _WORDS:
            raise self.fault("a quoted string, number, list or object")
        if word[0] not in ("true", "false", "null"):
            self._pythonism("python_literal")
        self.position = word.end()
        return _WORDS[word[0].lower()]

    def key(self) -> str:
        self.peek()
        if opening := _OPENING.match(self.text, self.position):
            return self._string(opening)
        if not (word := _WORD.match(self.text, self.position)):
            raise self.fault("a name")
        self._pythonism("bare_key")
        self.position = word.end()
        return word[0]

    def items(self, closer: str) -> Iterator[None]:
        """Stops before each item, and steps over the commas and the closer."""
        if self.take(closer):
            return
        while True:
            yield
            end = self.position
            if self.take(closer):
                return
            if self.take(","):
                if self.take(closer):
                    self._pythonism("trailing_comma")
                    return
            elif closer == "}" and "\n" in self.text[end : self.position]:
                self.reply.repair("missing_comma")
            else:
                raise self.fault(f'"," or "{closer}"')

    def store(self, mapping: dict[str, Any], key: str, value: Any) -> None:
        if mapping.setdefault(key, value) != value:
            raise Malformed(f"{key[:50]!r} was given twice", self.position)

    def _mapping(self, depth: int) -> dict[str, Any]:
        if self.peek() == "{":  # copied from a prompt template that was never formatted
            self.reply.repair("doubled_braces")
            inner: dict[str, Any] = self.value(depth)
            if not self.take("}"):
                raise self.fault('"}"')
            return inner
        mapping: dict[str, Any] = {}
        for _ in self.items("}"):
            key = self.key()
            if not self.take(":"):
                raise self.fault('":"')
            self.store(mapping, key, self.value(depth))
        return mapping

    def _sequence(self, closer: str, depth: int) -> Any:
        values, end = [], self.position
        for _ in self.items(closer):
            values.append(self.value(depth))
            end = self.position
        is_grouping = (
            closer == ")" and len(values) == 1 and "," not in self.text[end : self.position]
        )
        return values[0] if is_grouping else values

    def _number(self, number: re.Match[str]) -> int | float:
        if len(number[0]) > 1000 or (number.lastindex and math.isinf(float(number[0]))):
            raise Malformed("a number is too large", self.position)
        self.position = number.end()
        return spelled(float(number[0]) if number.lastindex else int(number[0]), number[0])

    def _string(self, opening: re.Match[str]) -> str:
        start, mark = opening.end(), opening[2]
        folder = FOLDER.match(self.text, start)
        if folder and self.text[folder.end()] == mark and self._is_folder(folder):
            self.reply.repair("backslashes")
            self.position = folder.end() + 1
            return folder[0]
        end = self._string_end(start, mark)
        body, self.position = self.text[start:end], end + len(mark)
        self._last_string = (start, self.position)
        if mark == GEMMA_QUOTE or opening[1] in ("r", "R"):
            return body
        if mark in "“‘":
            self.reply.repair("curly_quotes")
        elif mark != '"':
            self._pythonism("python_quotes")
        if len(mark) == 3:
            body = body.removeprefix("\\\n")
        elif _CONTROL.search(body):
            self.reply.repair("raw_newline")
        text, kept_backslashes = unescape(body)
        if kept_backslashes:
            self.reply.repair("backslashes")
        return text

    def _is_folder(self, folder: re.Match[str]) -> bool:
        path = folder[0][:-1]
        return has_unknown_escape(path) or unescape(path)[1]

    def _string_end(self, start: int, mark: str) -> int:
        if mark == GEMMA_QUOTE:
            if (end := self.text.find(mark, start)) < 0:
                raise CutOff("a string")
            return end
        end = self._next_quote(start, mark)
        while len(mark) == 3 and self._opens_docstring(start, end):
            self.reply.repair("nested_docstring")
            end = self._next_quote(self._next_quote(end + 3, mark) + 3, mark)
        return end

    def _next_quote(self, start: int, mark: str) -> int:
        if not (body := _BODIES[mark].match(self.text, start)):
            raise CutOff("a string")
        return body.end(1)

    def _opens_docstring(self, start: int, quote: int) -> bool:
        before = self.text[max(start, quote - 100) : quote]
        return before.rstrip().endswith(":") and not _VALUE_END.match(self.text, quote + 3)

    def _pythonism(self, name: str) -> None:
        if not self.python:
            self.reply.repair(name)


def read_embedded(reply: Reply, text: str, position: int) -> Any:
    """The one value that ``text`` holds. It was itself a value, ending at ``position``."""
    reader = LiteralReader(Reply(text, reply.tools, reply.repairs), 0)
    try:
        value = reader.value()
        if not reader.peek():
            return value
    except (CutOff, Malformed) as fault:
        raise Malformed(f"{text[:50]!r} is not complete, valid JSON", position) from fault
    raise Malformed(f"there is text after the JSON in {text[:50]!r}", position)
