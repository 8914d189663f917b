"""One event loop beside the synchronous engine, for coroutine tools and async clients."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import functools
import os
import threading
from collections.abc import Awaitable
from typing import TypeVar

from qitos.core.effects import check_cancelled
from qitos.core.errors import Cancelled

T = TypeVar("T")

callers_loop: contextvars.ContextVar[asyncio.AbstractEventLoop | None] = contextvars.ContextVar(
    "qitos.callers_loop", default=None
)
"""The loop that awaits the run. Coroutine tools run on it, to share its connections."""

_lock = threading.Lock()


def background_loop() -> asyncio.AbstractEventLoop:
    with _lock:
        return _start_loop(os.getpid())  # a forked process has lost the loop's thread


@functools.cache
def _start_loop(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="qitos-loop", daemon=True).start()
    return loop


def run_coroutine(awaitable: Awaitable[T]) -> T:
    """Wait for ``awaitable`` on the background loop. A timeout or cancellation cancels it."""
    return _run_on(background_loop(), awaitable)


def run_tool_coroutine(awaitable: Awaitable[T]) -> T:
    """As ``run_coroutine``, but on the loop that awaits the run, if one does."""
    loop = callers_loop.get()
    return _run_on(background_loop() if loop is None or loop.is_closed() else loop, awaitable)


def _run_on(loop: asyncio.AbstractEventLoop, awaitable: Awaitable[T]) -> T:
    async def wait() -> T:
        callers_loop.set(None)  # a blocking call made from here holds that loop up
        try:
            return await awaitable
        except (SystemExit, KeyboardInterrupt) as error:
            raise _Exit from error

    future: concurrent.futures.Future[T]
    if asyncio._get_running_loop() is loop:  # the loop cannot wait for itself
        spare = concurrent.futures.ThreadPoolExecutor(1)
        future = spare.submit(contextvars.copy_context().run, asyncio.run, wait())
        spare.shutdown(wait=False)
    else:
        future = asyncio.run_coroutine_threadsafe(wait(), loop)
    ended = threading.Event()
    future.add_done_callback(lambda _: ended.set())
    try:
        while not ended.wait(0.05):
            check_cancelled()
            if loop.is_closed():
                raise Cancelled
        if future.cancelled():
            check_cancelled()
        return future.result()
    except _Exit as carrier:
        raise carrier.__cause__ or carrier from None
    finally:
        if not loop.is_closed():
            future.cancel()


class _Exit(Exception):
    """Carries an exit to the waiting thread. Raised in a task, it would stop the whole loop."""
