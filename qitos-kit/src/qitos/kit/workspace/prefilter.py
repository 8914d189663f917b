"""ripgrep as a way to skip files. It never decides what matches, so results cannot depend on it.

The two regex dialects differ, and ripgrep cannot read Latin-1. So it gets a looser pattern, over
bytes, that matches every line which the real pattern does. Python has no public parser of patterns,
so the private one is used only after it has passed a probe. Without it, every file is read.
"""

from __future__ import annotations

import functools
import importlib
import posixpath
import re
import warnings
from collections.abc import Sequence
from typing import Any

from qitos.kit.workspace.text import LEGACY_BYTES
from qitos.sdk import FileOps, ProcessOps

_NOT_ASCII = r"[\x80-\xff]+"
_ANY = f"(?:.|{_NOT_ASCII})"
_OTHER_CASES = {"i": "İı", "k": "\N{KELVIN SIGN}", "s": "ſ"}
_CATEGORIES = {
    "CATEGORY_DIGIT": "0-9",
    "CATEGORY_WORD": "0-9A-Za-z_",
    "CATEGORY_SPACE": r"\x09-\x0d\x1c-\x20",
}
# POSIX classes, fuzzy counts, verbose mode and so on, which `regex` and `re` read differently.
_DIALECT = re.compile(r"\[[:=.]|\[\[|(?<!\\)\{[^}]*[^\d,}][^}]*\}|\(\?[a-zA-Z-]*[xVfwrLa]")
_FLAGS = (
    *("--no-config", "--files-with-matches", "--null", "--no-messages", "--no-unicode"),
    *("--no-require-git", "--no-ignore-parent", "--no-ignore-global", "--no-ignore-dot"),
    *("--no-ignore-exclude", "--no-ignore-messages"),
)
_MAX_LISTING = 8 * 2**20
_PROBE = r"^a(b|cd)[e-f\d]{2,3}?\bg(?=h)$"
_PROBE_LOOSENED = r"^\x61(?:\x62|\x63\x64)(?:(?:(?:[\x65-\x660-9])|[\x80-\xff]+)){2,3}\b\x67\r?$"

Edges = tuple[bool, bool]
"""Whether a word boundary must come just before, and just after."""


def parse(pattern: str) -> Any:
    """The pattern's syntax tree, or None if the standard library would not read it our way."""
    parser = _trusted_parser()
    if parser is None or _DIALECT.search(pattern):
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", FutureWarning)
            return parser.parse(pattern)
    except (re.error, OverflowError, RecursionError):
        return None


@functools.cache
def _trusted_parser() -> Any:
    """None if this Python's trees are not of the shape that is read here."""
    try:
        parser = importlib.import_module("re._parser")
        return parser if loosen(parser.parse(_PROBE), False) == _PROBE_LOOSENED else None
    except (ImportError, AttributeError, LookupError, TypeError, ValueError):
        return None


def required_text(tree: Any) -> str:
    """The longest ASCII text that every match contains, in lower case."""
    is_plain = [str(kind) == "LITERAL" and value < 0x80 for kind, value in tree or ()]
    text = "".join(chr(tree[i][1]) if plain else "\n" for i, plain in enumerate(is_plain))
    return max(text.lower().split("\n"), key=len)


def loosen(tree: Any, ignore_case: bool) -> str:
    """A byte pattern for ripgrep that matches at least the lines which ``tree`` does."""
    if not tree:
        return ""
    start = "^" if str(tree[0][1]) in ("AT_BEGINNING", "AT_BEGINNING_STRING") else ""
    end = r"\r?$" if str(tree[-1][1]) in ("AT_END", "AT_END_STRING") else ""
    return start + _sequence(tree, ignore_case or bool(tree.state.flags & re.IGNORECASE)) + end


def _sequence(nodes: Sequence[tuple[Any, Any]], fold: bool, edges: Edges = (False, False)) -> str:
    bounds = [edges[0], *(str(value) == "AT_BOUNDARY" for _, value in nodes), edges[1]]
    return "".join(
        _node(str(kind), value, fold, (bounds[index], bounds[index + 2]))
        for index, (kind, value) in enumerate(nodes)
    )


