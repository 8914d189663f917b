"""Compiled code for the usual case: a value that is JSON data already, and holds no secret."""

from __future__ import annotations

import functools
import marshal
from collections.abc import Callable
from typing import Any

import orjson

from qitos.core._known_secrets import may_hold_secret


def encode(data: Any) -> bytes:
    """``dumps`` as UTF-8, several times faster. ``data`` must have come from ``to_data``."""
    return _pydantics_encoder()(data)


@functools.cache
def _pydantics_encoder() -> Callable[[Any], bytes]:
    from pydantic_core import to_json

    return to_json


def encode_line(data: Any) -> bytes:
    """``encode``, faster still. Do not keep it: its buffer is several times its size."""
    try:
        text = orjson.dumps(data)
    except TypeError:  # an integer of over 64 bits, say
        return encode(data)
    has_lost_nan = b"null" in text and orjson.loads(text) != data
    return encode(data) if has_lost_nan else text


def plain_copy(value: Any, levels: int) -> Any:
    """What ``to_data`` gives for ``value``, or None if that takes more than a copy."""
    try:
        # It takes built-in types alone. For others orjson runs Python code, which is not safe:
        # it hides a Ctrl-C, and crashes if another thread then changes the list that it is in.
        marshal.dumps(value)
        text = orjson.dumps(value)
    except (ValueError, TypeError):
        return None
    if may_hold_secret(text):
        return None
    copy = orjson.loads(text)
    if b"null" in text and copy != value and _may_hold_nan(value):
        return None
    may_be_deep = len(text) > 2 * levels and text.count(b"[") + text.count(b"{") >= levels
    return None if may_be_deep and is_deeper_than(copy, levels - 1) else copy


def _may_hold_nan(value: Any) -> bool:
    """orjson writes null for NaN and the infinities, and ``encode`` writes their names."""
    try:
        text = encode(value)
    except ValueError:
        return True
    return b"NaN" in text or b"Infinity" in text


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
