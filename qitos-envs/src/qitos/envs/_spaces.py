"""Gymnasium's spaces as JSON schemas, and their members as JSON data."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy
from gymnasium import spaces

from qitos.sdk import EnvError, ToolError

_ARRAYS = (spaces.Box, spaces.MultiDiscrete, spaces.MultiBinary)


def schema_of(space: spaces.Space[Any]) -> dict[str, Any]:
    """Text games often define a space of their own, which is taken to hold text."""
    if isinstance(space, spaces.Discrete):
        first = int(space.start)
        return {"type": "integer", "minimum": first, "maximum": first + int(space.n) - 1}
    if isinstance(space, spaces.Dict):
        properties = {key: schema_of(part) for key, part in space.items()}
        return {"type": "object", "properties": properties, "required": list(properties)}
    if isinstance(space, spaces.Tuple):
        parts = [schema_of(part) for part in space]
        return {"type": "array", "items": {"anyOf": parts}, "description": f"In order: {space}"}
    if isinstance(space, _ARRAYS):
        schema: dict[str, Any] = {"type": "number" if _is_real(space) else "integer"}
        for size in reversed(space.shape):
            schema = {"type": "array", "items": schema, "minItems": size, "maxItems": size}
        return schema | {"description": f"Within {space}"}
    if isinstance(space, spaces.Graph | spaces.Sequence | spaces.OneOf):
        raise EnvError(f"A model cannot be given the actions {space}. Wrap the env to take text.")
    return {"type": "string"}


def from_json(space: spaces.Space[Any], value: Any) -> Any:
    """Text is left to the env, since many keep the default charset, which has no space."""
    if isinstance(space, spaces.Dict) and value.keys() == space.keys():
        return {key: from_json(part, value[key]) for key, part in space.items()}
    if isinstance(space, spaces.Tuple) and len(value) == len(space):
        return tuple(map(from_json, space, value))
    if isinstance(space, (spaces.Discrete, *_ARRAYS)):
        try:
            array = numpy.array(value, dtype=space.dtype)
            if array in space and (_is_real(space) or array.tolist() == value):
                return int(array) if isinstance(space, spaces.Discrete) else array
        except (TypeError, ValueError, OverflowError):
            pass
    elif isinstance(value, str):
        return value
    raise ToolError(f"{value!r} is not an action of {space}.")


def to_json(value: Any) -> Any:
    if isinstance(value, numpy.ndarray | numpy.generic):
        return value.tolist()
    if isinstance(value, Mapping):
        return {key: to_json(item) for key, item in value.items()}
    return [to_json(item) for item in value] if isinstance(value, list | tuple) else value


def _is_real(space: spaces.Space[Any]) -> bool:
    return bool(numpy.issubdtype(space.dtype, numpy.floating))
