"""Passing the task to another agent."""

from __future__ import annotations

from qitos.core.errors import ConfigError
from qitos.engine.run import Run
from qitos.engine.states import StepRecord


def wants_handoff(run: Run, record: StepRecord) -> bool:
    return record.decision is not None and record.decision.mode == "handoff"


def hand_off(run: Run, record: StepRecord) -> None:
    raise ConfigError("A handoff needs an agent_registry that has its target.")
