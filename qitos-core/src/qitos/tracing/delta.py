"""The changes between two JSON values, so that storage grows with what happened.

A change is ``[verb, path, *arguments]``: ``set`` or ``add`` a value, ``del`` a key, ``append`` to a
list or string, or ``splice`` a list at an index, removing a count and inserting items.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from qitos.core.snapshot import clone

Change = list[Any]

_SHORT_TEXT = 80
_ABSENT = object()


def diff(old: Any, new: Any, path: tuple[Any, ...] = ()) -> list[Change]:
    if old is new or (type(old) is type(new) and old == new):
        return []
    if isinstance(old, dict) and isinstance(new, dict):
        changes = [["del", [*path, key]] for key in old if key not in new]
        for key, value in new.items():
            place = (*path, key)
            changes += diff(old[key], value, place) if key in old else [["add", [*place], value]]
        return changes
    if isinstance(old, list) and isinstance(new, list):
        return _diff_lists(old, new, path)
    is_text = isinstance(old, str) and isinstance(new, str)
    if is_text and len(old) > _SHORT_TEXT and new.startswith(old):
        return [["append", [*path], new[len(old) :]]]
    return [["set", [*path], new]]


def _diff_lists(old: list[Any], new: list[Any], path: tuple[Any, ...]) -> list[Change]:
    if new[: len(old)] == old:
        return [["append", [*path], new[len(old) :]]]
    shared = min(len(old), len(new))
    start = next((i for i in range(shared) if old[i] != new[i]), shared)
    # A window that slid, perhaps behind a new summary: the old tail is still there, further up.
    for inserted in range(min(3, len(new) - start)):
        for kept_from in range(start + 1, len(old)):
            if old[kept_from] == new[start + inserted]:
                end = start + inserted + len(old) - kept_from
                if new[start + inserted : end] == old[kept_from:]:
                    cut = [
                        "splice",
                        [*path],
                        start,
                        kept_from - start,
                        new[start : start + inserted],
                    ]
                    return [cut, *([["append", [*path], new[end:]]] if new[end:] else [])]
    if len(new) < len(old):
        return [["splice", [*path], start, len(old) - start, new[start:]]]
    changes = [c for i in range(start, len(old)) for c in diff(old[i], new[i], (*path, i))]
    return changes + ([["append", [*path], new[len(old) :]]] if new[len(old) :] else [])


def patch(value: Any, changes: Iterable[Change]) -> Any:
    """Apply ``changes`` to ``value`` in place, and return it."""
    holder = {"root": value}
    for verb, path, *arguments in changes:
        parent: Any = holder
        key: Any = "root"
        for part in path:
            parent, key = parent[key], part
        argument = clone(arguments[-1]) if arguments else None
        if verb == "del":
            parent.pop(key, None)
        elif verb == "append":
            parent[key] += argument
        elif verb == "splice":
            parent[key][arguments[0] : arguments[0] + arguments[1]] = argument
        else:
            parent[key] = argument
    return holder["root"]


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


def under(key: str, changes: Iterable[Change]) -> list[Change]:
    """The changes below the top-level ``key``, with paths relative to it."""
    return [[verb, path[1:], *rest] for verb, path, *rest in changes if path[:1] == [key]]
