"""One open session with an MCP server.

The SDK's client must be opened and closed in one task, and used on one loop. Here a task on a
loop of our own holds it, so a server can be connected, called and closed from any thread or loop.
"""

from __future__ import annotations

import asyncio
import functools
import os
import threading
from collections.abc import Coroutine
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager
from typing import TYPE_CHECKING, Any, TypeVar

if TYPE_CHECKING:
    from mcp import Client

T = TypeVar("T")

_loop_lock = threading.Lock()


class Connection:
    """The task that holds a client open. Used on the sessions' loop alone."""

    def __init__(self, transport: AbstractAsyncContextManager[Any]) -> None:
        import anyio

        self.client: Client | None = None
        self.failure: Exception | None = None
        self._settled = asyncio.Event()
        # Unlike Task.cancel, a scope lets the SDK finish its shielded shutdown.
        self._scope = anyio.CancelScope()
        self.task = asyncio.create_task(self._hold(transport))

    async def wait_until_open(self, timeout: float) -> None:
        await asyncio.sleep(0)  # the task imports the SDK first, which is not the server's time
        await asyncio.wait_for(self._settled.wait(), timeout)
        if self.client is None:
            raise self.failure or ConnectionError("the connection was closed")

    def stop(self) -> None:
        self._scope.cancel()

    async def _hold(self, transport: AbstractAsyncContextManager[Any]) -> None:
        try:
            from mcp import Client

            with self._scope:
                async with Client(transport, cache=None) as self.client:
                    self._settled.set()
                    await asyncio.Event().wait()
        except Exception as error:  # reported by whoever next needs the connection
            self.failure = error
        finally:
            self.client = None
            self._settled.set()


async def in_background(work: Coroutine[Any, Any, T]) -> T:
    return await asyncio.wrap_future(submit(work))


def submit(work: Coroutine[Any, Any, T]) -> Future[T]:
    with _loop_lock:
        return asyncio.run_coroutine_threadsafe(work, _session_loop(os.getpid()))


@functools.cache
def _session_loop(pid: int) -> asyncio.AbstractEventLoop:
    """Not the engine's loop, which a coroutine tool blocks while it calls an MCP tool."""
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="qitos-mcp", daemon=True).start()
    return loop
