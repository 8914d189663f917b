"""Opens a run, takes it through the loop, and closes it however the loop ends."""

from __future__ import annotations

import logging
import signal
from typing import Any

from qitos.checkpoint._saver import CheckpointSaver
from qitos.core.effects import Scope, entered
from qitos.core.errors import ConfigError, QitosRuntimeError, RunHalt, TraceError, describe_error
from qitos.core.host._warden import current_custody, in_custody
from qitos.core.model import in_use
from qitos.core.secrets import redact
from qitos.core.state import StateSchema, StopReason
from qitos.core.task import TaskResult
from qitos.engine._journal.divergence import Diverged
from qitos.engine._journal.journal import JournalFailed
from qitos.engine._journal.replay import EndOfRecord
from qitos.engine._journal.signals import Interrupted, signals_caught, uninterrupted
from qitos.engine._loop.loop import run_steps
from qitos.engine._loop.recording import Recording
from qitos.engine._loop.rejoin import following_the_record
from qitos.engine._loop.stopping import Stop, stop_for
from qitos.engine._run.budget import first_budget
from qitos.engine._run.run import Run
from qitos.engine.states import EngineResult
from qitos.tracing._trace import INIT_SCOPE

log = logging.getLogger("qitos")

_ANSWERED = (StopReason.SUCCESS, StopReason.FINAL)
_FINE_WITH_AN_ANSWER = (StopReason.AGENT_CONDITION, StopReason.ENV_TERMINAL)


def execute(run: Run) -> EngineResult[Any]:
    recording = Recording(run)
    with (
        signals_caught(run.start.cancelled.set) as signals,
        in_use(run.model, run.is_rerun),
        in_custody(lambda: None if run.is_rerun else run.run_dir),
    ):
        try:
            stop, error = _run_to_a_stop(run, recording)
            with uninterrupted:
                result = _close(run, recording, stop, error)
        finally:
            run.journal.close()
    if signals or isinstance(error, KeyboardInterrupt):
        raise Interrupted(signals[0] if signals else signal.SIGINT, result) from None
    if error is not None and _concerns_the_caller(run, error):
        raise error
    return result


def _run_to_a_stop(run: Run, recording: Recording) -> tuple[Stop, BaseException | None]:
    has_begun = False
    try:
        with uninterrupted:
            recording.open()
        _make_first_state(run)
        with uninterrupted:
            recording.begin()
            has_begun = True
        _start_checkpoints(run)
        run.hooks.call("on_run_start", run.task.objective, run.state)
        run.phase = "setup"
        with entered(Scope(run, "setup")):
            run.world.open()
        return following_the_record(run, run_steps), None
    except BaseException as error:
        if has_begun:
            log.debug("The run %s was cut short.", run.run_id, exc_info=True)
            stop = stop_for(run, error)
            if stop.reason is StopReason.BUDGET_TIME and run.state.final_result is None:
                run.state.final_result = run.agent.best_so_far(run.state)
            return stop, error
        _tear_down(run)
        recording.discard()
        if isinstance(error, JournalFailed):
            raise TraceError(str(error)) from error
        raise


def _make_first_state(run: Run) -> None:
    with entered(Scope(run, INIT_SCOPE)):
        state = run.agent.init_state(run.task.objective, **run.state_kwargs)
    if not isinstance(state, StateSchema):
        raise ConfigError(f"init_state must return a StateSchema, not {type(state).__name__}.")
    run.state = state
    if run.replay:
        run.replay.check_model(run.model)
    run.meter.budget = first_budget(run.engine.budget, run.task, state, run.state_kwargs, run.start)
    run.progress.start_from_state()
    has_cost_limit = run.start.limits.get("max_cost") or run.meter.budget.max_cost
    if has_cost_limit and run.profile and not run.profile.priced:
        raise ConfigError(
            f'max_cost needs a price for the model "{run.profile.name}". '
            "Give the model its prices, or use max_tokens."
        )


