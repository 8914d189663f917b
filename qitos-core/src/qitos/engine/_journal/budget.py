"""Which limits a run works under."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qitos.core.state import StateSchema
from qitos.core.task import TaskBudget
from qitos.engine._parts import RunSetup
from qitos.engine.states import RuntimeBudget
from qitos.tracing._trace import Trace


def new_budget(setup: RunSetup, state: StateSchema) -> RuntimeBudget:
    """The task's limits override the engine's. Without either, the state's ``max_steps`` holds."""
    budget = RuntimeBudget(**{"max_steps": state.max_steps, **limits_of(setup.settings.budget)})
    if state.max_steps == StateSchema.max_steps:  # the agent has not chosen a limit of its own
        state.max_steps = budget.max_steps
    # A limit that is not positive is left for the task's validation to report.
    limits = {name: limit for name, limit in limits_of(setup.task.budget).items() if limit > 0}
    if (max_steps := setup.state_kwargs.get("max_steps")) is not None:
        limits["max_steps"] = RuntimeBudget(max_steps).max_steps
    apply_limits(budget, state, limits)
    return budget


def recorded_budget(trace: Trace, state: StateSchema, before_step: float) -> RuntimeBudget:
    """The budget that a recorded run began with, as its resumes before a step have changed it."""
    budget = RuntimeBudget(**trace.origin["budget"])
    state.max_steps = trace.origin["max_steps"]
    for resume in trace.resumes:
        if resume["at"] < before_step:
            apply_limits(budget, state, resume["limits"])
    return budget


def limits_of(budget: RuntimeBudget | TaskBudget | None) -> dict[str, Any]:
    """The limits that are set."""
    return {
        name: limit for name, limit in vars(budget or TaskBudget()).items() if limit is not None
    }


def apply_limits(budget: RuntimeBudget, state: StateSchema, limits: Mapping[str, Any]) -> None:
    vars(budget).update(limits)
    state.max_steps = limits.get("max_steps", state.max_steps)
