"""Brings a resume back to its record when an upgrade has led it to other calls."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from qitos.engine._journal.divergence import Diverged
from qitos.engine._loop.stopping import Stop
from qitos.engine._run.run import Run
from qitos.engine.states import StepRecord


def following_the_record(run: Run, run_steps: Callable[[Run], Stop]) -> Stop:
    """Take the run's steps. Those that were cut short here had made no live call."""
    while True:
        try:
            stop = run_steps(run)
        except Diverged:
            if not _rejoin(run):
                raise
        else:
            if not (run.mode.has_more_than(run.step_id) and _rejoin(run)):
                return stop


def _rejoin(run: Run) -> bool:
    found = None if run.environment.is_live else run.mode.rejoin(run.step_id)
    if found:
        snapshot, skipped = found
        run.position.records += map(StepRecord.from_row, skipped)
        _restore(run, snapshot)
    return found is not None


def _restore(run: Run, snapshot: dict[str, Any]) -> None:
    at, meter = run.position, run.meter
    run.snapshots.read_state()
    progress, now = snapshot["progress"], run.snapshots.state
    # A replayed value is exact, which one from an old snapshot may not be.
    progress["state"] = {k: v for k, v in progress["state"].items() if v != now.get(k, ...)}
    usage, answered = snapshot["meter"]["usage"], snapshot["meter"]["answered"]
    meter.add({key: usage.get(key, 0) - meter.usage.get(key, 0) for key in {*usage, *meter.usage}})
    for name in meter.answered.keys() - answered.keys():
        del meter.answered[name]
    run.conversation.start_over()
    run.memory.start_over()
    run.snapshots.restore(snapshot)
    run.environment.keep({"env": run.environment.saved_env})
    for traces in (at.critic_traces, at.handoff_traces):
        while traces and traces[-1].step_id >= at.step_id:
            traces.pop()
