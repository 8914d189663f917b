"""The data that the parts of a run share, and the face that a run shows to plugins."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from qitos.checkpoint import CheckpointStore, DurabilityMode
from qitos.core._deps import Deps
from qitos.core._output_type import OutputType
from qitos.core._tokens import TokenCounter
from qitos.core.decision import Decision
from qitos.core.effects import current_scope
from qitos.core.env import Env
from qitos.core.history import History, HistoryPolicy
from qitos.core.model import Model, ModelProfile
from qitos.core.spec import ExperimentSpec, RunSpec
from qitos.core.task import Task, TaskBudget
from qitos.core.tool import ToolSpec
from qitos.core.tool_registry import ToolRegistry
from qitos.engine._approval import Approver, Permissions
from qitos.engine._user import SimulatedUser
from qitos.engine._validation import StateValidationGate
from qitos.engine.recovery import RecoveryHandler, RecoveryPolicy
from qitos.engine.states import CriticTrace, HandoffTrace, RuntimeBudget, StepRecord


@dataclass(frozen=True)
class Settings:
    """An engine's settings, as they were when a run began."""

    budget: RuntimeBudget | TaskBudget | None
    validation_gate: StateValidationGate
    recovery_handler: RecoveryHandler | None
    recovery_policy: RecoveryPolicy
    parser: Any
    protocol: Any
    stop_criteria: list[Any]
    branch_selector: Any
    search: Any
    critics: list[Any]
    env: Any
    history_policy: HistoryPolicy
    hooks: list[Any]
    workspace: str | None
    checkpoint_store: CheckpointStore | None
    checkpoint_durability: DurabilityMode
    agent_registry: Any
    trace_processors: list[Any]
    permissions: Permissions | None
    approve: Approver | None
    snapshots: bool
    token_counter: str | None
    run_spec: RunSpec | None
    experiment_spec: ExperimentSpec | None
    config: Mapping[str, Any] | None
    config_dir: str | None
    user: SimulatedUser | None
    output_type: Any
    deps: Any

    @classmethod
    def of(cls, engine: Any) -> Settings:
        return cls(*(getattr(engine, name) for name in _SETTING_NAMES))


_SETTING_NAMES = [setting.name for setting in dataclasses.fields(Settings)]


@dataclass(frozen=True)
class RunSetup:
    """What is fixed for the whole of a run. A task given as plain text is not ``checked``."""

    settings: Settings
    agent: Any
    parent: RunSetup | None
    task: Task
    checks_task: bool
    state_kwargs: dict[str, Any]
    model: Any
    profile: ModelProfile | None
    counter: TokenCounter
    output: OutputType | None
    deps: Deps


@dataclass(frozen=True)
class Components:
    """A run's own copies of the components that keep state."""

    history: History
    selector: Any
    search: Any
    critics: list[Any]
    stop_criteria: list[Any]

    def by_role(self) -> Iterator[tuple[str, Any]]:
        yield "history", self.history
        yield "selector", self.selector
        yield from (("search", search) for search in [self.search] if search)
        yield from (("critic", critic) for critic in self.critics)
        yield from (("stop", criteria) for criteria in self.stop_criteria)


@dataclass
class ConversationState:
    """What one step leaves for the next request. All of it is JSON data, kept in snapshots."""

    task_is_sent: bool = False
    results_are_sent: bool = True
    env_is_news: bool = False
    awaits_user: bool = True
    notes: list[str] = field(default_factory=list)
    instruction: str | None = None
    replacement_prompt: str | None = None
    unreadable_replies: int = 0
    wrong_answers: int = 0  # in a row, of the wrong type
    replies: int = 0
    text_protocol: str | None = None  # set once the server has refused `tools`


