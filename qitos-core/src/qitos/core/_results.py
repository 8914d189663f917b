"""Finishes the work that a tool has only promised: a coroutine, a generator or an iterator."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Generator, Iterator
from typing import Any

from qitos.core._snapshot import clone
from qitos.core.data import MAX_RESULT_CHARS, as_text, to_data
from qitos.core.effects import check_cancelled
from qitos.core.errors import ToolError

# Well past the size at which a result is cut, so that whatever has an end reaches it.
MAX_YIELDED_CHARS = 10 * MAX_RESULT_CHARS
_DATA = frozenset((str, int, float, bool, list, dict, type(None)))
_ITEM_COST = 10  # so that endless empty items are stopped too


def finished(result: Any) -> Any:
    """``result`` awaited, with a list for an iterator, also where that is a value of a dict."""
    if type(result) is dict:
        if not any(map(_is_iterator, result.values())):
            return result
        return {key: finished(v) if _is_iterator(v) else v for key, v in result.items()}
    if inspect.isawaitable(result):
        return finished(_wait(result))
    if isinstance(result, AsyncIterator):
        return _wait(_drain_async(result))
    return _drain(result) if isinstance(result, Iterator) else result


def _is_iterator(value: Any) -> bool:
    return type(value) not in _DATA and isinstance(value, Iterator | AsyncIterator)


def _wait(awaitable: Any) -> Any:
    from qitos.core._aio import run_tool_coroutine

    return run_tool_coroutine(awaitable)


class _Items:
    def __init__(self) -> None:
        self.kept: list[Any] = []
        self._size = 0

    def add(self, item: Any) -> None:
        check_cancelled()
        text = item if isinstance(item, str | bytes) else as_text(to_data(item, MAX_YIELDED_CHARS))
        self._size += len(text) + _ITEM_COST
        self.kept.append(clone(item))  # a generator may go on to change what it has yielded
        if self._size > MAX_YIELDED_CHARS:
            raise ToolError(
                f"The tool's generator or iterator was stopped before its end, after "
                f"{len(self.kept):,} items, because a result may not grow past "
                f"{MAX_YIELDED_CHARS:,} characters. Ask for less."
            )


def _drain(iterator: Iterator[Any]) -> list[Any]:
    items = _Items()
    try:
        while True:
            items.add(next(iterator))
    except StopIteration as end:
        return items.kept if end.value is None else [*items.kept, end.value]
    finally:
        if isinstance(iterator, Generator):
            iterator.close()


async def _drain_async(iterator: AsyncIterator[Any]) -> list[Any]:
    items = _Items()
    try:
        async for item in iterator:
            items.add(item)
    finally:
        if inspect.isasyncgen(iterator):
            await iterator.aclose()
    return items.kept
