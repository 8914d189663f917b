"""Tells whether a value has changed in place, without walking it in Python."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from itertools import chain
from operator import is_
from typing import Any

_SMALL = 256
_CLOSELY_WATCHED = 1024


class Watch:
    """Has each mutable container in a value beside a shallow copy, which one ``==`` compares.

    That takes 1 for True, and overlooks the order of keys. So the items of small containers are
    also compared by identity, which is slower, up to a number that bounds the cost.
    """

    def __init__(self) -> None:
        self._containers: list[Any] = []
        self._copies: list[Any] = []
        self._views: list[Iterable[Any]] = []
        self._items: list[Any] = []
        self._checks: list[Callable[[], bool]] = []

    def add(self, container: Any, copy: Any) -> None:
        self._containers.append(container)
        self._copies.append(copy)
        if len(copy) <= _SMALL and len(self._items) < _CLOSELY_WATCHED:
            views = [container.values() if isinstance(copy, dict) else container]
            if isinstance(copy, dict) and len(set(map(id, copy.values()))) < len(copy):
                views.append(container)  # its values do not show a change of order
            self._views += views
            self._items += chain(*views)

    def add_check(self, is_unchanged: Callable[[], bool]) -> None:
        self._checks.append(is_unchanged)

    def is_unchanged(self) -> bool:
        return (
            are_equal(self._containers, self._copies)
            and all(map(is_, chain.from_iterable(self._views), self._items))
            and all(check() for check in self._checks)
        )


def begins_with(items: list[Any], start: list[Any]) -> bool:
    is_equal = are_equal(items if len(items) == len(start) else items[: len(start)], start)
    return is_equal and (len(start) > _CLOSELY_WATCHED or all(map(is_, items, start)))


def are_equal(first: list[Any], second: list[Any]) -> bool:
    try:
        return first == second
    except Exception:  # only an item that was replaced is asked, and an array will not say
        return False
