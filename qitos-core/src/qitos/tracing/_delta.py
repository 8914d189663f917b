"""The changes between two JSON values, so that storage grows with what happened.

A change is ``[verb, path, *arguments]``: ``set`` or ``add`` a value, ``del`` a key, ``append`` to a
list or string, or ``splice`` a list at an index, removing a count and inserting items.
"""

from __future__ import annotations

from collections.abc import Iterable
from copy import copy
from difflib import SequenceMatcher
from itertools import compress, count, takewhile
from operator import is_, is_not, ne
from typing import Any

from qitos.core._snapshot import Item, clone

Change = list[Any]
"""One change to stored data: a verb, a path and its values."""

_SHORT_TEXT = 80
_FEW_ITEMS = 16
_LONG_LIST = 4096  # beyond it, == alone decides whether items are as they were
_ABSENT = object()


def is_same(old: Any, new: Any) -> bool:
    """``==``, except that 1, 1.0 and True differ, and so do the same keys in another order."""
    return old is new or (type(old) is type(new) and old == new and _are_alike(old, new))


def _are_alike(old: Any, new: Any) -> bool:
    """Whether two values that are equal are of the same types throughout."""
    if type(old) is not type(new):
        return False
    if isinstance(old, dict):
        if list(old) != list(new):
            return False
        old, new = old.values(), new.values()
    elif not isinstance(old, list | tuple):
        return True
    pairs = compress(zip(old, new, strict=True), map(is_not, old, new))
    return all(_are_alike(*pair) for pair in pairs)


def diff(old: Any, new: Any, path: tuple[Any, ...] = ()) -> list[Change]:
    if old is new:
        return []
    if type(old) is type(new) is dict:
        return _diff_dicts(old, new, path) if old or new else []
    if type(old) is type(new) is list:
        return _diff_lists(old, new, path) if old or new else []
    if is_same(old, new):
        return []
    is_text = isinstance(old, str) and isinstance(new, str)
    if is_text and len(old) > _SHORT_TEXT and new.startswith(old):
        return [["append", [*path], new[len(old) :]]]
    return [["set", [*path], new]]


def _diff_dicts(old: dict[Any, Any], new: dict[Any, Any], path: tuple[Any, ...]) -> list[Change]:
    changes: list[Change] = []
    if list(old) == list(new):
        for key in compress(new, map(is_not, old.values(), new.values())):
            changes += diff(old[key], new[key], (*path, key))
        return changes
    kept = old.keys() if list(old) == list(new)[: len(old)] else _keys_in_order(old, new)
    changes += [["del", [*path, key]] for key in old if key not in kept]
    for key, value in new.items():
        if key not in kept:
            changes.append(["add", [*path, key], value])
        elif old[key] is not value:
            changes += diff(old[key], value, (*path, key))
    return changes


def _keys_in_order(old: dict[Any, Any], new: dict[Any, Any]) -> set[Any]:
    """The keys that can stay where they are, given that any other is added at the end."""
    rest = iter(old)
    return set(takewhile(lambda key: key in rest, new))


def _diff_lists(old: list[Any], new: list[Any], path: tuple[Any, ...]) -> list[Change]:
    start = new[: len(old)]
    is_long = len(old) > _LONG_LIST
    if start == old and (is_long or all(map(is_, old, start)) or _are_alike(old, start)):
        return [["append", [*path], new[len(old) :]]] if len(new) > len(old) else []
    changes: list[Change] = []
    for first, end, at, until in _differing_spans(old, new):
        # All before this span is already as in ``new``, so places count as they do there.
        while first < end and at < until:
            is_edit = type(old[first]) is type(new[at]) and type(new[at]) in (dict, list)
            if not (is_edit or end - first == until - at):
                break
            changes += diff(old[first], new[at], (*path, at))
            first, at = first + 1, at + 1
        if first == len(old) and at < until:
            changes.append(["append", [*path], new[at:until]])
        elif first < end or at < until:
            changes.append(["splice", [*path], at, end - first, new[at:until]])
    return changes


