"""Readable JSON data back into typed values, as far as live type hints can tell them.

It serves data that people write, and what format version 1 stored.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import functools
import inspect
import json
import sys
import types
import typing
from collections import Counter, abc, defaultdict, deque
from typing import Any

from qitos.core.data import as_text, to_data, to_old_data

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
        return _revive_union(args, data)
    if isinstance(data, dict):
        if isinstance(origin, type) and dataclasses.is_dataclass(origin):
            return _revive_dataclass(_class_of(origin, data), data)
        if origin in (*_JSON_TYPES, abc.Mapping, abc.MutableMapping, defaultdict):
            key_hint, item_hint = args if len(args) == 2 else (Any, Any)
            return {_revive_key(key_hint, k): revive(item_hint, v) for k, v in data.items()}
        if origin is Counter:
            return Counter({_revive_key(args[0] if args else Any, k): v for k, v in data.items()})
        if hasattr(origin, "model_validate"):
            return _revive_model(origin, data)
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
    if data in (to_old_data(live), to_data(live)):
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


def _revive_union(members: tuple[Any, ...], data: Any) -> Any:
    """As the member that gives the same data again, and of several, the one that JSON has."""
    options = [member for member in members if member is not type(None)]
    options.sort(key=lambda member: type(data) not in (member, typing.get_origin(member)))
    for member in options if len(options) > 1 else ():
        with contextlib.suppress(TypeError, ValueError):  # a dataclass with other fields
            if _fits(value := revive(member, data), member) and to_data(value) == data:
                return value
    return revive(options[0], data)


def _fits(value: Any, hint: Any) -> bool:
    origin = typing.get_origin(hint) or hint
    if origin is typing.Literal:
        return value in typing.get_args(hint)
    if isinstance(origin, type) and dataclasses.is_dataclass(origin):
        tags = {
            k: v for k, v in field_hints(origin).items() if typing.get_origin(v) is typing.Literal
        }
        return isinstance(value, origin) and all(_fits(getattr(value, k), tags[k]) for k in tags)
    return not isinstance(origin, type) or isinstance(value, origin)


def _revive_model(base: Any, data: dict[str, Any]) -> Any:
    """As ``base`` or a loaded subclass, whichever has the fields in ``data``."""
    family = [base]
    for cls in family:
        family += cls.__subclasses__()
    fitting = (c for c in family if data.keys() <= {*c.model_fields, *c.model_computed_fields})
    cls = next(fitting, base)
    given = {name: item for name, item in data.items() if name not in cls.model_computed_fields}
    try:
        return cls.model_validate(given, strict=False, by_name=True)
    except ValueError:
        return data


def _revive_key(hint: Any, key: Any) -> Any:
    if hint in (Any, str) or not isinstance(key, str):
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
