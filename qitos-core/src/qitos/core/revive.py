"""JSON data back into typed values, guided by live type hints and never by the data."""

from __future__ import annotations

import dataclasses
import functools
import inspect
import sys
import types
import typing
from collections import abc, deque
from typing import Any

_JSON_TYPES = (Any, object, str, int, bool, list, dict, type(None))


def resolve_annotation(annotation: Any, namespace: dict[str, Any]) -> Any:
    """Evaluate an annotation. One that names a local or type-checking-only class gives ``Any``."""
    holder = types.SimpleNamespace(__annotations__={"value": annotation})
    try:
        return typing.get_type_hints(holder, namespace, include_extras=True)["value"]
    except (NameError, AttributeError, TypeError):
        return Any


@functools.lru_cache(maxsize=512)
def field_hints(cls: type) -> dict[str, Any]:
    return {
        name: resolve_annotation(
            annotation, getattr(sys.modules.get(base.__module__), "__dict__", {})
        )
        for base in reversed(cls.__mro__)
        for name, annotation in inspect.get_annotations(base).items()
    }


def revive(hint: Any, data: Any) -> Any:
    """A fresh value of type ``hint`` made from ``data``. What does not fit stays JSON data."""
    origin, args = typing.get_origin(hint) or hint, typing.get_args(hint)
    if data is None:
        return None
    if origin is typing.Annotated:
        return revive(args[0], data)
    if origin in (typing.Union, types.UnionType):
        return revive(_pick_member(args, data), data)
    if isinstance(data, dict):
        if isinstance(origin, type) and dataclasses.is_dataclass(origin):
            return _revive_dataclass(origin, data)
        if origin in (*_JSON_TYPES, abc.Mapping, abc.MutableMapping):
            key_hint, item_hint = args if len(args) == 2 else (Any, Any)
            return {_revive_key(key_hint, k): revive(item_hint, v) for k, v in data.items()}
    elif isinstance(data, list):
        if origin is tuple and len(args) == len(data) and Ellipsis not in args:
            return tuple(map(revive, args, data))
        if origin in (*_JSON_TYPES, abc.Sequence, tuple, set, frozenset, deque):
            items = [revive(args[0] if args else Any, item) for item in data]
            return origin(items) if origin in (tuple, set, frozenset, deque) else items
    return data if origin in _JSON_TYPES else _validate(hint, data)


def _pick_member(members: tuple[Any, ...], data: Any) -> Any:
    options = [member for member in members if member is not type(None)]
    for member in options:
        if dataclasses.is_dataclass(member):
            if isinstance(data, dict) and set(data) == {f.name for f in dataclasses.fields(member)}:
                return member
        elif (typing.get_origin(member) or member) is type(data):
            return member
    return options[0]


def _revive_key(hint: Any, key: str) -> Any:
    return key if hint in (Any, str) else _validate(hint, key)


def _revive_dataclass(cls: type, data: dict[str, Any]) -> Any:
    hints = field_hints(cls)
    fields = [f for f in dataclasses.fields(cls) if f.name in data]
    values = {f.name: revive(hints.get(f.name, Any), data[f.name]) for f in fields}
    instance = cls(**{f.name: values[f.name] for f in fields if f.init})
    for f in fields:
        if not f.init:
            object.__setattr__(instance, f.name, values[f.name])
    return instance


def _validate(hint: Any, data: Any) -> Any:
    """Enums, paths, dates, pydantic models and the like."""
    import pydantic

    try:
        return pydantic.TypeAdapter(hint).validate_python(data)
    except (pydantic.ValidationError, pydantic.PydanticUserError):
        return data
