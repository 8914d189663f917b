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

T = TypeVar("T")

_THREAD_NAME = "qitos-loop"
_lock = threading.Lock()


def background_loop() -> asyncio.AbstractEventLoop:
    with _lock:
        return _start_loop(os.getpid())  # a forked process has lost the loop's thread


@functools.cache
def _start_loop(pid: int) -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name=_THREAD_NAME, daemon=True).start()
    return loop


def run_coroutine(awaitable: Awaitable[T]) -> T:
    """Wait for ``awaitable`` on the background loop. A timeout or cancellation cancels it."""

    async def wait() -> T:
        return await awaitable

    future: concurrent.futures.Future[T]
    if threading.current_thread().name == _THREAD_NAME:  # the loop cannot wait for itself
        spare = concurrent.futures.ThreadPoolExecutor(1)
        future = spare.submit(contextvars.copy_context().run, asyncio.run, wait())
        spare.shutdown(wait=False)
    else:
        future = asyncio.run_coroutine_threadsafe(wait(), background_loop())
    try:
        while not concurrent.futures.wait([future], timeout=0.05).done:
            check_cancelled()
        return future.result()
    finally:
        future.cancel()
