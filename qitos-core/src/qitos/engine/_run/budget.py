"""Which limits a run works under."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qitos.core.state import StateSchema
from qitos.core.task import Task, TaskBudget
from qitos.engine._journal.modes import Start
from qitos.engine.states import RuntimeBudget


def first_budget(
    given: RuntimeBudget | TaskBudget | None,
    task: Task,
    state: StateSchema,
    state_kwargs: Mapping[str, Any],
    start: Start,
) -> RuntimeBudget:
    """The task's limits override the engine's. Without either, the state's ``max_steps`` holds."""
    if trace := start.trace:
        budget = RuntimeBudget(**trace.origin["budget"])
        state.max_steps = trace.origin["max_steps"]
        # A replay meets each resume on its way, unless it starts beyond it.
        step = start.snapshot["step"] if start.snapshot else 0
        for resume in trace.resumes:
            if start.mode == "fork" or resume["at"] < step:
                apply_limits(budget, state, resume["limits"])
        if start.mode == "fork":
            apply_limits(budget, state, start.limits)
        elif start.mode == "rerun" and not trace.resumes:
            vars(budget).update(start.limits)  # a new limit differs only if the run meets it
        return budget
    budget = RuntimeBudget(**{"max_steps": state.max_steps, **limits_of(given)})
    if state.max_steps == StateSchema.max_steps:  # the agent has not chosen a limit of its own
        state.max_steps = budget.max_steps
    # A limit that is not positive is left for the task's validation to report.
    limits = {name: limit for name, limit in limits_of(task.budget).items() if limit > 0}
    if state_kwargs.get("max_steps") is not None:
        limits["max_steps"] = RuntimeBudget(state_kwargs["max_steps"]).max_steps
    apply_limits(budget, state, limits)
    return budget


def limits_of(budget: RuntimeBudget | TaskBudget | None) -> dict[str, Any]:
    """The limits that are set."""
    return {
        name: limit for name, limit in vars(budget or TaskBudget()).items() if limit is not None
    }


def apply_limits(budget: RuntimeBudget, state: StateSchema, limits: Mapping[str, Any]) -> None:
    vars(budget).update(limits)
    state.max_steps = limits.get("max_steps", state.max_steps)
