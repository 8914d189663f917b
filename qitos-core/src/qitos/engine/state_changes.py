"""The state as data: what changed in a step, and what a tool changed in its copy."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections import deque
from typing import Any

from qitos.core.data import to_data
from qitos.core.revive import field_hints, revive_like
from qitos.core.snapshot import clone
from qitos.core.state import attributes_of
from qitos.tracing.delta import Change, diff, merge, patch

_LONG_LIST = 256
_CONTAINERS = (dict, list, set, deque)


class StateReader:
    """Reads a state as JSON data, converting only what has changed since the last reading."""

    def __init__(self) -> None:
        self._seen: dict[str, tuple[Any, Any]] = {}  # a copy of each field's value, and its data

    def read(self, state: Any) -> dict[str, Any]:
        seen = self._seen
        self._seen = {
            name: _read(v, *seen.get(name, ())) for name, v in attributes_of(state).items()
        }
        return {name: data for name, (_, data) in self._seen.items()}


def _read(value: Any, before: Any = None, data: Any = None) -> tuple[Any, Any]:
    # An object that was not copied may have changed in place, unseen by ==.
    if type(value) is type(before) and (value is not before or type(value) is str):
        try:
            if value == before:
                return before, data
            if type(value) is list and value[: len(before)] == before:
                added = value[len(before) :]
                return before + _comparable(added), data + to_data(added)
            if (
                type(value) is dict
                and list(before) == list(data)
                and all(type(k) is str for k in value)
            ):
                pairs = {k: _read(item, before.get(k), data.get(k)) for k, item in value.items()}
                return {k: p[0] for k, p in pairs.items()}, {
                    to_data(k): p[1] for k, p in pairs.items()
                }
        except (ValueError, RuntimeError):  # an array's == gives no truth value; a cycle never ends
            return None, to_data(value)
    return _comparable(value), to_data(value)


def _comparable(value: Any) -> Any:
    try:
        return private_copy(value)
    except RecursionError:
        return None


def describe_changes(before: dict[str, Any], after: dict[str, Any]) -> dict[str, Any]:
    """A ``StepRecord.state_diff``."""
    changed: dict[str, Any] = {}
    for name, value in after.items():
        old = before.get(name)
        if value is old or value == old:
            continue
        is_long = isinstance(old, list) and len(old) > _LONG_LIST
        if is_long and isinstance(value, list) and value[: len(old or ())] == old:
            changed[name] = {"appended": value[len(old or ()) :]}
        else:
            changed[name] = {"before": old, "after": value}
    return changed


def private_copy(value: Any, copies: dict[int, Any] | None = None) -> Any:
    """Copy containers, dataclasses and pydantic models. Anything else (a lock) is shared."""
    cls: type = type(value)
    is_record = _is_record(cls) and hasattr(value, "__dict__")
    if not (is_record or isinstance(value, _CONTAINERS) or type(value) is tuple):
        return value
    copies = {} if copies is None else copies
    if type(value) is tuple:
        return tuple(private_copy(item, copies) for item in value)
    if id(value) in copies:
        return copies[id(value)]
    twin = copies[id(value)] = copy.copy(value)
    items = vars(twin) if is_record else twin
    if not isinstance(items, set):
        for key in items if isinstance(items, dict) else range(len(items)):
            items[key] = private_copy(items[key], copies)
    return twin


@functools.lru_cache(maxsize=1024)
def _is_record(cls: Any) -> bool:
    return dataclasses.is_dataclass(cls) or hasattr(cls, "model_dump")


class StateDraft:
    """A tool's own ``state``. Each field is copied when the tool first uses it."""

    def __init__(self, original: Any) -> None:
        cls: type = type(original)
        self._original = original
        self.state = object.__new__(_copying_class(cls))
        self.state.__dict__["_original"] = original

    def changes(self) -> list[Change]:
        used = {name: value for name, value in vars(self.state).items() if not name.startswith("_")}
        before = {
            name: to_data(v) for name, v in attributes_of(self._original).items() if name in used
        }
        return diff(before, to_data(used))


@functools.lru_cache(maxsize=256)
def _copying_class(cls: Any) -> Any:
    def get(draft: Any, name: str) -> Any:
        own = vars(draft)
        if name.startswith("__"):  # copy and pickle probe for these on an empty instance
            raise AttributeError(name)
        if name not in own:
            own[name] = private_copy(getattr(own["_original"], name))
        return own[name]

    def field(name: str) -> property:
        return property(
            lambda draft: get(draft, name), lambda draft, v: vars(draft).update({name: v})
        )

    members = {f.name: field(f.name) for f in dataclasses.fields(cls)}
    return type(cls.__name__, (cls,), {**members, "__getattr__": get})


def set_field(state: Any, name: str, data: Any) -> None:
    cls: type = type(state)
    setattr(
        state, name, revive_like(getattr(state, name, None), field_hints(cls).get(name, Any), data)
    )


def apply_changes(state: Any, calls: list[list[Change]]) -> None:
    """Merge, in order, the changes that calls made side by side to copies of ``state``."""
    names = {change[1][0] for changes in calls for change in changes}
    merged = base = {name: to_data(getattr(state, name)) for name in names if hasattr(state, name)}
    for changes in filter(None, calls):
        merged = merge(base, merged, patch(clone(base), changes))
    for name, data in merged.items():
        set_field(state, name, data)
