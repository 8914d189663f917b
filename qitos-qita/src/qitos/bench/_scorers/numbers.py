"""Finds the numbers in a text, and tells a value from a piece of an expression.

It reads the ways of writing one number, and evaluates nothing. That is the ``math`` scorer's job.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Callable
from fractions import Fraction
from typing import Literal, NamedTuple

Mark = Literal[".", ","]

_MAX_CHARS = 1000
_CONTEXT_CHARS = 60
_BOXES_TRIED = 100
_SCALES = {"thousand": 10**3, "million": 10**6, "billion": 10**9, "trillion": 10**12}

_BOX = re.compile(r"\\(?:boxed|fbox)(?![a-zA-Z])\s*")
_WORKED = re.compile(r"\n[ \t]*####[ \t]*([-+−]?\$?\.?\d[\d,./]*%?)\s*\Z")
_VARIABLE = r"[abcefijknpqruvwxyz](?![a-zA-Z])"


def _superscript(match: re.Match[str]) -> str:
    return "^{" + unicodedata.normalize("NFKC", match[0]) + "}"


def _vulgar_fraction(match: re.Match[str]) -> str:
    return r"\frac{" + unicodedata.normalize("NFKC", match[0]).replace("⁄", "}{") + "}"


_RESPELLINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"[⁻⁺]?[⁰¹²³⁴-⁹]+", _superscript),
    (r"[¼-¾⅐-⅞]", _vulgar_fraction),
    (r"[−–‒‐‑－]", "-"),
    (r"[⁄∕]", "/"),
    (r"\{([,.])\}", r"\1"),
    (r"\\!\s*|\\(?:left|right|displaystyle)(?![a-zA-Z])", ""),
    (r"\\(?:text(?:bf|it|rm|normal)?|mbox|math(?:rm|bf))\s*\{((?:[^{}]|\{[^{}]*\})*)\}", r" \1"),
    (r"\^\s*(?:\\circ|\{\s*\\circ\s*\})|\\degree", "°"),
    (r"\\?[$€£¥₹]", ""),
    (r"\\%|％", "%"),
    (r"(?<!\\)\\[,;: ()\[\]]|\\q?quad|[~\u00a0\u2007\u2009\u202f]", " "),
    (r"(?<=\d)(?:\*\*(?=[-(]?\d)| \*\* (?=\d))", "^"),
    (r"\*\*", ""),
    # The power of a unit, as in m^2, is no number of the answer.
    (rf"(\b(?!{_VARIABLE})[a-zA-Zµμ]+)\^(?:-?\d(?!\d)|\{{-?\d\}})", r"\1"),
]

_DIGITS = {
    ".": r"(?:\d{1,3}(?:(?:,\d\d)+,\d{3}|(?:[, '’]\d{3})+)(?!\d)|\d+)(?:\.\d+)?"
    r"|(?<![a-zA-Z.])\.\d+",
    ",": r"(?:[1-9]\d{0,2}(?:[. '’]\d{3})+(?!\d)|\d+)(?:,\d+)?",
}
_POWER = r"10\s*\^\s*[{(]?(?P<%s>[-+]?\d{1,3})(?![\d./])(?:\s*[})])?"
_NUMBER = r"""
    (?P<minus>(?<![\d)}%%a-zA-Z-])-(?:\ (?=\\))?)?
    (?: (?:(?P<whole>\d+)\ *)? \\[dtc]?frac \s* (?P<over>\d|\{\s*-?(?:%(digits)s)\s*\})
                                            \s* (?P<under>\d|\{\s*-?(?:%(digits)s)\s*\})
      | %(lone_power)s
      | (?:(?P<units>\d+)\ (?:and\ )?(?=\d{1,2}/\d))?
        (?P<digits>%(digits)s)
        (?: \ ?/\ ?(?P<divisor>%(digits)s)
          | [eE](?P<exponent>[-+]?\d{1,3})(?!\d)
          | \ *(?:[xX×*·⋅]|\\times|\\cdot)\ * %(power)s )? )
    (?:\ +(?P<scale>%(scales)s)\b)?
    (?P<percent>\ *(?:%%|per\ ?cent\b))?
