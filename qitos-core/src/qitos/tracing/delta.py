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
    """Apply ``changes`` to ``value`` in place, and return it.

    Changes that were made side by side merge: an ``add`` extends what another has added.
    """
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
        elif verb == "add":
            parent[key] = _merge(parent.get(key), argument)
        else:
            parent[key] = argument
    return holder["root"]


def _merge(present: Any, added: Any) -> Any:
    if isinstance(present, list) and isinstance(added, list):
        return present + added
    if isinstance(present, dict) and isinstance(added, dict):
        return present | {key: _merge(present.get(key), item) for key, item in added.items()}
    return added


def under(key: str, changes: Iterable[Change]) -> list[Change]:
    """The changes below the top-level ``key``, with paths relative to it."""
    return [[verb, path[1:], *rest] for verb, path, *rest in changes if path[:1] == [key]]
