"""A config's run as the guest of an asynchronous harness, which owns the sandbox."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

from qitos.sdk import (
    Config,
    ConfigError,
    Engine,
    EngineHook,
    EngineResult,
    Env,
    EnvError,
    Task,
    TraceWriter,
    create,
    normalize_name,
    split_spec,
)

Execute = Callable[[str], Coroutine[Any, Any, str]]
T = TypeVar("T")

_REPLACED_ENVS = ("host", "sandbox", "container")


class Guest:
    """A config whose tools act in a sandbox. A mistake in it is raised here, before any run."""

    def __init__(self, config: Config) -> None:
        with config.at("env"):
            name, options = split_spec("env", config.value("env") or "host")
            if (name := normalize_name(name)) not in (*_REPLACED_ENVS, "tmux"):
                raise ConfigError(f'"{name}" cannot act in another tool\'s sandbox. Leave it out.')
        own = {k: v for k, v in config.data.items() if k not in ("env", "workspace", "snapshots")}
        self._config = Config(own, config.source, config.base_dir)
        tools = self._config.check().tool_registry.specs
        self._terminal = options if name == "tmux" else None
        if any("terminal" in tool.required_ops for tool in tools):
            self._terminal = self._terminal or {}

    async def run(
        self,
        task: str | Task,
        execute: Execute | None,
        run_dir: Path,
        around: Callable[[Env | None], Env | None] = lambda env: env,
    ) -> EngineResult[Any]:
        """When this is cancelled, it returns only once the run has ended and its trace is whole.

        ``execute`` is None if there is no sandbox. ``around`` makes the run's env of the sandbox's.
        """
        door, canceller = Door(), _Canceller()

        def run() -> EngineResult[Any]:
            trace = TraceWriter(run_dir.parent, run_dir.name)
            env = around(self._env(door, execute) if execute else None)
            return self._config.run(task, env=env, trace=trace, hooks=[canceller])

        # Not the loop's own threads, which the harness may need in order to run our commands.
        thread = ThreadPoolExecutor(1)
        running = asyncio.wrap_future(thread.submit(contextvars.copy_context().run, run))
        thread.shutdown(wait=False)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            canceller.cancel()
            await asyncio.wait([running])
            raise
        finally:
            door.close()

    def _env(self, door: Door, execute: Execute) -> Env:
        def through_door(command: str) -> str:
            return door.call(lambda: execute(command))

        env = remote = create("env", {"use": "remote", "execute": through_door})
        if self._terminal is not None:
            env = create("env", {"use": "tmux", **self._terminal, "inside": remote})
        vars(env)["close"] = remote.detach  # the harness will test the services that are running
        ready: Env = env
        return ready


class Door:
    """Lets any thread run a coroutine on the harness's loop, with its context variables."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._calls: set[Future[Any]] = set()
        self._is_closed = False
        self._lock = threading.Lock()

    def call(self, start: Callable[[], Coroutine[Any, Any, T]]) -> T:
        with self._lock:
            if self._is_closed:
                raise EnvError("The run is over.")
            submit = asyncio.run_coroutine_threadsafe
            call: Future[T] = self._context.run(submit, start(), self._loop)
            self._calls.add(call)
        try:
            return call.result()
        finally:
            with self._lock:
                self._calls.discard(call)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for call in self._calls:
                call.cancel()


class _Canceller(EngineHook):
    def __init__(self) -> None:
        self._engine: Engine | None = None
        self._is_cancelled = False

    def cancel(self) -> None:
        self._is_cancelled = True
        if self._engine:
            self._engine.cancel()

    def on_run_start(self, task: str, state: Any, engine: Engine) -> None:
        self._engine = self._engine or engine
        if self._is_cancelled:
            engine.cancel()
