"""A run started by another run's code is its child: a composite with a journal of its own."""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from qitos.core.effects import Effect, current_scope
from qitos.core.errors import QitosRuntimeError
from qitos.core.history import HistoryMessage
from qitos.core.observation import error_result
from qitos.core.task import Task, objective_of
from qitos.engine._journal.modes import Live, Mode
from qitos.engine._run.run import Run, active_run
from qitos.engine.states import EngineResult
from qitos.tracing._files import child_folder
from qitos.tracing._trace import RecordedEffect

MAX_DEPTH = 16

_RUN_BOUNDS = ("run_start", "snapshot", "run_resume", "run_end")


def lineage(run: Run | None) -> Iterator[Run]:
    """``run``, its parent, and so on up to the root."""
    while run is not None:
        yield run
        run = run.parent


def run_as_child(
    parent: Run,
    agent_name: str,
    objective: str,
    fresh: Mode,
    execute: Callable[[Mode], EngineResult[Any]],
) -> EngineResult[Any]:
    if len(list(lineage(parent))) > MAX_DEPTH:
        raise QitosRuntimeError(
            f'"{agent_name}" was not started: runs may nest {MAX_DEPTH} deep, and no deeper.'
        )
    results: list[EngineResult[Any]] = []

    def enter(path: str, recorded: RecordedEffect | None) -> dict[str, Any]:
        mode = _mode_of_child(parent, path, recorded, fresh)
        mode.cancelled = fresh.cancelled
        results.append(result := execute(mode))
        summary = {
            key: getattr(result, key) for key in ("stop_reason", "final_result", "step_count")
        }
        return {"run_dir": parent.journal.run_dir and child_folder(path), **summary}

    parent.gate.enter(Effect("agent", agent_name, lambda: None, {"task": objective}), enter)
    return results[0]


def run_agent(
    agent: Any,
    task: str | Task,
    *,
    name: str | None = None,
    max_steps: int | None = None,
    messages: Sequence[HistoryMessage] = (),
    watched: bool = False,
    inherit: bool = False,
    check: Callable[[EngineResult[Any]], None] | None = None,
    **engine_kwargs: Any,
) -> EngineResult[Any]:
    """Run ``agent`` as a child of the run in progress, or by itself if there is none.

    Its history begins with ``messages``. The parent's hooks see the steps of a ``watched`` child.
    With ``inherit`` it takes the parent's model, protocol, parser, history and team, unless it is
    given its own. If ``check`` raises, the child stays unfinished, so a resume goes on with it.
    """
    parent, scope = active_run(), current_scope()
    if parent and inherit:
        agent, settings = _inherit(parent, agent)
        engine_kwargs = settings | engine_kwargs
    if parent and watched and not parent.mode.is_catching_up:
        relays = [_Relay(hook) for hook in parent.setup.settings.hooks]
        engine_kwargs["hooks"] = [*engine_kwargs.get("hooks", ()), *relays]
    engine = agent.build_engine(**engine_kwargs)
    fresh = Live(snapshot=_snapshot_with(messages) if messages else None)
    state_kwargs = {} if max_steps is None else {"max_steps": max_steps}

    def execute(mode: Mode) -> EngineResult[Any]:
        result: EngineResult[Any] = engine._execute(task, mode, state_kwargs, parent)
        if check:
            check(result)
        return result

    if parent is None or scope is None or scope.leaf is not None:
        return engine._run(task, fresh, state_kwargs)  # type: ignore[no-any-return]
    return run_as_child(parent, name or agent.name, objective_of(task), fresh, execute)


def child_report(name: str, result: EngineResult[Any]) -> dict[str, Any]:
    """How a child ended, as its parent's model reads it."""
    facts = {"agent": name, "final_result": result.final_result, "steps": result.step_count}
    facts["stop_reason"] = str(result.stop_reason)
    if result.task_result.success:
        return {"status": "success", **facts}
    cause = f" {result.error}" if result.error else ""
    return error_result(
        f'"{name}" stopped before it was done ({result.stop_reason}).{cause}', **facts
    )


class _Relay:
    """A parent's hook in a child. For the hook there is one run, with one start and one end."""

    def __init__(self, hook: Any) -> None:
        self._hook = hook

    def __getattr__(self, name: str) -> Any:
        if name in ("on_run_start", "on_run_end"):
            raise AttributeError(name)
        method = getattr(self._hook, name)
        if name != "on_event":
            return method
        return lambda event, engine: event["type"] in _RUN_BOUNDS or method(event, engine)


def _snapshot_with(messages: Sequence[HistoryMessage]) -> dict[str, Any]:
    """The start of a run that has done nothing, and has ``messages`` in its history."""
    untouched: dict[str, Any] = {"state": {}, "changed": [], "parts": {}, "carried": {}}
    progress = {**untouched, "window": {}, "messages": list(messages)}
    return {"step": 0, "progress": progress, "meter": {"elapsed": 0.0, "usage": {}, "answered": {}}}


def _mode_of_child(parent: Run, path: str, recorded: RecordedEffect | None, fresh: Mode) -> Mode:
    fresh.writer = None
    fresh.origin = {"relation": "child", "run_id": parent.run_id, "step": parent.step_id}
    if parent.journal.run_dir is None:
        return fresh
    return parent.mode.for_child(Path(parent.journal.run_dir, child_folder(path)), recorded, fresh)


def _inherit(parent: Run, agent: Any) -> tuple[Any, dict[str, Any]]:
    """A copy of ``agent`` that has what it lacks from its parent's, and the parent's settings."""
    twin, settings = copy.copy(agent), parent.setup.settings
    for name in ("model_parser", "model_protocol", "_history"):
        if getattr(twin, name) is None:
            setattr(twin, name, getattr(parent.agent, name))
    if twin._model is None:
        twin.llm = parent.model
    shared = ("protocol", "parser", "history_policy", "agent_registry")
    return twin, {name: getattr(settings, name) for name in shared}
