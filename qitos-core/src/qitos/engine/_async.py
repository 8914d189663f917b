"""The same loop for async callers: it runs on a worker thread, and its events are streamed."""

from __future__ import annotations

import asyncio
import contextvars
import copy
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from typing import Any

from qitos.core._aio import callers_loop
from qitos.core.task import Task
from qitos.engine._keywords import check_keywords
from qitos.engine.engine import Engine
from qitos.engine.hooks import EngineHook
from qitos.engine.states import EngineResult


class _Forwarder(EngineHook):
    def __init__(self, send: Callable[[dict[str, Any]], object]) -> None:
        self._send = send

    def on_event(self, event: dict[str, Any], engine: Engine) -> None:
        self._send(event)

    def on_model_delta(self, text: str, channel: str, engine: Engine) -> None:
        self._send({"type": "model_delta", "text": text, "channel": channel})


class AsyncEngine:
    """An ``Engine`` for async callers, with the same arguments.

    Cancelling the awaiting task cancels the run. Coroutine tools run on the caller's event loop.
    """

    def __init__(self, agent: Any, **engine_kwargs: Any) -> None:
        self.engine = Engine(agent, **engine_kwargs)

    def cancel(self) -> None:
        self.engine.cancel()

    async def arun(self, task: str | Task, **run_kwargs: Any) -> EngineResult[Any]:
        return await _run_in_worker(self.engine, task, **run_kwargs)

    async def arun_stream(
        self, task: str | Task, **run_kwargs: Any
    ) -> AsyncIterator[dict[str, Any]]:
        """Yield the journal's events, and ``model_delta`` events as replies arrive.

        The last is ``run_end``, with the ``EngineResult`` under ``result``.
        """
        loop = asyncio.get_running_loop()
        queue: asyncio.Queue[dict[str, Any] | None] = asyncio.Queue()
        engine = copy.copy(self.engine)
        forwarder = _Forwarder(lambda event: loop.call_soon_threadsafe(queue.put_nowait, event))
        engine.hooks = [*engine.hooks, forwarder]
        running = asyncio.ensure_future(_run_in_worker(engine, task, **run_kwargs))
        running.add_done_callback(lambda _: queue.put_nowait(None))
        try:
            while (event := await queue.get()) and event["type"] != "run_end":
                yield event
            yield {"type": "run_end", **(event or {}), "result": await running}
        finally:
            running.cancel()
            await asyncio.wait([running])


async def _run_in_worker(
    engine: Engine,
    task: str | Task,
    continue_from: Any = None,
    checkpoint_config: Any = None,
    **state_kwargs: Any,
) -> EngineResult[Any]:
    check_keywords(engine.agent, state_kwargs)
    mode = engine._mode_for(task, continue_from, checkpoint_config)
    outcome: Future[EngineResult[Any]] = Future()
    loop = asyncio.get_running_loop()

    def work() -> None:
        callers_loop.set(loop)
        try:
            outcome.set_result(engine._run(engine._as_shown(task), mode, state_kwargs))
        except BaseException as error:  # raised again in the awaiting task
            outcome.set_exception(error)

    # A thread of its own, since the loop's pool would queue all but a few runs.
    threading.Thread(target=contextvars.copy_context().run, args=(work,)).start()
    finished = asyncio.wrap_future(outcome)
    try:
        return await asyncio.shield(finished)
    except asyncio.CancelledError:
        mode.cancelled.set()
        await asyncio.wait([finished])  # so that teardown has run when the caller goes on
        raise
