"""All the mutable data of one run, so that agents, engines and models can be shared."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from qitos.checkpoint._saver import CheckpointSaver
from qitos.core._revive import revive
from qitos.core._tokens import TokenCounter, choose_counter, recorded_counter
from qitos.core.action import Action
from qitos.core.data import to_data
from qitos.core.effects import Effect, Leaf, current_scope
from qitos.core.errors import ConfigError, ToolError
from qitos.core.history import History
from qitos.core.model import Model, ModelProfile, ModelResponse, RecordedModel
from qitos.core.observation import is_error
from qitos.core.secrets import redact_stream
from qitos.core.state import StateSchema
from qitos.core.task import Task
from qitos.engine._approval import Approver, Permissions
from qitos.engine._journal.gate import Gate, active_scope
from qitos.engine._journal.journal import Journal
from qitos.engine._journal.meter import Meter
from qitos.engine._journal.modes import Start
from qitos.engine._journal.replay import Replay
from qitos.engine._journal.upgrade import former_name_of_script
from qitos.engine._prompt.conversation import Conversation
from qitos.engine._prompt.dialect import choose_dialect
from qitos.engine._run.budget import apply_limits
from qitos.engine._run.components import own_copy
from qitos.engine._run.memory import RunMemory
from qitos.engine._run.snapshots import Snapshots
from qitos.engine._tools.actions import carry_out_here
from qitos.engine._tools.environment import RunEnvironment
from qitos.engine.hooks import HookCaller, HookContext, ToolHookContext
from qitos.engine.states import CriticTrace, HandoffTrace, RuntimeBudget, StepRecord
from qitos.plugins import create

if TYPE_CHECKING:
    from qitos.engine.engine import Engine

log = logging.getLogger("qitos")

_RESERVED_EVENTS = frozenset(
    [
        "run_start",
        "run_resume",
        "run_end",
        "snapshot",
        "message",
        "options",
        "intent",
        "result",
        "step_end",
    ]
)


def current_run() -> Run | None:
    scope = current_scope()
    return scope.run if scope and isinstance(scope.run, Run) else None


class Run:
    def __init__(
        self,
        engine: Engine,
        task: Task | str,
        state_kwargs: dict[str, Any],
        start: Start,
        parent: Run | None = None,
    ) -> None:
        self.engine, self.agent, self.start, self.parent = engine, engine.agent, start, parent
        self.checks_task = isinstance(task, Task) or not task.strip()
        self.task = task if isinstance(task, Task) else Task("task", task)
        self.state_kwargs = state_kwargs
        self.run_id = ""
        self.run_dir: str | None = None
        self.is_rerun = start.mode == "rerun"
        self.replay: Replay | None = None
        self.journal = Journal(None)
        self.gate = Gate(self)
        self.hooks = HookCaller(engine.hooks, engine)
        self.saver: CheckpointSaver | None = None

        recorded = start.record.start["settings"] if start.record else {}
        self._choose_model(recorded)
        self.counter: TokenCounter = parent.counter if parent else self._choose_counter(recorded)
        outer = parent or start.caller
        rules = [r for r in (outer and outer.permissions, engine.permissions) if r]
        self.permissions: Permissions = Permissions.joined(rules)
        self.approver: Approver | None = engine.approve or (outer.approver if outer else None)
        self.history_policy = engine.history_policy

        self.state: Any = StateSchema(task=self.task.objective)  # until init_state has run
        self.meter: Meter = Meter(RuntimeBudget(), parent.meter if parent else None)
        env, workspace = engine._env_for(self.task)
        self.world: RunEnvironment = RunEnvironment(
            self, env, start.workspace or workspace, parent.world if parent else None
        )
        self.world.former_workspaces += recorded.get("former_workspaces", start.former_workspaces)
        self._build_components()
        chosen = (engine.protocol, engine.parser, self.agent)
        dialect = choose_dialect(*chosen, self.profile) if self.profile else None
        self.conversation = Conversation(self, dialect)
        self.progress = Snapshots(self)
        self.recall = RunMemory(self, self.agent._memory)

        self.step_id = 0
        self.phase = "init"
        self.record: StepRecord | None = None
        self.decision_data: dict[str, Any] = {}
        self.results: list[Any] = []
        self.has_answered = False
        self.verdict: str | None = None
        self.may_have_changed_files = False
        self.records: list[StepRecord] = []
        self.critic_traces: list[CriticTrace] = []
        self.handoff_traces: list[HandoffTrace] = []
        self.held_events: list[tuple[str, dict[str, Any]]] = []
        self._is_compacting = False

    @property
    def observation(self) -> dict[str, Any]:
        return {
            "step_id": self.step_id,
            "task": self.task.objective,
            "action_results": self.results,
            "env": self.world.observed,
        }

    @property
    def is_catching_up(self) -> bool:
        """Whether the run is replaying something that is wholly recorded."""
        return self.replay is not None and self.replay.is_finished(self.journal.step)

    def stateful_components(self) -> Iterator[tuple[str, Any]]:
        yield "history", self.history
        yield "selector", self.selector
        yield from (("search", search) for search in [self.search] if search)
        yield from (("critic", critic) for critic in self.critics)
        yield from (("stop", criteria) for criteria in self.stop_criteria)

    def take_resumes(self) -> None:
        """Apply what each resume changed, at the step where it took effect."""
        for resume in self.replay.resumes if self.replay else ():
            if resume["at"] == self.step_id:
                apply_limits(self.meter.budget, self.state, resume["limits"])
                self.conversation.carried.notes += filter(None, [resume["notice"]])
                self.conversation.carried.unreadable_replies = 0
                self.meter.parent_exhausted = None

    def notify(self, hook: str, **fields: Any) -> None:
        record = self.record
        if record is None or hook not in self.hooks.listeners:
            return
        if self.replay and self.replay.resuming and self.replay.is_finished(record.step_id):
            return
        context = (ToolHookContext if "tool_name" in fields else HookContext)(
            step_id=record.step_id,
            phase=self.phase,
            state=self.state,
            observation=self.observation,
            decision=record.decision,
            action_results=record.action_results,
            task=self.task.objective,
            run_id=self.run_id,
            record=record,
            **fields,
        )
        self.hooks.call(hook, context)

    # What the contracts in qitos.core ask of the run: see ActiveRun.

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
        own = None if registry is self.agent.tool_registry else registry
        result = carry_out_here(self, Action(name, args), own)
        if is_error(result) and result.get("status") == "error":
            raise ToolError(result["error"])
        return result

    def write_memory(self, effect: Effect, durable: bool) -> Any:
        return self.recall.write(effect, durable)

    def take_turn(self, model: Model) -> int:
        former = self.start.trace and former_name_of_script(self.start.trace, model)
        return self.meter.take_turn(model.profile.name) + self.meter.answered.get(former or "", 0)

    def emit(self, event_type: str, data: Mapping[str, Any]) -> None:
        if event_type in _RESERVED_EVENTS:
            raise ConfigError(f'"{event_type}" is one of the journal\'s own event types.')
        if event_type.startswith("compaction"):
            self._notify_compaction(event_type, dict(data))
        if self.is_rerun or self.is_catching_up:
            return
        plain = to_data(data)
        if event_type == "warning":
            log.warning("%s", plain.get("message"))
        if self.journal.before_first_write:  # a resumed run that may yet diverge
            self.held_events.append((event_type, plain))
        else:
            self.journal.write(event_type, {"data": plain})

    def stream(self, text: str, channel: str) -> None:
        waiting = (active_scope().leaf or Leaf("model")).unstreamed
        shown, waiting[channel] = redact_stream(waiting.get(channel, "") + text)
        if shown:
            self.hooks.call("on_model_delta", shown, channel)

    def end_stream(self) -> None:
        for channel, rest in (active_scope().leaf or Leaf("model")).unstreamed.items():
            if rest:
                self.hooks.call("on_model_delta", rest, channel)

    def wants_stream(self) -> bool:
        return "on_model_delta" in self.hooks.listeners

    def seconds_left(self) -> float | None:
        return self.meter.seconds_left()

    def is_cancelled(self) -> bool:
        return self.start.cancelled.is_set() or bool(self.parent and self.parent.is_cancelled())

    def _notify_compaction(self, event_type: str, data: dict[str, Any]) -> None:
        if event_type in ("compaction_start", "compaction") and not self._is_compacting:
            self.notify("on_before_compact", payload=data)
        self._is_compacting = event_type == "compaction_start"
        if event_type == "compaction":
            self.notify("on_after_compact", payload=data)

    def _choose_model(self, recorded: Mapping[str, Any]) -> None:
        model = self.agent._model
        self.profile: ModelProfile | None = model and model.profile
        if recorded.get("model"):  # a replay must make its requests as the record did
            self.profile = revive(ModelProfile, recorded["model"])
        self.model: Any = model or (self.profile and RecordedModel())
        if isinstance(self.model, RecordedModel):  # a member's profile is in its own trace alone
            self.model.recorded = self.model.recorded or self.profile

    def _choose_counter(self, recorded: Mapping[str, Any]) -> TokenCounter:
        name, asked = recorded.get("token_counter"), self.engine.token_counter
        may_download = not name or (name == asked and not self.is_rerun)
        return choose_counter(asked) if may_download else recorded_counter(str(name))

    def _build_components(self) -> None:
        engine, agent = self.engine, self.agent
        offered = {"llm": self.model, "workspace_root": self.world.workspace}

        def build(kind: str, spec: Any) -> Any:
            return own_copy(create(kind, spec, **offered))

        suggested = self.profile and self.profile.history
        given = agent._history
        self.history: History = build(
            "history", given if given is not None else suggested or History()
        )
        self.search = engine.search and build("search", engine.search)
        self.selector = build("branch_selector", engine.branch_selector)
        self.stop_criteria = [build("stop_criteria", criteria) for criteria in engine.stop_criteria]
        self.critics = [build("critic", critic) for critic in engine.critics]
        own = [build("critic", critic) for critic in agent.build_critics()]
        self.critics[:0] = [c for c in own if not any(isinstance(g, type(c)) for g in self.critics)]

    def _recorded_workspace(self) -> str | None:
        """A fork's own files move with its directory."""
        workspace, home = self.world.workspace, self.run_dir and os.path.realpath(self.run_dir)
        is_inside = workspace and home and workspace.startswith(home + os.sep)
        return os.path.relpath(str(workspace), home) if is_inside else workspace

    def settings(self) -> dict[str, Any]:
        """What a replay must know of how the run was set up."""
        return {
            "model": self.profile,
            "model_system_prompt": getattr(self.model, "system_prompt", None),
            "token_counter": self.counter.name,
            "fsync": self.journal.files is not None and self.journal.files.fsync,
            "workspace": self._recorded_workspace(),
            "former_workspaces": self.world.former_workspaces,
            "env": self.world.env and type(self.world.env).__name__,
            "arguments": self.engine._recordable_arguments(),
        }
