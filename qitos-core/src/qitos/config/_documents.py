"""Reads a file as people and their editors save it, within limits."""

from __future__ import annotations

import json
import re
import tomllib
from pathlib import Path
from typing import Any

import yaml

from qitos.core._spelling import spelled, spelled_float
from qitos.core.data import is_deeper_than
from qitos.core.errors import ConfigError
from qitos.tracing._files import PathLike

MAX_BYTES = 1_000_000
MAX_DEPTH = 100

_TOO_DEEP = f"it is nested more than {MAX_DEPTH} levels deep"
_LONG_DOTTED_KEY = re.compile(
    r"""(?:^|[\[{,])[ \t]*+(?:(?:[\w-]++|"[^"\n]*+"|'[^'\n]*+')[ \t]*+\.[ \t]*+){100}""",
    re.MULTILINE,
)
_CAUSES = {
    r"(?m)^```": "Remove the Markdown fence.",
    "\u00a0": "There is a no-break space here; retype it as a plain one.",
    r"(?m)^ *\t[^\n]*\w: ": "Indent with spaces, not tabs.",
}
_JSON_CAUSES = {
    r"(?m)^\s*(//|#)": "JSON has no comments; YAML and TOML do.",
    # Python 3.13 names the comma and points at it, so the bracket may be on a later line.
    r",\s*[\]}]|\A\d+: Illegal trailing comma": "JSON allows no comma before a closing bracket.",
}


def read_text(path: PathLike) -> str:
    """UTF-8 or UTF-16, with or without a BOM, with any line ending."""
    try:
        with open(path, "rb") as stream:
            raw = stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}.") from error
    if len(raw) > MAX_BYTES:
        raise ConfigError(f"{path}: the file is over 1 MB.")
    try:
        text = raw.decode(json.detect_encoding(raw))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise ConfigError(
            f"{path}:{line}: this is not UTF-8 or UTF-16. Save it as UTF-8."
        ) from None
    return text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n").removesuffix("\x1a")


def read_document(path: PathLike) -> Any:
    """The data in a TOML or JSON file, by its suffix, or else in a YAML file."""
    text = read_text(path)
    parse = {".toml": _parse_toml, ".json": _parse_json}.get(Path(path).suffix.lower(), parse_yaml)
    try:
        data = parse(text) if text.strip() else None
        if is_deeper_than(data, MAX_DEPTH):
            raise ValueError(_TOO_DEEP)
    except RecursionError:
        raise ConfigError(f"{path}: {_TOO_DEEP}.") from None
    except ValueError as error:
        raise ConfigError(f"{path}:{_explain(error, text)}") from None
    return data


def _explain(error: ValueError, text: str) -> str:
    """The line number if there is one, the parser's complaint, and its likely cause."""
    is_json = isinstance(error, json.JSONDecodeError)
    problem = (
        f"{error.lineno}: {error.msg}" if isinstance(error, json.JSONDecodeError) else str(error)
    )
    found = re.search(r"^(\d+): |at line (\d+)", problem)
    number = int(found[1] or found[2]) if found else 0
    clues = "\n".join([problem, *text.split("\n")[max(number - 2, 0) : number]])
    causes = {**_CAUSES, **_JSON_CAUSES} if is_json else _CAUSES
    cause = next((f" {why}" for sign, why in causes.items() if re.search(sign, clues)), "")
    return f"{'' if found and found[1] else ' '}{problem}.{cause}"


