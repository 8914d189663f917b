"""One run: it builds its parts and holds them, so that agents, engines and models can be shared."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qitos.checkpoint._saver import CheckpointSaver
from qitos.core.action import Action
from qitos.core.decision import Decision
from qitos.core.effects import Effect, current_scope
from qitos.core.env import Env
from qitos.core.errors import ToolError
from qitos.core.history import History
from qitos.core.model import Model, ModelProfile, ModelResponse
from qitos.core.observation import is_error
from qitos.core.state import StateSchema
from qitos.core.task import Task
from qitos.core.tool import ToolSpec
from qitos.core.tool_registry import ToolRegistry
from qitos.engine._journal.announcer import Announcer
from qitos.engine._journal.gate import Gate
from qitos.engine._journal.meter import Meter
from qitos.engine._journal.modes import Mode
from qitos.engine._parts import Position, RunContext, RunSetup, Settings
from qitos.engine._prompt.conversation import Conversation
from qitos.engine._run.building import build_components, build_setup
from qitos.engine._run.lost_secrets import warn_of_lost_secrets
from qitos.engine._run.memory import RunMemory
from qitos.engine._run.snapshots import Snapshots
from qitos.engine._tools.actions import ToolRunner
from qitos.engine._tools.environment import RunEnvironment
from qitos.engine.states import RuntimeBudget, StepRecord


def active_run() -> Run | None:
    """The run in progress, with all its parts."""
    scope = current_scope()
    return scope.run if scope and isinstance(scope.run, Run) else None


class Run(RunContext):
    """``caller`` is the run in whose ordinary tool this one is started. Its rules bind this one."""

    def __init__(
        self,
        engine: Any,
        task: Task | str,
        state_kwargs: dict[str, Any],
        mode: Mode,
        parent: Run | None = None,
        caller: Run | None = None,
    ) -> None:
        self._parent, self.mode, self.journal = parent, mode, mode.journal
        self.journal.parent = parent.journal if parent else None
        given = (Settings.of(engine), engine.agent, task, state_kwargs)
        setup = build_setup(
            *given, mode, parent.setup if parent else None, caller.setup if caller else None
        )
        self.setup: RunSetup = setup
        objective, self.counter = setup.task.objective, setup.counter
        at = self.position = Position(objective, StateSchema(task=objective))  # until init_state
        at.talk = [] if setup.settings.user else None
        self.meter: Meter = Meter(RuntimeBudget(), parent.meter if parent else None)
        self.announcer = Announcer(setup.settings.hooks, engine, at, mode)
        shared = (setup, at, mode, self.announcer)
        self.environment: RunEnvironment = RunEnvironment(
            self, *shared, self.meter, parent.environment if parent else None, self._go_live
        )
        self.gate = Gate(self, at, mode, self.announcer, self.meter, self.environment)
        outer = parent or caller
        self.tool_runner: ToolRunner = ToolRunner(
            self, *shared, self.gate, self.environment, outer.tool_runner if outer else None
        )
        self.components = build_components(setup, self.environment.workspace)
        self.conversation = Conversation(
            setup, at, self.announcer, self.components.history, lambda: self.environment.specs
        )
        self.memory = RunMemory(setup.agent._memory, at, mode, self.gate)
        self.snapshots = Snapshots(
            *shared, self.meter, self.environment, self.components, self.conversation, self.memory
        )
        self.saver: CheckpointSaver | None = None

    def _go_live(self) -> None:
        self.memory.catch_up()
        if self.mode.is_from_storage:
            warn_of_lost_secrets(self.position.state, self.announcer.warn)

    # What plugins see: RunContext.

    @property
    def run_id(self) -> str:
        return self.journal.run_id

    @property
    def task(self) -> Task:
        return self.environment.task

    @property
    def state_kwargs(self) -> Mapping[str, Any]:
        return self.setup.state_kwargs

    @property
    def step_id(self) -> int:
        return self.position.step_id

    @property
    def records(self) -> Sequence[StepRecord]:
        return self.position.records

    @property
    def observation(self) -> dict[str, Any]:
        return self.position.observation

    @property
    def agent(self) -> Any:
        return self.setup.agent

    @property
    def parent(self) -> Run | None:
        return self._parent

    @property
    def agent_registry(self) -> Any:
        return self.setup.settings.agent_registry

    @property
    def critics(self) -> Sequence[Any]:
        return self.components.critics

    @property
    def history(self) -> History:
        return self.components.history

    @property
    def model(self) -> Model | None:
        model: Model | None = self.setup.model
        return model

    @property
    def profile(self) -> ModelProfile | None:
        return self.setup.profile

    @property
    def env(self) -> Env | None:
        return self.environment.env

    @property
    def workspace(self) -> str | None:
        return self.environment.workspace

    @property
    def tools(self) -> ToolRegistry:
        return self.environment.declared

    @property
    def tool_specs(self) -> Sequence[ToolSpec]:
        return self.environment.specs

    @property
    def answer_format(self) -> str:
        return self.setup.output.instruction if self.setup.output else ""

    def spent_budget(self) -> str | None:
        """Siblings spend a shared budget too, so this is an effect."""
        spent = self.perform(Effect("effect", "budget", self.meter.exhausted_now, repeatable=True))
        return spent and str(spent)

    def parse(self, text: str) -> Decision[Any]:
        context = self.conversation.parser_context if self.tool_specs else None
        return self.conversation.dialect.parser.parse(text, context)

    # What the contracts in qitos.core ask of the run: ActiveRun.

    def perform(self, effect: Effect) -> Any:
        return self.gate.perform(effect)

    def call_model(
        self,
        model: Model,
        generate: Callable[..., ModelResponse],
        messages: Sequence[Mapping[str, Any]],
        options: dict[str, Any],
    ) -> ModelResponse:
        return self.gate.call_model(model, generate, messages, options)

    def call_tool(self, registry: Any, name: str, args: dict[str, Any]) -> Any:
        own = None if registry is self.agent.tool_registry or registry is self.tools else registry
        result = self.tool_runner.carry_out_here(Action(name, args), own)
        if is_error(result) and result.get("status") == "error":
            raise ToolError(result["error"])
        return result

    def write_memory(self, effect: Effect, durable: bool) -> Any:
        return self.memory.write(effect, durable)

    def take_turn(self, model: Model) -> int:
        earlier = self.meter.answered.get(self.mode.former_name_of(model) or "", 0)
        return self.meter.take_turn(model.profile.name) + earlier

    def emit(self, event_type: str, data: Mapping[str, Any]) -> None:
        self.announcer.emit(event_type, data)

    def stream(self, text: str, channel: str) -> None:
        self.announcer.stream(text, channel)

    def wants_stream(self) -> bool:
        return self.announcer.wants_stream

    def seconds_left(self) -> float | None:
        return self.meter.seconds_left()

    def is_cancelled(self) -> bool:
        return self.mode.cancelled.is_set() or bool(self._parent and self._parent.is_cancelled())
