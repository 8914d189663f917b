"""The state as data: what changed in a step, and what a tool changed in its copy."""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from typing import Any

from qitos.core.data import to_data
from qitos.core.revive import field_hints, revive
from qitos.tracing.delta import Change, patch

_LONG_LIST = 256


def state_data(state: Any, previous: dict[str, Any]) -> dict[str, Any]:
    """``state`` as JSON data, reusing what has not changed since ``previous``."""
    return {
        f.name: _convert(getattr(state, f.name), previous.get(f.name))
        for f in dataclasses.fields(state)
    }


def _convert(value: Any, before: Any) -> Any:
    if before is not None and type(value) is type(before):
        try:
            if value == before:
                return before
            if type(value) is list and value[: len(before)] == before:
                return before + to_data(value[len(before) :])
            if type(value) is dict and all(type(key) is str for key in value):
                return {
                    to_data(key): _convert(item, before.get(key)) for key, item in value.items()
                }
        except (ValueError, RuntimeError):  # an array's == gives no truth value; a cycle never ends
            return to_data(value)
    return to_data(value)


def describe_changes(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """A ``StepRecord.state_diff``."""
    changed: dict[str, Any] = {}
    for name, value in after.items():
        old = before.get(name)
        if value is old or value == old:
            continue
        is_long = isinstance(old, list) and len(old) > _LONG_LIST
        if is_long and isinstance(value, list) and value[: len(old)] == old:
            changed[name] = {"appended": value[len(old) :]}
        else:
            changed[name] = {"before": old, "after": value}
    return changed


def private_copy(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """Copy containers and dataclasses. Anything else, such as a lock or a client, is shared."""
    copies = {} if copies is None else copies
    if id(value) in copies:
        return copies[id(value)]
    is_instance = (
        dataclasses.is_dataclass(value)
        and hasattr(value, "__dict__")
        and not isinstance(value, type)
    )
    if not (is_instance or isinstance(value, dict | list | set | deque)):
        return value
    twin = copies[id(value)] = copy.copy(value)
    if is_instance or isinstance(value, dict):
        items = vars(twin) if is_instance else twin
        for key in items:
            items[key] = private_copy(items[key], copies)
    elif isinstance(value, list):
        twin[:] = [private_copy(item, copies) for item in value]
    return twin


def set_field(state: Any, name: str, data: Any) -> None:
    cls: type = type(state)
    setattr(state, name, revive(field_hints(cls).get(name, Any), data))


def apply_changes(state: Any, changes: list[Change]) -> None:
    for verb, (name, *path), *arguments in changes:
        change = [verb, path, *arguments]
        current = getattr(state, name)
        if name in ("metadata", "metrics") and path:
            # In place, so that other keys keep values that JSON cannot hold.
            if path[0] in current:
                current[path[0]] = to_data(current[path[0]])
            patch(current, [change])
        else:
            set_field(state, name, patch(to_data(current), [change]))