def parse_yaml(text: str) -> Any:
    """The data in a YAML text.

    Raises ``ValueError``, starting with the line number if there is one.
    """
    try:
        _check_expanded_size(text)
        _check_unique_keys(yaml.compose(text, _Loader), set())
        return yaml.load(text, _Loader)
    except yaml.MarkedYAMLError as error:  # its own text would quote the line, which may be secret
        problem = " ".join(filter(None, (error.context, error.problem)))
        if "nesting depth" in problem:
            problem = _TOO_DEEP
        elif "expected ','" in problem or "mapping values" in problem:
            problem += '. Put a value with ${...} or ": " in quotes'
        line = f"{error.problem_mark.line + 1}: " if error.problem_mark else ""
        raise ValueError(line + problem) from None
    except yaml.YAMLError as error:
        raise ValueError(str(error).partition("\n")[0]) from None


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Safe YAML, by libyaml where it is installed."""


def _construct_number(loader: _Loader, node: yaml.ScalarNode) -> int | float | str:
    """As YAML 1.2 reads it: ``010`` is ten, not eight, and ``12:30`` is text, not 750."""
    text: str = node.value
    if ":" in text:
        return text
    if node.tag.endswith("float"):
        return spelled(loader.construct_yaml_float(node), text)
    digits = text.replace("_", "")
    return spelled(int(digits, 10 if digits.lstrip("+-").isdigit() else 0), text)


_Loader.add_constructor("tag:yaml.org,2002:int", _construct_number)
_Loader.add_constructor("tag:yaml.org,2002:float", _construct_number)
# A date is text here, as in `api_version: 2024-10-21`.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", yaml.SafeLoader.construct_yaml_str)


def _check_expanded_size(text: str) -> None:
    """Measure from the event stream, before aliases can multiply or recursion can start."""
    anchors: dict[str, tuple[int, int]] = {}
    stack: list[list[Any]] = [[None, 0, 0]]  # anchor, size and depth of each open collection
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.CollectionStartEvent):
            stack.append([event.anchor, 1, 0])
            anchor, size, depth = None, 0, 0
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size, depth = stack.pop()
            depth += 1
        elif isinstance(event, yaml.ScalarEvent):
            anchor, size, depth = event.anchor, max(len(event.value), 1), 0
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise ValueError(f'the alias "*{event.anchor}" has no finished anchor before it')
            anchor, (size, depth) = None, anchors[event.anchor]
        else:
            continue
        if anchor:
            anchors[anchor] = (size, depth)
        stack[-1][1:] = stack[-1][1] + size, max(stack[-1][2], depth)
        if len(stack) - 1 + depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        if stack[-1][1] > MAX_BYTES:
            raise ValueError("with its aliases expanded, it is over 1 MB")


def _check_unique_keys(node: yaml.Node | None, seen: set[int]) -> None:
    """PyYAML would keep the last of two equal keys without a word."""
    if not isinstance(node, yaml.CollectionNode) or id(node) in seen:
        return
    seen.add(id(node))
    keys = set()
    for item in node.value:
        key, value = item if isinstance(node, yaml.MappingNode) else (None, item)
        if key is not None:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise ValueError(f"{line}: a key must be plain text")
            if key.value in keys:
                raise ValueError(f'{line}: the key "{key.value}" appears twice')
            keys.add(key.value)
        _check_unique_keys(value, seen)


def _parse_toml(text: str) -> Any:
    if _LONG_DOTTED_KEY.search(text):  # tomllib takes quadratic time over one
        raise ValueError(_TOO_DEEP)
    try:
        return tomllib.loads(f"{text}\n", parse_float=spelled_float)
    except tomllib.TOMLDecodeError as error:
        line = re.search(r"at line (\d+)", str(error))
        if not line or not re.search("overwrite|twice|Duplicate", str(error)):
            raise
        key = text.split("\n")[int(line[1]) - 1].partition("=")[0].strip()
        raise ValueError(f'{line[1]}: the key "{key}" appears twice') from None


def unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """An ``object_pairs_hook`` for ``json`` that refuses a repeated key."""
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f'the key "{key}" appears twice')
        found[key] = value
    return found


def _parse_json(text: str) -> Any:
    return json.loads(text, object_pairs_hook=unique_keys, parse_float=spelled_float)


def parse_spec(text: str) -> Any:
    """A spec as a flag gives it: a name, or a mapping such as ``{use: regex, pattern: a+}``."""
    try:
        return parse_yaml(text) if text.lstrip().startswith("{") else text
    except ValueError as error:
        raise ConfigError(f"{text} is not a spec: {error}") from None