def _start_checkpoints(run: Run) -> None:
    engine, start = run.engine, run.start
    if engine.checkpoint_store is not None and not run.is_rerun:
        thread, durability = start.thread_id or run.run_id, engine.checkpoint_durability
        run.saver = CheckpointSaver(engine.checkpoint_store, thread, durability, start.checkpoint)


def _concerns_the_caller(run: Run, error: BaseException) -> bool:
    """A child's cancellation or pending approval halts its parent too. Its failure does not."""
    if not isinstance(error, RunHalt):
        return isinstance(error, ConfigError | SystemExit)
    had_failed = run.replay and run.replay.recorded_stop == StopReason.UNRECOVERABLE_ERROR
    return run.parent is not None and not (isinstance(error, EndOfRecord) and had_failed)


def _close(
    run: Run, recording: Recording, stop: Stop, error: BaseException | None
) -> EngineResult[Any]:
    try:
        _tear_down(run)
    except Exception as failure:
        log.warning("Teardown failed: %s", redact(describe_error(failure)))
    try:
        if run.saver:
            run.saver.close()
    except Exception as failure:
        stop = stop_for(run, failure)
    if isinstance(error, Diverged):
        raise error
    if run.replay and not (run.world.is_live or isinstance(error, RunHalt | KeyboardInterrupt)):
        run.replay.finish_run(stop.reason, run.state.final_result, stop.error)
    result = _result(run, stop)
    if not run.is_rerun and not _is_unchanged(run, stop, error):
        try:
            recording.write_end(result)
        except JournalFailed as failure:
            result = _result(run, stop_for(run, failure))
        recording.close(result)
    elif _lacks_its_summary(run, stop):
        recording.close(result)
    is_over = result.task_result.success or result.stop_reason == StopReason.CRITIC_STOP
    if is_over and not run.is_rerun:
        run.world.snapshots.finish()
    if result.error and not isinstance(error, ConfigError) and not run.is_rerun:
        log.getChild("result").error("The run stopped (%s): %s", result.stop_reason, result.error)
    run.hooks.call("on_run_end", result)
    return result


def _tear_down(run: Run) -> None:
    try:
        run.world.close()
    finally:
        if custody := current_custody():
            custody.end_leftovers()


def _lacks_its_summary(run: Run, stop: Stop) -> bool:
    """Whether this resumes a run that was killed between its last event and its manifest."""
    replay = run.replay
    if not (replay and replay.resuming and stop.reason == replay.recorded_stop):
        return False
    return replay.trace.manifest.get("summary") is None


def _is_unchanged(run: Run, stop: Stop, error: BaseException | None) -> bool:
    """Whether this is a resume that has added nothing to its record."""
    if not (run.replay and run.journal.before_first_write):
        return False
    is_agents_crash = isinstance(error, Exception) and not isinstance(error, QitosRuntimeError)
    if is_agents_crash and run.replay.recorded_stop is None:  # an end that the record lacks
        return False
    return error is not None or stop.reason == run.replay.recorded_stop


def _result(run: Run, stop: Stop) -> EngineResult[Any]:
    state, meter = run.state, run.meter
    state.stop_reason = stop.reason
    has_answer = state.final_result is not None
    success = stop.reason in _ANSWERED or (has_answer and stop.reason in _FINE_WITH_AN_ANSWER)
    metrics = {"steps": run.step_id, "total_tokens": meter.total_tokens, **state.metrics}
    snapshot = run.progress.latest
    if snapshot is None and run.replay:
        trace = run.replay.trace
        is_latest = run.step_id == trace.step_count
        snapshot = trace.latest if is_latest else trace.snapshot_at(run.step_id)
    return EngineResult(
        state=state,
        records=run.records,
        events=run.journal.events,
        step_count=run.step_id,
        task_result=TaskResult(run.task.id, success, stop.reason, state.final_result, metrics),
        runtime_seconds=round(meter.now(), 4),
        total_tokens=meter.total_tokens,
        run_id=run.run_id,
        run_dir=run.run_dir,
        critic_traces=run.critic_traces,
        handoff_traces=run.handoff_traces,
        usage=meter.usage,
        cost=meter.cost,
        error=stop.error,
        _snapshot=snapshot,
    )