def _differing_spans(old: list[Any], new: list[Any]) -> list[tuple[int, int, int, int]]:
    """Where a stretch of ``old`` has become another of ``new``: both starts and ends, in order."""
    head = _same_for(old, new)
    tail = _same_for(old[head:][::-1], new[head:][::-1])
    before, after = old[head : len(old) - tail], new[head : len(new) - tail]
    if min(len(before), len(after)) <= 1 or _is_mostly_in_place(before, after):
        return [(head, head + len(before), head, head + len(after))]
    matcher = SequenceMatcher(None, [*map(_identity, before)], [*map(_identity, after)])
    spans = [places for verb, *places in matcher.get_opcodes() if verb != "equal"]
    return [(head + a, head + b, head + c, head + d) for a, b, c, d in spans]


def _same_for(old: list[Any], new: list[Any]) -> int:
    others = compress(count(), map(is_not, old, new))
    return next((i for i in others if not is_same(old[i], new[i])), min(len(old), len(new)))


def _is_mostly_in_place(old: list[Any], new: list[Any]) -> bool:
    return len(old) == len(new) > _FEW_ITEMS and sum(map(ne, old, new)) * _FEW_ITEMS < len(old)


def _identity(item: Any) -> Any:
    """Hashable, and equal only for items that are the same."""
    if isinstance(item, Item):
        return id(item)
    return item if isinstance(item, str) else (repr(item),)


def patch(value: Any, changes: Iterable[Change]) -> Any:
    """Apply ``changes`` to ``value`` in place, and return it."""
    holder = {"root": value}
    for verb, path, *arguments in changes:
        parent: Any = holder
        key: Any = "root"
        for part in path:
            parent, key = parent[key], part
        _apply(parent, key, verb, [clone(argument) for argument in arguments])
    return holder["root"]


def patched(value: Any, changes: Iterable[Change]) -> Any:
    """``value`` after ``changes``, sharing with both whatever is not on the way to a change."""
    holder = {"root": value}
    copies: dict[int, Any] = {}

    def own(parent: Any, key: Any) -> Any:
        if id(parent[key]) not in copies:
            parent[key] = copy(parent[key])
            copies[id(parent[key])] = parent[key]
        return parent[key]

    for verb, path, *arguments in changes:
        parent: Any = holder
        places = ["root", *path]
        way, key = places[:-1], places[-1]
        for part in way:
            parent = own(parent, part)
        if verb in ("append", "splice"):
            own(parent, key)
        _apply(parent, key, verb, arguments)
    return holder["root"]


def _apply(parent: Any, key: Any, verb: str, arguments: list[Any]) -> None:
    if verb == "del":
        parent.pop(key, None)
    elif verb == "append":
        parent[key] += arguments[0]
    elif verb == "splice":
        parent[key][arguments[0] : arguments[0] + arguments[1]] = arguments[2]
    else:
        parent[key] = arguments[0]


def merge(base: Any, first: Any, second: Any) -> Any:
    """Combine two edits of ``base``. Where they collide, ``second`` wins."""
    if first == base or second == base:
        return second if first == base else first
    if isinstance(first, dict) and isinstance(second, dict):
        base = base if isinstance(base, dict) else {}
        keys = [k for k in {**first, **second} if k not in base or (k in first and k in second)]
        sides = (base, first, second)
        return {key: merge(*(side.get(key, _ABSENT) for side in sides)) for key in keys}
    if isinstance(first, list) and isinstance(second, list):
        kept, added = list(first), list(second)
        for item in base if isinstance(base, list) else ():
            holder = added if item in added else kept  # else the second edit has removed it
            if item in holder:
                holder.remove(item)
        return kept + added
    return second


def changes_under(key: str, changes: Iterable[Change]) -> list[Change]:
    """The changes below the top-level ``key``, with paths relative to it."""
    return [[verb, path[1:], *rest] for verb, path, *rest in changes if path[:1] == [key]]
