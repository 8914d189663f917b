"""Finds the parts of a shell command that do nothing but write text to one file."""

from __future__ import annotations

import posixpath
import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

_STATEMENT = re.compile(r"""(?:'[^']*'|"(?:[^"\\]|\\.)*"|\\.|[^'"\\;&\n])+|.""", re.DOTALL)
_HEREDOC = re.compile(r"""(?<!<)<<(?!<)-?[ \t]*(['"\\]?)(\w+)['"]?""")
_ANYTHING = r"(?s).*"
_UNEXPANDED = r"[^$`\\]*"
_PLAIN_WORD = r"[\w.+=:@,/-]*"
_PLAIN_PATTERN = r"[\w.-]*"


class Part(NamedTuple):
    """``text`` goes to ``path``, if that is known. What matches ``safe`` needs no quoting there."""

    text: str
    path: str | None = None
    safe: str = ""


def parts_of(command: str) -> Iterator[Part]:
    """Consecutive parts that make up all of ``command``."""
    position, folder = 0, ""
    while match := _STATEMENT.match(command, position):
        statement, position = match[0], match.end()
        heredoc = _HEREDOC.search(statement)
        words = _words(_HEREDOC.sub("", statement))
        if words[:1] == ["cd"] and len(words) == 2 and not re.search(r"[$~]|^-", words[1]):
            folder = posixpath.join(folder, words[1])
        elif re.search(r"(?:^|[\s(])(?:cd|pushd|popd)\b", statement) and not _target(words):
            yield Part(command[match.start() :])  # from here on, no path is known
            return
        path = (target := _target(words)) and posixpath.join(folder, target)
        if heredoc is None:
            yield Part(statement, path, _PLAIN_PATTERN if words[:1] == ["sed"] else _PLAIN_WORD)
            continue
        body = re.compile(rf"(?sm)([^\n]*\n)(.*?)^\t*{heredoc[2]}$").match(command, position)
        if body is None:
            yield Part(command[match.start() :])
            return
        yield Part(statement + body[1])
        is_copied = words[:1] in (["cat"], ["tee"])
        yield Part(body[2], path if is_copied else None, _ANYTHING if heredoc[1] else _UNEXPANDED)
        position = body.end(2)


def _words(statement: str) -> list[str]:
    """No words for a statement that runs other commands, or whose quotes are not closed."""
    if re.search(r"\$\(|`", statement):
        return []
    lexer = shlex.shlex(statement, posix=True, punctuation_chars=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    try:
        return list(lexer)
    except ValueError:
        return []


def _target(words: list[str]) -> str | None:
    operators = [word for word in words if re.fullmatch(r"[<>|()]+", word)]
    match words:
        case ["cat" | "echo" | "printf", *_, ">" | ">>", path] if len(operators) == 1:
            return path
        case ["tee", path] | ["tee", "-a", path] | ["tee", path, ">", "/dev/null"]:
            return path
        case ["sed", *options, _, path] if not operators and any(o[:2] == "-i" for o in options):
            return path if all(option[:1] in ("-", "") for option in options) else None
    return None
