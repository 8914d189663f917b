"""Calls of an env's declared actions, made up from their schemas."""

from __future__ import annotations

from typing import Any

from qitos.core._schema import Shape, choices_of
from qitos.core.action import Action
from qitos.core.tool import ToolSpec

_PLAIN = {"boolean": (True, False), "integer": (1, 2), "number": (1, 2), "null": (None, None)}
_MAX_DEPTH = 4  # a schema may contain itself


def sample_actions(specs: list[ToolSpec]) -> list[Action]:
    """Two calls of each action, with different arguments where its schema allows that."""
    return [
        Action(spec.name, _fields(Shape(spec.parameters), turn, depth=0))
        for turn in (0, -1)
        for spec in specs
    ]


def _fields(shape: Shape, turn: int, depth: int) -> dict[str, Any]:
    names = shape.members[0].get("required", ()) if depth < _MAX_DEPTH else ()
    return {name: _value(shape.part(name), turn, depth + 1) for name in names}


def _value(shape: Shape, turn: int, depth: int) -> Any:
    member = shape.members[0]
    if choices := choices_of(member):
        return choices[turn]
    kinds = Shape(member, shape.root).kinds
    if "object" in kinds:
        return _fields(shape, turn, depth)
    if "array" in kinds:
        length = member.get("minItems", 1) if depth < _MAX_DEPTH else 0
        return [_value(shape.part(index), turn, depth + 1) for index in range(length)]
    usual = next((_PLAIN[kind] for kind in _PLAIN if kind in kinds), ("a", "b"))
    return member.get("maximum" if turn else "minimum", usual[turn])
