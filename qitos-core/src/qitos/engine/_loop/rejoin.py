"""Brings a resume back to its record when an upgrade has led it to other calls."""

from __future__ import annotations

from collections.abc import Callable

from qitos.engine._journal.divergence import Diverged
from qitos.engine._loop.stopping import Stop
from qitos.engine._prompt.conversation import Conversation
from qitos.engine._run.memory import RunMemory
from qitos.engine._run.run import Run
from qitos.engine.states import StepRecord


def following_the_record(run: Run, run_steps: Callable[[Run], Stop]) -> Stop:
    """Take the run's steps. Those that were cut short here had made no live call."""
    retried: set[int] = set()
    events_of_setup = len(run.held_events)
    while True:
        try:
            stop = run_steps(run)
        except Diverged:
            if not _rejoin(run, retried):
                raise
        else:
            stops_early = run.replay and run.step_id < run.replay.first_untouched_step
            if not (stops_early and _rejoin(run, retried)):
                return stop
        del run.held_events[events_of_setup:]


def _rejoin(run: Run, retried: set[int]) -> bool:
    """Try the step again from the record's own state. Failing that, take its recorded outcome."""
    replay, step = run.replay, run.step_id
    if replay is None or replay.upgrade.notice is None or run.world.is_live:
        return False
    if step not in retried:
        retried.add(step)
    elif replay.upgrade.follows(step) and replay.is_finished(step):
        run.records.append(StepRecord.from_row(replay.trace.step_rows()[step]))
        step += 1
    else:
        return False
    _restore(run, step)
    replay.go_to(step)
    return True


def _restore(run: Run, step: int) -> None:
    assert run.replay is not None
    snapshot, meter = run.replay.trace.snapshot_at(step), run.meter
    run.progress.read_state()
    progress, now = snapshot["progress"], run.progress.state
    # A replayed value is exact, which one from an old snapshot may not be.
    progress["state"] = {k: v for k, v in progress["state"].items() if v != now.get(k, ...)}
    usage, answered = snapshot["meter"]["usage"], snapshot["meter"]["answered"]
    meter.add({key: usage.get(key, 0) - meter.usage.get(key, 0) for key in {*usage, *meter.usage}})
    for name in meter.answered.keys() - answered.keys():
        del meter.answered[name]
    run.conversation = Conversation(run, run.conversation.dialect if run.profile else None)
    run.recall = RunMemory(run, run.recall.memory)
    run.progress.restore(snapshot)
    run.world.keep_env(run.world.saved_env)
    for traces in (run.critic_traces, run.handoff_traces):
        while traces and traces[-1].step_id >= step:
            traces.pop()
