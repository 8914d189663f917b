"""A config's run as the guest of an asynchronous harness, which owns the sandbox."""

from __future__ import annotations

import asyncio
import contextvars
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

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

    async def run(self, task: str | Task, execute: Execute, run_dir: Path) -> EngineResult[Any]:
        """When this is cancelled, it returns only once the run has ended and its trace is whole."""
        door, canceller = _Door(execute), _Canceller()

        def run() -> EngineResult[Any]:
            trace = TraceWriter(run_dir.parent, run_dir.name)
            return self._config.run(task, env=self._env(door), trace=trace, hooks=[canceller])

        # Not the loop's own threads, which the harness may need in order to run our commands.
        thread = ThreadPoolExecutor(1)
        running = asyncio.wrap_future(thread.submit(run))
        thread.shutdown(wait=False)
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            canceller.cancel()
            await asyncio.wait([running])
            raise
        finally:
            door.close()

    def _env(self, door: _Door) -> Env:
        env = remote = create("env", {"use": "remote", "execute": door.execute})
        if self._terminal is not None:
            env = create("env", {"use": "tmux", **self._terminal, "inside": remote})
        vars(env)["close"] = remote.detach  # the harness will test the services that are running
        ready: Env = env
        return ready


class _Door:
    """Lets any thread run a command on the harness's loop, with the harness's context variables."""

    def __init__(self, execute: Execute) -> None:
        self._execute, self._loop = execute, asyncio.get_running_loop()
        self._context = contextvars.copy_context()
        self._calls: set[Future[str]] = set()
        self._is_closed = False
        self._lock = threading.Lock()

    def execute(self, command: str) -> str:
        with self._lock:
            if self._is_closed:
                raise EnvError("The run is over.")
            submit = asyncio.run_coroutine_threadsafe
            call: Future[str] = self._context.run(submit, self._execute(command), self._loop)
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
