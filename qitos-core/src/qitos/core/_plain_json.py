"""Compiled code for the usual case: a value that is JSON data already, and holds no secret."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection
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
    return _fast_encoder()(data)


@functools.cache
def _fast_encoder() -> Callable[[Any], bytes]:
    from pydantic_core import to_json

    return to_json


def plain_copy(value: Any, levels: int) -> Any:
    """What ``to_data`` gives for ``value``, or None if that takes more than a copy."""
    try:
        text = orjson.dumps(value, _fields_of, _ONLY_PLAIN)
    except TypeError:
        return None
    if may_hold_secret(text) or (b"null" in text and _may_hold_nan(value)):
        return None
    copy = orjson.loads(text)
    may_be_deep = len(text) > 2 * levels and text.count(b"[") + text.count(b"{") >= levels
    return None if may_be_deep and is_deeper_than(copy, levels - 1) else copy


def _may_hold_nan(value: Any) -> bool:
    """orjson writes NaN and the infinities as null, and pydantic writes their names."""
    try:
        text = _fast_encoder()(value)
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