def _node(kind: str, value: Any, fold: bool, edges: Edges) -> str:
    match kind:
        case "LITERAL":
            return _literal(chr(value), fold, edges)
        case "IN":
            return _members(value, fold)
        case "ANY" | "NOT_LITERAL":
            return _ANY
        case "BRANCH":
            options = [_sequence(option, fold, edges) for option in value[1]]
            return f"(?:{'|'.join(filter(None, options)) or '.'}){'' if all(options) else '?'}"
        case "SUBPATTERN":
            return _sequence(value[3], fold or bool(value[1] & re.IGNORECASE), edges)
        case "MAX_REPEAT" | "MIN_REPEAT" | "POSSESSIVE_REPEAT":
            least, most, inner = value[0], value[1], _sequence(value[2], fold)
            return inner and f"(?:{inner}){{{min(least, 64)},{most if most <= 64 else ''}}}"
        case "AT" | "ASSERT" | "ASSERT_NOT":
            return ""
    return ".*"


def _literal(character: str, fold: bool, edges: Edges) -> str:
    if fold and not character.isascii() and character.lower() != character.upper():
        return f"(?:{_NOT_ASCII}|[iksIKS])"
    cases = {character}
    if fold:
        cases |= {*character.swapcase(), *_OTHER_CASES.get(character.lower(), "")}
    spellings = {case.encode("utf-8", "replace") for case in cases}
    spellings |= {bytes([LEGACY_BYTES[case]]) for case in cases if case in LEGACY_BYTES}
    options = sorted(_spelt(spelling, edges) for spelling in spellings)
    return options[0] if len(options) == 1 else f"(?:{'|'.join(options)})"


def _spelt(spelling: bytes, edges: Edges) -> str:
    """Only beside an ASCII letter or digit is every word boundary also one to ripgrep."""
    before, after = (r"\b" if edge and spelling.isalnum() else "" for edge in edges)
    return before + "".join(f"\\x{byte:02x}" for byte in spelling) + after


def _members(members: list[tuple[Any, Any]], fold: bool) -> str:
    ascii_members = ""
    for kind, value in members:
        if str(kind) == "CATEGORY" and str(value) in _CATEGORIES:
            ascii_members += _CATEGORIES[str(value)]
        elif str(kind) in ("LITERAL", "RANGE"):
            low, high = (value, value) if isinstance(value, int) else value
            ascii_members += f"\\x{min(low, 0x80):02x}-\\x{min(high, 0x80):02x}"
            ascii_members += "iksIKS" if fold and high > 0x7F else ""
        else:
            return _ANY
    return f"(?:(?{'i' * fold}:[{ascii_members}])|{_NOT_ASCII})"


def candidates(
    file_ops: FileOps,
    process_ops: ProcessOps,
    loose: str,
    top: str,
    glob: str | None,
    include_hidden: bool,
    timeout: float,
) -> list[str] | None:
    """Files below ``top`` that may match, in walking order. None if ripgrep cannot say."""
    command = ["rg", *_FLAGS]
    command += ["--hidden", "--glob=!.git"] if include_hidden else []
    if glob and re.fullmatch(r"(\*\*/)?\*\.\w+", glob):
        command += [f"--type-add=wanted:{posixpath.basename(glob)}", "--type=wanted"]
    if top != "." and _only_the_root_has_rules(file_ops, top):
        command += ["--ignore-file=.gitignore"]
    command += [f"--regexp={loose}", "--", "." if top == "." else f"./{top}"]
    found = process_ops.run(command, timeout=timeout, max_output=_MAX_LISTING)
    failed = found.returncode not in (0, 1, 2) or found.stderr or found.truncated
    if failed or "\N{REPLACEMENT CHARACTER}" in found.stdout:  # a name that is not UTF-8
        return None
    paths = [path.removeprefix("./") for path in found.stdout.split("\0")[:-1]]
    return sorted(paths, key=lambda path: path.replace("/", "\0"))


def _only_the_root_has_rules(file_ops: FileOps, top: str) -> bool:
    """ripgrep can be given the root's rules, but not those of the folders on the way down."""

    def has_rules(folder: str) -> bool:
        listing = file_ops.list_directory(folder or ".")
        return any(e.kind == "file" and posixpath.basename(e.path) == ".gitignore" for e in listing)

    parts = top.split("/")
    above = [has_rules("/".join(parts[:depth])) for depth in range(len(parts))]
    return above[0] and not any(above[1:])
