"""Finds a misspelt field in an argument, which pydantic would drop for the field's default."""

from __future__ import annotations

import difflib
from collections.abc import Iterator
from typing import Any

from qitos.core._schema import Shape


def misspelt_fields(data: Any, made: Any, shape: Shape, place: str = "") -> Iterator[str]:
    """A complaint for each key of ``data`` that ``made`` lost, and that is like a field not given.

    Other unknown keys are left to the class, which may ignore them on purpose.
    """
    if isinstance(data, list) and isinstance(made, list | tuple) and len(data) == len(made):
        for index, item in enumerate(data):
            yield from misspelt_fields(item, made[index], shape.part(index), f"{place}[{index}]")
    if not isinstance(data, dict):
        return
    shape, kept = shape.tagged(data), _fields_of(made)
    declared = [name for member in shape.members for name in member.get("properties") or ()]
    for key, item in data.items():
        if key in kept:
            yield from misspelt_fields(item, kept[key], shape.part(str(key)), f"{place}.{key}")
        elif key not in declared:
            missing = [name for name in declared if name not in data and not _is_set(made, name)]
            for meant in difflib.get_close_matches(str(key).lower(), missing, 1, 0.8):
                yield f'{place}.{key}: there is no such field. Did you mean "{meant}"?'


def _fields_of(made: Any) -> dict[Any, Any]:
    if isinstance(made, dict):
        return made
    names = [*getattr(made, "__dataclass_fields__", ()), *getattr(made, "__dict__", ())]
    fields = {name: getattr(made, name, None) for name in names}
    aliased = {alias: fields.get(name) for alias, name in _aliases_of(made).items()}
    return fields | aliased | (getattr(made, "model_extra", None) or {})


def _aliases_of(made: Any) -> dict[str, str]:
    fields = getattr(type(made), "model_fields", {}).items()
    return {f.validation_alias: name for name, f in fields if isinstance(f.validation_alias, str)}


def _is_set(made: Any, key: str) -> bool:
    """A model's validator or second alias may have read the key."""
    return _aliases_of(made).get(key, key) in getattr(made, "model_fields_set", ())
