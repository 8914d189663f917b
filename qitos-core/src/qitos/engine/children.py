"""A run started by another run's code is its child: a composite with a journal of its own."""

from __future__ import annotations

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qitos.core.effects import Effect
from qitos.engine.replay import EndOfRecord
from qitos.engine.run import Run
from qitos.engine.start import Start
from qitos.engine.states import EngineResult
from qitos.tracing.files import CHILDREN, EVENTS, read_events
from qitos.tracing.trace import RecordedEffect, has_begun
from qitos.tracing.writer import TraceWriter


def child_folder(path: str) -> str:
    return f"{CHILDREN}/{path.replace('/', '_')}"


def run_as_child(
    parent: Run,
    agent_name: str,
    objective: str,
    fresh: Start,
    execute: Callable[[Start], EngineResult[Any]],
) -> EngineResult[Any]:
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


def _start_of_child(parent: Run, path: str, recorded: RecordedEffect | None, fresh: Start) -> Start:
    fresh.writer = None
    fresh.parent = {"relation": "child", "run_id": parent.run_id, "step": parent.step_id}
    if parent.run_dir is None:
        return fresh
    run_dir = Path(parent.run_dir, child_folder(path))
    if recorded and recorded.result:  # the parent has used this outcome, so it must not change
        return Start.rerun(run_dir)
    if recorded and (run_dir / EVENTS).exists() and has_begun(list(read_events(run_dir))):
        return Start.rerun(run_dir) if parent.is_rerun else Start.resume(run_dir)
    if parent.is_rerun:
        raise EndOfRecord
    if run_dir.exists():  # a crash left it before the child had done anything
        shutil.rmtree(run_dir)
    fresh.writer = TraceWriter(run_dir.parent, run_dir.name)
    return fresh
