"""Components whose progress belongs to one run."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

_SCALARS = (str, int, float, bool, type(None))
_CONTAINERS = (dict, list, set)


class Snapshotting:
    """Each run works on its own copy of such a component, and checkpoints hold its snapshot.

    A snapshot is a dict of any values that a state may hold. By default it has the attributes that
    are JSON data, sets, tuples, ``HistoryMessage`` or ``MemoryRecord`` items, and a run stores any
    other attribute that it changes too. Override both methods to choose what is kept. It is taken
    after every step, so keep it cheap, and it must share no container that the component goes on
    changing.
    """

    def snapshot(self) -> dict[str, Any]:
        return plain_attributes(self)

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        vars(self).update(clone(dict(snapshot)))


class Item:
    """An immutable value that a snapshot may hold as it is."""


def plain_attributes(component: object) -> dict[str, Any]:
    attributes = getattr(component, "__dict__", {})
    return {name: clone(value) for name, value in attributes.items() if is_plain(value)}


def clone(value: Any) -> Any:
    """Copy nested lists, dicts and sets. Anything else is shared."""
    if type(value) is dict:
        return {k: clone(v) if type(v) in _CONTAINERS else v for k, v in value.items()}
    if type(value) is list:
        return list(value) if _holds_items(value) else [clone(item) for item in value]
    return set(value) if type(value) is set else value


def _holds_items(values: list[Any]) -> bool:
    """Judged by the ends alone, so that a long history costs no more than a short one."""
    return bool(values) and isinstance(values[0], Item) and isinstance(values[-1], Item)


def is_plain(value: Any) -> bool:
    if type(value) is dict:
        return all(type(key) is str and is_plain(item) for key, item in value.items())
    if type(value) is list:
        return _holds_items(value) or all(map(is_plain, value))
    if type(value) in (set, tuple):
        return all(type(item) in (*_SCALARS, tuple) and is_plain(item) for item in value)
    return type(value) in _SCALARS or isinstance(value, Item)
