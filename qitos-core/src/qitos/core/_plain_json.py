"""Compiled code for the usual case: a value that is JSON data already, and holds no secret."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Collection
from typing import Any

import orjson

from qitos.core._known_secrets import may_hold_secret

_ONLY_PLAIN = (
    orjson.OPT_PASSTHROUGH_SUBCLASS
    | orjson.OPT_PASSTHROUGH_DATACLASS
    | orjson.OPT_PASSTHROUGH_DATETIME
)


def encode(data: Any) -> bytes:
    """``dumps`` as UTF-8, several times faster. ``data`` must have come from ``to_data``."""
    try:
        text = orjson.dumps(data)
    except TypeError:  # an integer of over 64 bits, say
        return _encode_anything(data)
    return _encode_anything(data) if b"null" in text and orjson.loads(text) != data else text


def _encode_anything(data: Any) -> bytes:
    """Unlike orjson, which writes null for NaN and the infinities, this writes their names."""
    from pydantic_core import to_json

    return to_json(data)


def plain_copy(value: Any, levels: int) -> Any:
    """What ``to_data`` gives for ``value``, or None if that takes more than a copy."""
    try:
        text = orjson.dumps(value, _fields_of, _ONLY_PLAIN)
    except TypeError:
        return None
    if may_hold_secret(text):
        return None
    copy = orjson.loads(text)
    if b"null" in text and not (type(value) is dict and copy == value) and _may_hold_nan(value):
        return None
    may_be_deep = len(text) > 2 * levels and text.count(b"[") + text.count(b"{") >= levels
    return None if may_be_deep and is_deeper_than(copy, levels - 1) else copy


def _may_hold_nan(value: Any) -> bool:
    try:
        text = _encode_anything(value)
    except ValueError:
        return True
    return b"NaN" in text or b"Infinity" in text


def _fields_of(value: Any) -> dict[str, Any]:
    cls: type = type(value)
    return {name: getattr(value, name) for name in _field_names(cls)}


@functools.lru_cache(maxsize=256)
def _field_names(cls: type) -> list[str]:
    is_more = issubclass(cls, Collection | int | float) or hasattr(cls, "__pydantic_serializer__")
    if is_more:
        raise TypeError("not a plain dataclass")
    return [field.name for field in dataclasses.fields(cls)]


def is_deeper_than(data: Any, levels: int) -> bool:
    level = [data]
    for _ in range(levels + 1):
        containers = [
            v.values() if isinstance(v, dict) else v for v in level if isinstance(v, dict | list)
        ]
        if not containers:
            return False
        level = [item for container in containers for item in container]
    return True
