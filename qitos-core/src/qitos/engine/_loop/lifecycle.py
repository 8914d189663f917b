"""Opens a run, takes it through the loop, and closes it however the loop ends."""

from __future__ import annotations

import difflib
import logging
import signal
from typing import Any

from qitos.checkpoint._saver import CheckpointSaver
from qitos.core.effects import Scope, entered
from qitos.core.errors import ConfigError, RunHalt, TraceError, describe_error
from qitos.core.host._warden import current_custody, in_custody
from qitos.core.model import in_use
from qitos.core.secrets import redact
from qitos.core.state import StateSchema, StopReason
from qitos.core.task import TaskResult
from qitos.engine._journal.divergence import Diverged
from qitos.engine._journal.journal import JournalFailed
from qitos.engine._journal.meter import cost_of
from qitos.engine._journal.replay import EndOfRecord
from qitos.engine._journal.signals import Interrupted, signals_caught, uninterrupted
from qitos.engine._loop.answers import settle_answer
from qitos.engine._loop.loop import run_steps
from qitos.engine._loop.recording import Recording
from qitos.engine._loop.rejoin import following_the_record
from qitos.engine._loop.stopping import Stop, stop_for
from qitos.engine._run.run import Run
from qitos.engine.states import EngineResult
from qitos.tracing._trace import INIT_SCOPE

log = logging.getLogger("qitos")

_ANSWERED = (StopReason.SUCCESS, StopReason.FINAL)
_FINE_WITH_AN_ANSWER = (StopReason.AGENT_CONDITION, StopReason.ENV_TERMINAL)


def execute(run: Run) -> EngineResult[Any]:
    recording = Recording(run)
    with (
        signals_caught(run.mode.cancelled.set) as signals,
        in_use(run.model, not run.mode.writes),
        in_custody(lambda: run.journal.run_dir if run.mode.writes else None),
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
        run.announcer.call("on_run_start", run.task.objective, run.position.state)
        run.position.phase = "setup"
        with entered(Scope(run, "setup")):
            run.environment.open(run.gate)
        _warn_of_idle_rules(run)
        return following_the_record(run, run_steps), None
    except BaseException as error:
        if has_begun:
            log.debug("The run %s was cut short.", run.run_id, exc_info=True)
            stop = stop_for(run, error)
            if stop.reason is StopReason.BUDGET_TIME and run.position.state.final_result is None:
                run.position.state.final_result = run.agent.best_so_far(run.position.state)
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
    run.position.state = state
    run.meter.budget = run.mode.first_budget(run.setup, state)
    run.snapshots.start_from_state()
    has_cost_limit = run.mode.limits.get("max_cost") or run.meter.budget.max_cost
    if has_cost_limit and run.profile and not run.profile.priced:
        raise ConfigError(
            f'max_cost needs a price for the model "{run.profile.name}". '
            "Give the model its prices, or use max_tokens."
        )
    if run.profile and not run.profile.takes_images and run.task.image_parts():
        raise ConfigError(
            f'The task has images, and the model "{run.profile.name}" has takes_images off.'
        )


def _start_checkpoints(run: Run) -> None:
    settings, mode = run.setup.settings, run.mode
    if settings.checkpoint_store is not None and mode.writes:
        thread, durability = mode.thread_id or run.run_id, settings.checkpoint_durability
        run.saver = CheckpointSaver(settings.checkpoint_store, thread, durability, mode.checkpoint)


def _warn_of_idle_rules(run: Run) -> None:
    """A rule may well name a child's tool, so only one that nearly names a tool here is doubted."""
    if (rules := run.setup.settings.permissions) is None:
        return
    names = [name for spec in run.tool_specs for name in (spec.name, spec.name.rpartition(".")[2])]
    for pattern in rules.unmatched(names):
        if meant := difflib.get_close_matches(pattern, names, 1, 0.85):
            run.announcer.warn(
                f'The rule for "{pattern}" names no tool. Did you mean "{meant[0]}"?'
            )


def _concerns_the_caller(run: Run, error: BaseException) -> bool:
    """A child's cancellation or pending approval halts its parent too. Its failure does not."""
    if not isinstance(error, RunHalt):
        return isinstance(error, ConfigError | SystemExit)
    had_failed = run.mode.recorded_end.get("stop_reason") == StopReason.UNRECOVERABLE_ERROR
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
    mode, stop = run.mode, settle_answer(run, stop)
    if not (run.environment.is_live or isinstance(error, RunHalt | KeyboardInterrupt)):
        mode.finish_run(stop.reason, run.position.state.final_result, stop.error)
    result = _result(run, stop)
    if mode.writes_end(stop.reason, error):
        try:
            recording.write_end(result, stop.traceback)
        except JournalFailed as failure:
            result = _result(run, stop_for(run, failure))
        recording.close(result)
    elif mode.lacks_summary(stop.reason):
        recording.close(result)
    is_over = result.task_result.success or result.stop_reason == StopReason.CRITIC_STOP
    if is_over and mode.writes:
        run.environment.snapshots.finish()
    if result.error and not isinstance(error, ConfigError) and mode.writes:
        log.getChild("result").error("The run stopped (%s): %s", result.stop_reason, result.error)
    run.announcer.call("on_run_end", result)
    return result


def _tear_down(run: Run) -> None:
    try:
        run.environment.close()
    finally:
        if custody := current_custody():
            custody.end_leftovers()


def _result(run: Run, stop: Stop) -> EngineResult[Any]:
    state, meter = run.position.state, run.meter
    state.stop_reason = stop.reason
    episode, has_answer = run.environment.episode, state.final_result is not None
    success = stop.reason in _ANSWERED or (has_answer and stop.reason in _FINE_WITH_AN_ANSWER)
    success = success or (stop.reason == StopReason.ENV_TERMINAL and episode.has_succeeded)
    metrics: dict[str, Any] = {"steps": run.step_id, "total_tokens": meter.total_tokens}
    metrics |= ({} if episode.reward is None else {"reward": episode.reward}) | state.metrics
    return EngineResult(
        state=state,
        records=run.position.records,
        events=run.journal.events,
        step_count=run.step_id,
        task_result=TaskResult(run.task.id, success, stop.reason, state.final_result, metrics),
        runtime_seconds=round(meter.now(), 4),
        total_tokens=meter.total_tokens,
        run_id=run.run_id,
        run_dir=run.journal.run_dir,
        critic_traces=run.position.critic_traces,
        handoff_traces=run.position.handoff_traces,
        usage=meter.usage,
        cost=meter.cost,
        error=stop.error,
        reward=episode.reward,
        user_usage=meter.user_usage,
        user_cost=cost_of(meter.user_usage),
        _snapshot=run.snapshots.latest or run.mode.recorded_snapshot(run.step_id),
    )
