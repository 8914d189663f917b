"""Why a run ends: a reason found between steps, or something that cut a step short."""

from __future__ import annotations

import traceback
from dataclasses import dataclass

from qitos.core.data import shorten, to_data
from qitos.core.errors import Cancelled, describe_error
from qitos.core.state import StopReason
from qitos.engine._approval import ApprovalRequired
from qitos.engine._journal.journal import JournalFailed
from qitos.engine._journal.replay import EndOfRecord
from qitos.engine._prompt.conversation import MAX_UNREADABLE_REPLIES
from qitos.engine._run.run import Run
from qitos.engine._tools.environment import MissingOps
from qitos.engine._tools.task_check import InvalidTask

MAX_REPAIRS = 3

_REASONS: dict[type[BaseException], StopReason] = {
    InvalidTask: StopReason.TASK_VALIDATION_FAILED,
    MissingOps: StopReason.ENV_CAPABILITY_MISMATCH,
    ApprovalRequired: StopReason.APPROVAL_REQUIRED,
    JournalFailed: StopReason.UNRECOVERABLE_ERROR,
}


@dataclass(frozen=True)
class Stop:
    reason: StopReason
    error: str | None = None
    traceback: str | None = None


def reason_to_stop(run: Run) -> Stop | None:
    state, meter = run.position.state, run.meter
    if state.stop_reason:
        return Stop(StopReason(state.stop_reason))
    if run.position.critic_action == "stop":
        return Stop(StopReason.CRITIC_STOP)
    if run.position.has_answered:
        return Stop(StopReason.FINAL)
    if run.position.critic_action != "retry" and run.agent.should_stop(state):
        return Stop(StopReason.AGENT_CONDITION)
    if run.environment.is_terminal:
        return Stop(StopReason.ENV_TERMINAL)
    info = {
        "elapsed_seconds": meter.elapsed,
        "total_tokens": meter.total_tokens,
        "cost": meter.cost,
    }
    for criteria in run.components.stop_criteria:
        should_stop, reason, _ = criteria.should_stop(state, run.step_id, info)
        if should_stop:
            return Stop(StopReason(reason or StopReason.AGENT_CONDITION))
    carried = run.position.carried
    if carried.unreadable_replies >= MAX_UNREADABLE_REPLIES:
        problem = f"{MAX_UNREADABLE_REPLIES} replies in a row could not be read. {carried.notes[0]}"
        return Stop(StopReason.UNRECOVERABLE_ERROR, to_data(problem))
    if carried.wrong_answers > MAX_REPAIRS:
        problem = f"The answer was still not of its output_type after {MAX_REPAIRS} repairs."
        return Stop(StopReason.UNRECOVERABLE_ERROR, to_data(f"{problem} {carried.notes[-1]}"))
    if exhausted := meter.exhausted():
        return Stop(StopReason(exhausted))
    if run.step_id >= meter.budget.max_steps:
        return Stop(StopReason.BUDGET_STEPS)
    return Stop(StopReason.MAX_STEPS) if state.current_step >= state.max_steps else None


def stop_for(run: Run, error: BaseException) -> Stop:
    """The stop that an exception amounts to."""
    if isinstance(error, EndOfRecord):
        end = run.mode.recorded_end
        return Stop(StopReason(end.get("stop_reason", "cancelled_immediate")), end.get("error"))
    if isinstance(error, Cancelled | KeyboardInterrupt):
        return Stop(StopReason.CANCELLED_IMMEDIATE)
    for kind, reason in _REASONS.items():
        if isinstance(error, kind):
            return Stop(reason, to_data(str(error)))
    described = shorten(to_data(describe_error(error)), 4000)
    if run.mode.is_out_of_time(run.seconds_left()):
        return Stop(StopReason.BUDGET_TIME, described)
    frames = shorten(to_data("".join(traceback.format_exception(error))), 16_000)
    return Stop(StopReason.UNRECOVERABLE_ERROR, described, frames)