@dataclass
class Position:
    """How far a run has come: its step, its state, and what the step has seen and done."""

    objective: str
    state: Any
    step_id: int = 0
    phase: str = "init"
    record: StepRecord | None = None
    decision_data: dict[str, Any] = field(default_factory=dict)
    results: list[Any] = field(default_factory=list)
    observed: dict[str, Any] = field(default_factory=dict)
    carried: ConversationState = field(default_factory=ConversationState)
    has_answered: bool = False
    critic_action: str | None = None
    may_have_changed_files: bool = False
    records: list[StepRecord] = field(default_factory=list)
    critic_traces: list[CriticTrace] = field(default_factory=list)
    handoff_traces: list[HandoffTrace] = field(default_factory=list)
    talk: list[dict[str, Any]] | None = None  # with a simulated user, the turns so far

    @property
    def is_users_turn(self) -> bool:
        return self.phase in ("opening", "user")

    @property
    def observation(self) -> dict[str, Any]:
        seen = {
            "step_id": self.step_id,
            "task": self.objective,
            "action_results": self.results,
            "env": self.observed,
        }
        if self.talk is not None:
            seen["user"] = self.talk[-1]["user"] if self.talk else self.objective
        return seen


class RunContext(ABC):
    """The run in progress, as an agent, a critic, a tool or a model sees it."""

    @property
    @abstractmethod
    def run_id(self) -> str:
        """The run's id, which is also the name of its directory."""

    @property
    @abstractmethod
    def task(self) -> Task:
        """The task. One given as text is wrapped in a ``Task``."""

    @property
    @abstractmethod
    def state_kwargs(self) -> Mapping[str, Any]:
        """The keywords that ``init_state`` was given."""

    @property
    @abstractmethod
    def step_id(self) -> int:
        """The number of the step in progress, from 0."""

    @property
    @abstractmethod
    def records(self) -> Sequence[StepRecord]:
        """The steps that have finished."""

    @property
    @abstractmethod
    def observation(self) -> dict[str, Any]:
        """The latest ``action_results`` and what the ``env`` shows, as ``decide`` gets them."""

    @property
    @abstractmethod
    def agent(self) -> Any:
        """The agent that is being run."""

    @property
    @abstractmethod
    def parent(self) -> RunContext | None:
        """The run that started this one, if any."""

    @property
    @abstractmethod
    def agent_registry(self) -> Any:
        """The team that the agent may hand off to, if any."""

    @property
    @abstractmethod
    def critics(self) -> Sequence[Any]:
        """The run's own copies of its critics."""

    @property
    @abstractmethod
    def history(self) -> History:
        """The run's own copy of its history."""

    @property
    @abstractmethod
    def model(self) -> Model | None:
        """The run's model. Calls to it are recorded, and answered from the record in a replay."""

    @property
    @abstractmethod
    def profile(self) -> ModelProfile | None:
        """What the model can do. In a replay it is the recorded profile."""

    @property
    @abstractmethod
    def env(self) -> Env | None:
        """The run's env. Use it only inside a tool or an effect, since a rerun never starts it."""

    @property
    @abstractmethod
    def workspace(self) -> str | None:
        """The folder that tools work in."""

    @property
    @abstractmethod
    def tools(self) -> ToolRegistry:
        """The agent's tools, rooted in the workspace. They can be given to a child."""

    @property
    @abstractmethod
    def tool_specs(self) -> Sequence[ToolSpec]:
        """All that the model may call: ``tools``, those found in setup, and the env's actions."""

    @property
    @abstractmethod
    def answer_format(self) -> str:
        """What to tell a model of the run's ``output_type``. It is empty if there is none."""

    @abstractmethod
    def spent_budget(self) -> str | None:
        """The stop reason of a time, token or cost budget that has run out by now, or None."""

    @abstractmethod
    def parse(self, text: str) -> Decision[Any]:
        """Read ``text`` as a reply in the run's protocol."""


def current_run() -> RunContext | None:
    """The run in progress, or None outside a run."""
    scope = current_scope()
    return scope.run if scope and isinstance(scope.run, RunContext) else None
