"""The values that go into a run and come out of it."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, cast

import typing_extensions

from qitos.core.action import Action
from qitos.core.data import to_data
from qitos.core.decision import Decision
from qitos.core.errors import ConfigError
from qitos.core.task import TaskResult
from qitos.tracing._notebook import run_html

StateT = TypeVar("StateT")
ResultT = typing_extensions.TypeVar("ResultT", default=Any)


@dataclass
class RuntimeBudget:
    """A run's limits on steps, time, tokens and cost.

    Limits are checked between steps. Time counts only while the run is live.
    """

    max_steps: int = 10
    max_runtime_seconds: float | None = None
    max_tokens: int | None = None
    max_cost: float | None = None

    def __post_init__(self) -> None:
        for name, limit in vars(self).items():
            if limit is not None and not (isinstance(limit, int | float) and limit > 0):
                raise ConfigError(f"{name} must be a positive number, not {limit!r}.")


@dataclass
class StepRecord:
    """What one step decided, did and changed.

    ``state_diff`` has ``before`` and ``after`` for each field that changed.

    For a long list that grew it has ``appended`` instead, so that memory stays linear.
    """

    step_id: int
    decision: Decision[Any] | None = None
    observation: dict[str, Any] = field(default_factory=dict)
    actions: list[Action] = field(default_factory=list)
    action_results: list[Any] = field(default_factory=list)
    critic_outputs: list[dict[str, Any]] = field(default_factory=list)
    state_diff: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def from_row(cls, row: dict[str, Any]) -> StepRecord:
        """From a line of ``steps.jsonl``. It has no ``state_diff``."""
        actions = [Action.from_dict(action) for action in row["decision"]["actions"]]
        decision: Decision[Any] = Decision(**{**row["decision"], "actions": actions})
        results = row["action_results"]
        observation = {"step_id": row["step_id"], "action_results": results}
        return cls(row["step_id"], decision, observation, actions, results, row["critic_outputs"])


@dataclass
class CriticTrace:
    """What one critic said of one step."""

    step_id: int
    critic_name: str
    action: str
    reason: str = ""
    score: float | None = None
    instruction_patch: str | None = None
    state_patch: dict[str, Any] | None = None


@dataclass
class HandoffTrace:
    """One passing of the task from an agent to another."""

    step_id: int
    from_agent: str
    to_agent: str
    context_strategy: str
    messages_passed: int = 0


@dataclass
class EngineResult(Generic[StateT, ResultT]):
    """The outcome of a run: its final state, its steps, why it stopped and what it spent.

    Attributes:
        cost: None unless every model call had a price.
        error: Why the run failed.
        reward: The sum of the env's rewards, or None if it gave none.
        user_usage: What a simulated user spent. It is no part of ``usage``.
        user_cost: Its cost, or None unless each of its calls had a price.
    """

    state: StateT
    records: list[StepRecord]
    events: list[dict[str, Any]] = field(repr=False)
    step_count: int
    task_result: TaskResult
    runtime_seconds: float
    total_tokens: int
    run_id: str
    run_dir: str | None
    critic_traces: list[CriticTrace] = field(default_factory=list)
    handoff_traces: list[HandoffTrace] = field(default_factory=list)
    usage: dict[str, Any] = field(default_factory=dict)
    cost: float | None = None
    error: str | None = None
    _snapshot: dict[str, Any] | None = field(default=None, repr=False, compare=False)
    reward: float | None = None
    user_usage: dict[str, Any] = field(default_factory=dict)
    user_cost: float | None = None

    @property
    def final_result(self) -> ResultT:
        """The answer. With an ``output_type``, it is a value of that type or None."""
        return cast(ResultT, self.task_result.final_result)

    @property
    def stop_reason(self) -> str | None:
        return self.task_result.stop_reason

    def _repr_html_(self) -> str:
        names = ("stop_reason", "final_result", "error", "total_tokens", "cost", "runtime_seconds")
        summary = {name: getattr(self, name) for name in names} | {"steps": self.step_count}
        steps = [
            {"step_id": r.step_id, "decision": r.decision, "action_results": r.action_results}
            for r in self.records
        ]
        return run_html(self.run_id, to_data(summary), [to_data(step) for step in steps])


@dataclass(frozen=True)
class EngineConfig:
    """A summary of an engine's settings, as ``Engine.export_config`` gives it."""

    agent_name: str
    model_id: str | None
    budget_max_steps: int
    budget_max_runtime_seconds: float | None
    budget_max_tokens: int | None
    budget_max_cost: float | None
    critic_names: tuple[str, ...]
    stop_criteria_names: tuple[str, ...]
    protocol_id: str | None
    tool_count: int
    has_env: bool
    has_search: bool
    has_trace_writer: bool
    has_checkpoint_store: bool

    def to_dict(self) -> dict[str, Any]:
        return dataclasses.asdict(self)
