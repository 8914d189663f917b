"""JSON data back into typed values, guided by live type hints and never by the data."""

from __future__ import annotations

import copy
import dataclasses
import functools
import inspect
import json
import sys
import types
import typing
from collections import abc, defaultdict, deque
from typing import Any

from qitos.core.data import as_text, to_data

_JSON_TYPES = (Any, object, str, int, bool, list, dict, type(None))
_UNIONS = (typing.Union, types.UnionType)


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
    if origin in _UNIONS:
        return revive(_pick_member(args, data), data)
    if isinstance(data, dict):
        if isinstance(origin, type) and dataclasses.is_dataclass(origin):
            return _revive_dataclass(_class_of(origin, data), data)
        if origin in (*_JSON_TYPES, abc.Mapping, abc.MutableMapping, defaultdict):
            key_hint, item_hint = args if len(args) == 2 else (Any, Any)
            return {_revive_key(key_hint, k): revive(item_hint, v) for k, v in data.items()}
    elif isinstance(data, list):
        if origin is tuple and len(args) == len(data) and Ellipsis not in args:
            return tuple(map(revive, args, data))
        if origin in (*_JSON_TYPES, abc.Sequence, tuple, set, frozenset, deque):
            items = [revive(args[0] if args else Any, item) for item in data]
            if origin in (set, frozenset):
                return origin(map(_hashable, items))
            return origin(items) if origin in (tuple, deque) else items
    return data if origin in _JSON_TYPES else _validate(hint, data)


def revive_like(live: Any, hint: Any, data: Any) -> Any:
    """``revive``, keeping what is unchanged in ``live``, and the types that only it can show."""
    if to_data(live) == data:
        return live
    args = typing.get_args(hint) if typing.get_origin(hint) not in _UNIONS else ()
    if isinstance(live, dict) and isinstance(data, dict):
        key_hint, item_hint = args if len(args) == 2 else (Any, Any)
        keys = {as_text(to_data(key)): key for key in live}
        twin = copy.copy(live)  # a defaultdict keeps its factory
        twin.clear()
        for text, item in data.items():
            key = keys[text] if text in keys else _revive_key(key_hint, text)
            twin[key] = revive_like(live.get(key), item_hint, item)
        return twin
    if isinstance(live, list | deque) and isinstance(data, list):
        known = [*live, *[None] * len(data)]
        same = [to_data(old) == item for old, item in zip(known, data, strict=False)]
        fresh = (
            known[i] if same[i] else revive(args[0] if args else Any, v) for i, v in enumerate(data)
        )
        return deque(fresh, live.maxlen) if isinstance(live, deque) else list(fresh)
    is_alike = isinstance(data, dict if dataclasses.is_dataclass(live) else list)
    if hint is Any and is_alike and (dataclasses.is_dataclass(live) or type(live) in (set, tuple)):
        hint = type(live)
    return revive(hint, data)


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
    if hint in (Any, str):
        return key
    is_compound = key[:1] in ("[", "{") and not (isinstance(hint, type) and issubclass(hint, str))
    return _hashable(revive(hint, json.loads(key))) if is_compound else _validate(hint, key)


def _hashable(value: Any) -> Any:
    return tuple(map(_hashable, value)) if isinstance(value, list) else value


def _class_of(base: Any, data: dict[str, Any]) -> Any:
    """``base``, or else a loaded subclass, that has exactly the fields in ``data``."""
    family = [base]
    for cls in family:
        if {f.name for f in dataclasses.fields(cls)} == data.keys():
            return cls
        family += cls.__subclasses__()
    return base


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
