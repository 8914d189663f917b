"""Backslashes in quoted strings.

Models often forget to double the backslashes of a Windows path or a regular expression. An escape
that neither JSON nor Python knows gives that away, and so does a drive letter.
"""

from __future__ import annotations

import json
import re

_HEX = "[0-9a-fA-F]"
_ESCAPE = (
    rf"\\(?:u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|u{_HEX}{{4}}|x{_HEX}{{2}}"
    rf"""|U00(?:0{_HEX}|10){_HEX}{{4}}|[\\/"'bfnrt])"""
)
_ESCAPES = re.compile(_ESCAPE)
_SIMPLE = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}

_SEGMENT = r"\\(?![nrt](?![\w.-]))[\w$*.~-]++"  # a lone \n is a newline even after a path
_SPACED_SEGMENT = rf"{_SEGMENT}(?:(?: [\w.()-]++){{1,3}}(?={_SEGMENT}))?+"
_ROOT = r"(?<![\w\\])[A-Za-z]:|(?<![^\s\"'=])\\\\[\w.-]++|\A\.\.?"
_PIECES = re.compile(
    rf"(?P<rooted>(?:{_ROOT})(?:{_SPACED_SEGMENT})++)|(?P<run>(?:{_SEGMENT})++)|{_ESCAPE}"
)
_ANY_ROOT = re.compile(r"[A-Za-z]:\\[bfnrt]|\A\.\.?\\")
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,4}\Z")

FOLDER = re.compile(rf"""[A-Za-z]:(?:{_SPACED_SEGMENT})*+\\(?=["'][ \t]*+[,)}}\]])""")
"""A path whose last backslash only seems to escape the closing quote."""


def has_unknown_escape(body: str) -> bool:
    return "\\" in _ESCAPES.sub("", body)


def unescape(body: str) -> tuple[str, bool]:
    """The text that ``body`` stands for, and whether any backslash was kept as it stood."""
    if "\\" not in body:
        return body, False
    if has_unknown_escape(body):
        return _PIECES.sub(_decode_sloppy, body), True
    if _ANY_ROOT.search(body) and (path := _disguised_path(body)):
        return _decode(body[: path.start()]) + path[0] + _decode(body[path.end() :]), True
    return _decode(body), False


def quote(text: str) -> str:
    """``text`` as a JSON string that ``unescape`` cannot mistake for a path."""
    quoted = json.dumps(text, ensure_ascii=False)
    if unescape(quoted[1:-1])[1] or FOLDER.match(quoted, 1):
        return _ESCAPES.sub(lambda escape: f"\\u{ord(_character(escape)):04x}", quoted)
    return quoted


def _decode(body: str) -> str:
    return _ESCAPES.sub(_character, body)


def _character(escape: re.Match[str]) -> str:
    code = escape[0]
    if len(code) == 2:
        return _SIMPLE.get(code[1], code[1])
    return str(json.loads(f'"{code}"')) if code[1] == "u" else chr(int(code[2:], 16))


def _decode_sloppy(piece: re.Match[str]) -> str:
    """One unknown escape is enough to show that ``\\b`` is no backspace."""
    if piece.lastgroup and (has_unknown_escape(piece[0]) or _looks_like_path(piece)):
        return piece[0]
    return _ESCAPES.sub(lambda e: e[0] if e[0][1] in "bf" else _character(e), piece[0])


def _disguised_path(body: str) -> re.Match[str] | None:
    """Finds ``C:\\temp\\new``, where every escape is valid, in an otherwise plain line."""
    pieces = (p for p in _PIECES.finditer(body.removesuffix("\\n")) if p[0] not in ('\\"', "\\'"))
    path = next(pieces, None)
    return path if path and _looks_like_path(path) and not next(pieces, None) else None


def _looks_like_path(piece: re.Match[str]) -> bool:
    text = piece[0]
    if not piece["rooted"] or not re.match(r"(?:\w:|\.+)\\[bfnrt][a-z]", text):
        return False
    is_whole, is_file = text == piece.string, bool(_EXTENSION.search(text))
    if text[0] not in "CDEFGHcd":  # "Q:\nwhat" is a question
        return is_whole and is_file
    return is_whole or (text[0].isupper() and (is_file or bool(re.search(r"\\[bfrt]", text))))
