"""Glob patterns as git reads them: ``*``, ``?``, ``[a-z]``, and ``**`` for any folders."""

from __future__ import annotations

import re
from collections.abc import Callable

from qitos.sdk import ToolError

MAX_PATTERN = 2000

_MAX_ALTERNATIVES = 256
_TOKEN = re.compile(r"\\.|\*+|\[[!^]?+\]?+(?>\[:\w+:\]|\\.|[^\]\\])*+\]|.", re.DOTALL)
_MEMBER = re.compile(r"\[:(\w+):\]|\\?(.)(?:-\\?(.))?", re.DOTALL)
_BRACES = re.compile(r"(?<!\\)\{([^{},]*,[^{}]*)\}")
_NAMED_CLASSES = {
    "alpha": "a-zA-Z",
    "alnum": "a-zA-Z0-9",
    "digit": "0-9",
    "lower": "a-z",
    "upper": "A-Z",
    "space": r"\s",
    "xdigit": "0-9a-fA-F",
}


def glob_matcher(pattern: str) -> Callable[[str], object]:
    """A test of relative paths. ``{a,b}`` gives alternatives."""
    if len(pattern) > MAX_PATTERN:
        raise ToolError(f"A pattern can have at most {MAX_PATTERN} characters.")
    options = (option.replace("./", "/", option.startswith("./")) for option in _expand(pattern))
    return re.compile("|".join(map(glob_to_regex, options)), re.DOTALL).fullmatch


def glob_to_regex(pattern: str) -> str:
    """A pattern without a slash matches a name at any depth.

    Each wildcard but the last takes the first place that fits and is never tried again. That loses
    no match, and keeps a pattern such as ``*a*a*a*a*b`` from taking exponential time.
    """
    parts = pattern.removeprefix("/").split("/") if "/" in pattern else ["**", pattern]
    if parts[-1] == "**":
        parts.append("*")
    runs = [""]
    for part in parts:
        if part == "**":
            runs.append("")
        else:
            runs[-1] += _name_to_regex(part) + "/"
    return _joined(runs, "(?:[^/]*+/)*").removesuffix("/")


def _name_to_regex(name: str) -> str:
    runs = [""]
    for token in _TOKEN.findall(name):
        if token.startswith("*"):
            runs.append("")
        elif token == "?":
            runs[-1] += "[^/]"
        elif token.startswith("[") and len(token) > 1:
            runs[-1] += _class_to_regex(token[1:-1])
        else:
            runs[-1] += re.escape(token[-1])
    return _joined(runs, "[^/]*")


def _joined(runs: list[str], gap: str) -> str:
    if len(runs) == 1:
        return runs[0]
    return runs[0] + "".join(f"(?>{gap}?{run})" for run in runs[1:-1]) + gap + runs[-1]


def _class_to_regex(body: str) -> str:
    negated = body[0] in "!^"
    members = ""
    for name, low, high in _MEMBER.findall(body[negated:]):
        members += _NAMED_CLASSES.get(name, "") + re.escape(low)
        members += f"-{re.escape(high)}" if high > low else ""
    return f"(?!/)[{'^' * negated}{members}]" if members else "(?!)"


def _expand(pattern: str) -> list[str]:
    done, pending = [], [pattern]
    while pending:
        current = pending.pop()
        if braces := _BRACES.search(current):
            before, after = current[: braces.start()], current[braces.end() :]
            pending += [before + option + after for option in braces[1].split(",")]
        else:
            done.append(current)
        if len(done) + len(pending) > _MAX_ALTERNATIVES:
            raise ToolError(f"A pattern can have at most {_MAX_ALTERNATIVES} alternatives.")
    return done