"""
_NUMBERS = {
    mark: re.compile(
        _NUMBER
        % {
            "digits": digits,
            "lone_power": _POWER % "lone_power",
            "power": _POWER % "power",
            "scales": "|".join(_SCALES),
        },
        re.VERBOSE,
    )
    for mark, digits in _DIGITS.items()
}

_OPERATOR = r"[+×÷·⋅^±]|\\(?:times|cdot|div|pm|mp|over|choose|[bp]?mod)(?![a-zA-Z])"
_FUNCTION = r"(?<![a-zA-Z])(?:sqrt|log|ln|exp|(?:arc)?(?:sin|cos|tan)h?)(?![a-zA-Z])"
_SYMBOL = r"[π√∛∞]|\\(?:pi|sqrt|[dtc]?frac|binom|infty|theta|alpha|beta)(?![a-zA-Z])|pi\b"
_OPERAND_END = rf"(?:[\d)}}%π]|\\pi|(?<![a-zA-Z]){_VARIABLE})"
_OPERAND_START = rf"(?:[(\d]|-\d|{_SYMBOL}|{_FUNCTION}|[xyzn](?![a-zA-Z]))"
_JOINED_BEFORE = re.compile(
    rf"""(?: (?:(?!\+)(?:{_OPERATOR}) | {_SYMBOL} | {_FUNCTION} | [≤≥≠] | \\[lgn]eq?) [ (]*
           | (?:{_OPERAND_END}\ *[-+*/] | [\d)]\ *[xX] | \w\ +\+\  | \w\ [<>]=?) [ (]*
           | (?:\\[a-zA-Z]+(?:\[\w+\])? | [\^_}}]) \{{ [^{{}}]*  # inside a command's argument
           | [(\[{{] [^()\[\]{{}}\n]*? (?:\d|\\infty)\}}?,\ *  # in a pair or an interval
           | (?<![a-zA-Z])[fgh]\( | [\d)]\( | \w_ | \d[,.:/a-z]
        )\Z""",
    re.VERBOSE,
)
_JOINED_AFTER = re.compile(
    rf"""\ *\)?\ *(?:{_OPERATOR} | [-*/xX]\ *{_OPERAND_START})
       | \ *(?:{_SYMBOL} | \\?{_FUNCTION} | \\end\{{\w?matrix)
       | {_VARIABLE} | [,.:]\d | \(\d | _[\d{{] | \.?\\(?:overline|bar|dot)""",
    re.VERBOSE,
)
_RANGE = re.compile(r"(?<![\d.,/^-])(\d{1,9})-(\d{1,9})\Z")
# A name or a sum may stand before the value, but not one side of an equation such as x + y = 1.
_NAME, _SUM = r"[^\W\d][\w {}^()']*", r"(?:[^a-zA-Z=≈]|\\(?:times|cdot|div|[dt]?frac))*"
_NAMING = re.compile(rf"\A(?:[^\d:]*:|(?>\s*+(?:\\?{_NAME}|{_SUM})(?:=|≈|\\approx))++)")
_UNIT = re.compile(rf"[ °]*(?:(?!{_VARIABLE}|(?:or|and|to)\b)[^\W\d_]++[ /·°]*){{0,3}}\.?")


class Number(NamedTuple):
    value: Fraction
    is_percentage: bool


def find_number(text: str, pick: Literal["first", "last"], mark: Mark) -> Number | None:
    """The number in the last box, or else the first or last one. None if that is no value."""
    if (boxed := last_box(text)) is not None:
        return whole_number(boxed, mark)
    text = _respelled(text)
    matches = list(_NUMBERS[mark].finditer(text))
    if not matches:
        return None
    match = matches[0 if pick == "first" else -1]
    return None if _is_piece(text, match) else _read(match, mark)


def whole_number(text: str, mark: Mark) -> Number | None:
    """The number that ``text`` is, apart from a unit or a name such as ``x =``."""
    text = _bare(text)
    match = _NUMBERS[mark].match(text)
    if not match or _JOINED_AFTER.match(text, match.end()):
        return None
    return _read(match, mark) if _UNIT.fullmatch(text, match.end()) else None


def depends_on_mark(text: str) -> bool:
    """1,234 and 1.200 may be thousands, and so may any 1.234 in a file that also has a 3,5."""
    is_latex = bool(re.search(r"\\|\{,\}", text))  # whose decimal mark is the point
    pattern = r"-?(\d[\d. '’]*,\d+|[1-9]\d{0,2}\.\d\d0)(?![\d.,])"
    return not is_latex and bool(re.match(pattern, _bare(text)))


def last_box(text: str) -> str | None:
    """What the last ``\\boxed{}`` holds. One that is empty or was cut off does not count."""
    for box in reversed(list(_BOX.finditer(text))[-_BOXES_TRIED:]):
        rest, depth = text[box.end() : box.end() + _MAX_CHARS], 0
        if bare := re.match(r"-?\d[^\s$]*", rest):
            return bare[0]
        for brace in re.finditer(r"(?<!\\)[{}]", rest) if rest.startswith("{") else ():
            depth += 1 if brace[0] == "{" else -1
            if depth == 0 and (inside := rest[1 : brace.start()].strip()):
                return inside
            if depth == 0:
                break
    return None


def worked_result(expected: object) -> str | None:
    """The result of a worked answer that ends, as GSM8K's do, in ``#### 72``."""
    found = _WORKED.search(f"\n{expected}") if isinstance(expected, str) else None
    return found[1] if found else None


def _respelled(text: str) -> str:
    for pattern, replacement in _RESPELLINGS:
        text = re.sub(pattern, replacement, text)
    return text


def _bare(text: str) -> str:
    return _NAMING.sub("", _respelled(text)).strip().removeprefix("+")


def _is_piece(text: str, match: re.Match[str]) -> bool:
    start = max(match.start() - _CONTEXT_CHARS, 0)
    span = _RANGE.search(text[start : match.end()])
    ends_range = span and int(span[1]) < int(span[2])  # "pages 3-5", unlike "10-7"
    is_joined = not ends_range and _JOINED_BEFORE.search(text, start, match.start())
    return bool(is_joined or _JOINED_AFTER.match(text, match.end()))


def _read(match: re.Match[str], mark: Mark) -> Number | None:
    def part(*groups: str, default: int) -> Fraction:
        written = next(filter(None, map(match.group, groups)), str(default))
        return Fraction(re.sub(rf"[^-\d{mark}]", "", written).replace(",", "."))

    if len(match[0]) > _MAX_CHARS or not (divisor := part("under", "divisor", default=1)):
        return None
    value = part("whole", "units", default=0) + part("over", "digits", default=1) / divisor
    value *= Fraction(10) ** int(part("exponent", "power", "lone_power", default=0))
    value *= _SCALES.get(match["scale"], 1)
    return Number(-value if match["minus"] else value, bool(match["percent"]))
