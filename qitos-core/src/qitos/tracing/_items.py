"""Snapshots as JSON: the sets, tuples, history messages and memory records in them are tagged."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from itertools import repeat
from typing import Any

from qitos.core._known_secrets import shortest_secret
from qitos.core.data import clean_text, to_data
from qitos.core.history import HistoryMessage
from qitos.core.memory import MemoryRecord
from qitos.core.message import Message
from qitos.tracing._delta import Change

_TAGS = _MESSAGE, _RECORD, _SET, _TUPLE, _FLOAT, _LITERAL = (
    "$message",
    "$record",
    "$set",
    "$tuple",
    "$float",
    "$literal",
)


def pack(value: Any, refer: Callable[[Message], Any] = dict) -> Any:
    """``refer`` gives what stands for a message: itself, or its place in a pool."""
    kind = type(value)
    if value is None or kind is bool or (kind is int and abs(value) < 2**63):
        return value
    if isinstance(value, str):
        return value if len(value) < shortest_secret() and value.isascii() else clean_text(value)
    if isinstance(value, HistoryMessage):
        return {_MESSAGE: [refer(value.wire), value.step_id, to_data(value.metadata or {})]}
    if isinstance(value, list):
        return [pack(item, refer) for item in value]
    if isinstance(value, dict):
        packed = {pack(str(key)): pack(item, refer) for key, item in value.items()}
        looks_tagged = len(packed) == 1 and next(iter(packed)) in _TAGS
        return {_LITERAL: [*next(iter(packed.items()))]} if looks_tagged else packed
    if isinstance(value, set | tuple):
        return (
            {_SET: pack(sorted(value, key=repr))}
            if isinstance(value, set)
            else {_TUPLE: pack([*value], refer)}
        )
    if isinstance(value, MemoryRecord):
        return {_RECORD: to_data(value)}
    if isinstance(value, float) and not math.isfinite(value):
        return {_FLOAT: str(value)}
    return to_data(value)


def pack_changes(changes: list[Change], refer: Callable[[Message], Any]) -> list[Change]:
    """``pack``, knowing that a verb needs no look and that a path holds only keys."""
    paths = to_data([change[1] for change in changes])
    return [
        [verb, path, *map(pack, values, repeat(refer))]
        for (verb, _, *values), path in zip(changes, paths, strict=True)
    ]


def unpack(value: Any, look_up: Callable[[Any], Mapping[str, Any]] = dict) -> Any:
    """Stored data with its tagged values, such as sets and messages, made again."""
    if isinstance(value, list):
        return [unpack(item, look_up) for item in value]
    if not isinstance(value, dict):
        return value
    if len(value) == 1:
        if _MESSAGE in value:
            reference, step_id, metadata = value[_MESSAGE]
            return HistoryMessage.from_wire(look_up(reference), step_id, metadata)
        if _RECORD in value:
            return MemoryRecord(**value[_RECORD])
        if _SET in value or _TUPLE in value:
            return (set if _SET in value else tuple)(unpack(next(iter(value.values())), look_up))
        if _FLOAT in value:
            return float(value[_FLOAT])
        if _LITERAL in value:
            return {value[_LITERAL][0]: unpack(value[_LITERAL][1], look_up)}
    return {key: unpack(item, look_up) for key, item in value.items()}
