"""A type as text that a config or a trace can hold, such as ``list[shop:Invoice] | None``."""

from __future__ import annotations

import ast
import functools
import operator
import re
import sys
import types
import typing
from collections.abc import Callable
from typing import Any

from qitos.core.errors import ConfigError

_BUILT_IN = {
    kind.__name__: kind for kind in (str, int, float, bool, list, tuple, set, frozenset, dict)
} | {"Literal": typing.Literal}
_QUOTED_OR_IMPORT = re.compile(r"""('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")|[\w.-]+:[\w.]+""")


def name_of_type(hint: Any) -> str | None:
    """The text that ``type_named`` reads back, or None if a part of it cannot be imported."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if generic := getattr(hint, "__dict__", {}).get("__pydantic_generic_metadata__"):
        origin, arguments = generic["origin"], generic["args"]
    if origin is typing.Literal:
        is_plain = all(type(choice) in (str, int, bool, type(None)) for choice in arguments)
        return f"Literal[{', '.join(map(repr, arguments))}]" if is_plain else None
    if origin is None or not arguments:
        return _import_path(hint)
    if None in (parts := [name_of_type(part) for part in arguments]):
        return None
    if origin in (typing.Union, types.UnionType):
        return " | ".join(map(str, parts))
    outer = origin is not typing.Annotated and _import_path(origin)
    return f"{outer}[{', '.join(map(str, parts))}]" if outer else None


def type_named(text: str, load: Callable[[str], Any]) -> Any:
    """``load`` imports each ``module:attr`` in the text. Nothing in it is called."""
    known: dict[str, Any] = dict(_BUILT_IN)

    def stand_in(found: re.Match[str]) -> str:
        if found[1]:
            return found[1]
        known[name := f"_{len(known)}"] = load(found[0])
        return name

    source = _QUOTED_OR_IMPORT.sub(stand_in, text.strip())
    try:
        return _evaluate(ast.parse(source, mode="eval").body, known)
    except (SyntaxError, ValueError, TypeError):
        raise ConfigError(
            "output_type is a JSON Schema, or a type as in module:attr, int or "
            f'list[module:attr], and not "{text}".'
        ) from None


def _evaluate(node: ast.expr, known: dict[str, Any]) -> Any:
    part = functools.partial(_evaluate, known=known)
    match node:
        case ast.Name(name) if name in known:
            return known[name]
        case ast.BinOp(left, ast.BitOr(), right):
            return operator.or_(part(left), part(right))
        case ast.Subscript(outer, inner):
            return part(outer)[part(inner)]
        case ast.Tuple(items):
            return tuple(map(part, items))
    return ast.literal_eval(node)


def _import_path(hint: Any) -> str | None:
    if hint is ... or hint is type(None):
        return "..." if hint is ... else "None"
    module, name = getattr(hint, "__module__", ""), getattr(hint, "__qualname__", "")
    if _BUILT_IN.get(name) is hint:
        return name
    is_there = name.isidentifier() and getattr(sys.modules.get(module), name, None) is hint
    return f"{module}:{name}" if is_there else None
