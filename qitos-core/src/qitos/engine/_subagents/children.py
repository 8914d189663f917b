"""A run started by another run's code is its child: a composite with a journal of its own."""

from __future__ import annotations

import shutil
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from qitos.core.effects import Effect, current_scope
from qitos.core.errors import QitosRuntimeError
from qitos.core.history import HistoryMessage
from qitos.core.observation import error_result
from qitos.core.task import Task, objective_of
from qitos.engine._journal.modes import Start
from qitos.engine._journal.replay import EndOfRecord
from qitos.engine._run.run import Run, current_run
from qitos.engine.states import EngineResult
from qitos.tracing._files import EVENTS, child_folder, read_events
from qitos.tracing._trace import RecordedEffect, has_begun
from qitos.tracing._writer import TraceWriter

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
    fresh: Start,
    execute: Callable[[Start], EngineResult[Any]],
) -> EngineResult[Any]:
    if len(list(lineage(parent))) > MAX_DEPTH:
        raise QitosRuntimeError(
            f'"{agent_name}" was not started: runs may nest {MAX_DEPTH} deep, and no deeper.'
        )
    results: list[EngineResult[Any]] = []

    def enter(path: str, recorded: RecordedEffect | None) -> dict[str, Any]:
        start = _start_of_child(parent, path, recorded, fresh)
        start.cancelled = fresh.cancelled
        results.append(result := execute(start))
        summary = {
            key: getattr(result, key) for key in ("stop_reason", "final_result", "step_count")
        }
        return {"run_dir": parent.run_dir and child_folder(path), **summary}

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
    check: Callable[[EngineResult[Any]], None] | None = None,
    **engine_kwargs: Any,
) -> EngineResult[Any]:
    """Run ``agent`` as a child of the run in progress, or by itself if there is none.

    Its history begins with ``messages``. The parent's hooks see the steps of a ``watched`` child.
    If ``check`` raises, the child stays unfinished, so resuming the parent resumes it.
    """
    parent, scope = current_run(), current_scope()
    if parent and watched and not parent.is_catching_up:
        relays = [_Relay(hook) for hook in parent.engine.hooks]
        engine_kwargs["hooks"] = [*engine_kwargs.get("hooks", ()), *relays]
    engine = agent.build_engine(**engine_kwargs)
    fresh = Start(snapshot=_snapshot_with(messages) if messages else None)
    state_kwargs = {} if max_steps is None else {"max_steps": max_steps}

    def execute(start: Start) -> EngineResult[Any]:
        result: EngineResult[Any] = engine._execute(task, start, state_kwargs, parent)
        if check:
            check(result)
        return result

    if parent is None or scope is None or scope.leaf is not None:
        return engine._run(task, fresh, state_kwargs)  # type: ignore[no-any-return]
    return run_as_child(parent, name or agent.name, objective_of(task), fresh, execute)


def spent_budget(run: Run) -> str | None:
    """The shared budget that has run out by now. Siblings spend it too, so this is an effect."""
    spent = run.perform(Effect("effect", "budget", run.meter.exhausted_now, repeatable=True))
    return spent and str(spent)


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


def _start_of_child(parent: Run, path: str, recorded: RecordedEffect | None, fresh: Start) -> Start:
    fresh.writer = None
    fresh.parent = {"relation": "child", "run_id": parent.run_id, "step": parent.step_id}
    if parent.run_dir is None:
        return fresh
    run_dir = Path(parent.run_dir, child_folder(path))
    if recorded and recorded.result:  # the parent has used this outcome, so it must not change
        return Start.rerun(run_dir)
    if recorded and (run_dir / EVENTS).exists() and has_begun(list(read_events(run_dir))):
        is_settled = parent.is_rerun or parent.is_catching_up  # the parent went on without it
        return Start.rerun(run_dir) if is_settled else Start.resume(run_dir)
    if parent.is_rerun:
        raise EndOfRecord
    if run_dir.exists():  # a crash left it before the child had done anything
        shutil.rmtree(run_dir)
    fresh.writer = TraceWriter(run_dir.parent, run_dir.name)
    return fresh
