"""Backslashes in quoted strings.

Models often forget to double the backslashes of a Windows path, a regular expression or LaTeX. An
escape that neither JSON nor Python knows gives that away, and so does a drive letter.
"""

from __future__ import annotations

import json
import re

_HEX = "[0-9a-fA-F]"
_LATEX = r"(?:boxed|begin|binom|bar|frac|text[a-z]{0,2})\{|(?:beta|times|theta|rightarrow)(?![a-z])"
_WORD_BOUNDARY = r"b[\w(][\w |().-]{0,80}+\\b(?!\w)"
_ESCAPE = (
    rf"\\(?:u[dD][89abAB]{_HEX}{{2}}\\u[dD][c-fC-F]{_HEX}{{2}}|u{_HEX}{{4}}|x{_HEX}{{2}}"
    rf"""|U00(?:0{_HEX}|10){_HEX}{{4}}|(?!{_LATEX}|{_WORD_BOUNDARY})[\\/"'bfnrt])"""
)
_ESCAPES = re.compile(_ESCAPE)
_SHORT_ESCAPES = re.compile(r'\\[\\"bfnrt]')
_SIMPLE = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}

# A lone \n is a newline, even after a path.
_SEGMENT = r"\\(?!n(?![\w.-])|[rt](?![\w.-]|\\[\w.-]{2}))[\w$*.~-]++"
_SPACED_SEGMENT = rf"{_SEGMENT}(?>(?: [\w.()-]++){{1,3}}(?={_SEGMENT}))?+"
_ROOT = r"(?<![\w\\])[A-Za-z]:|(?<![^\s\"'=])\\\\[\w.-]++|\A\.\.?"
_PIECES = re.compile(
    rf"(?P<rooted>(?:{_ROOT})(?>{_SPACED_SEGMENT})++)|(?P<run>(?>{_SEGMENT})++)|{_ESCAPE}"
)
_ANY_ROOT = re.compile(r"[A-Za-z]:\\[bfnrt]|\A\.\.?\\")
_WORDS = r"(?>\\[bfnrt][a-z]{2}[\w-]*+)++"
_SUFFIX = r"\.[a-z]\w{0,4}"
_RELATIVE_PATH = re.compile(
    rf"(?=.*\\[bfrt])(?:[\w-]++{_WORDS}{_SUFFIX}|%\w++%{_WORDS}(?:{_SUFFIX})?)"
)
_FOLDER_NAME = re.compile(r"\\(?![bfnrt])\w\w")
_EXTENSION = re.compile(r"\.[A-Za-z]\w{0,4}\Z")

FOLDER = re.compile(rf"""[A-Za-z]:(?>{_SPACED_SEGMENT})*+\\(?=["'][ \t]*+[,)}}\]])""")
"""A path whose last backslash only seems to escape the closing quote."""


def has_unknown_escape(body: str) -> bool:
    return "\\" in _ESCAPES.sub("", body)


def unescape(body: str) -> tuple[str, bool]:
    """The text that ``body`` stands for, and whether any backslash was kept as it stood."""
    if "\\" not in body:
        return body, False
    if has_unknown_escape(body):
        is_one_word = " " not in body and not body.endswith("\\n")
        return _PIECES.sub(lambda piece: _decode_sloppy(piece, is_one_word), body), True
    if _RELATIVE_PATH.fullmatch(body):
        return body, True
    if _ANY_ROOT.search(body) and _holds_only_paths(body):
        return _PIECES.sub(
            lambda piece: piece[0] if piece["rooted"] else _decode(piece[0]), body
        ), True
    return _decode(body), False


def quote(text: str) -> str:
    """``text`` as a JSON string that ``unescape`` cannot mistake for a sloppy one."""
    quoted = json.dumps(text, ensure_ascii=False)
    if unescape(quoted[1:-1])[1] or FOLDER.match(quoted, 1):
        return _SHORT_ESCAPES.sub(lambda escape: f"\\u{ord(_character(escape)):04x}", quoted)
    return quoted


def _decode(body: str) -> str:
    return _ESCAPES.sub(_character, body)


def _character(escape: re.Match[str]) -> str:
    code = escape[0]
    if len(code) == 2:
        return _SIMPLE.get(code[1], code[1])
    return str(json.loads(f'"{code}"')) if code[1] == "u" else chr(int(code[2:], 16))


def _decode_sloppy(piece: re.Match[str], is_one_word: bool) -> str:
    """A path stays whole. Elsewhere ``\\n`` is still a newline, but ``\\b`` is no backspace."""
    may_be_path = is_one_word or piece["rooted"] or _FOLDER_NAME.search(piece[0])
    if (may_be_path and has_unknown_escape(piece[0])) or _looks_like_path(piece):
        return piece[0]
    return _ESCAPES.sub(lambda e: e[0] if e[0][1] in "bf" else _character(e), piece[0])


def _holds_only_paths(body: str) -> bool:
    """Finds ``C:\\temp\\new``, where every escape is valid, in an otherwise plain line."""
    pieces = [p for p in _PIECES.finditer(body.removesuffix("\\n")) if p[0] not in ('\\"', "\\'")]
    return bool(pieces) and all(map(_looks_like_path, pieces))


def _looks_like_path(piece: re.Match[str]) -> bool:
    text = piece[0]
    if not piece["rooted"] or not re.match(r"(?:\w:|\.+)\\[bfnrt][a-z]", text):
        return False
    is_whole, is_file = text == piece.string, bool(_EXTENSION.search(text))
    has_rare_escape = bool(re.search(r"\\[bfrt]", text))
    if text[0] in "CDEFGH":
        return is_whole or is_file or has_rare_escape
    if text[0] == ".":
        return is_whole and (is_file or has_rare_escape)
    is_drive = text[0] in "cd" or (text[0].isupper() and text[0] not in "ABQ")  # not "Q:\nwhy"
    return is_whole and (is_file or is_drive)
