"""The base class of every agent."""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar, overload

from qitos.agent._options import check_options
from qitos.agent._toolsets import Toolsets
from qitos.checkpoint._store import CheckpointConfig, CheckpointStore
from qitos.core._images import Image
from qitos.core.decision import Decision
from qitos.core.env import Env
from qitos.core.history import HistoryPolicy
from qitos.core.model import Model, is_in_use
from qitos.core.protocol import BaseParser, PromptProtocol
from qitos.core.spec import ExperimentSpec, RunSpec
from qitos.core.state import StateSchema
from qitos.core.task import Task, TaskBudget
from qitos.core.tool_registry import ToolRegistry
from qitos.engine._approval import Approver, Permissions
from qitos.engine._keywords import ENGINE_ARGUMENTS, own_keywords
from qitos.engine._prompt.dialect import choose_dialect
from qitos.engine._run.run import Run, active_run
from qitos.engine._user import SimulatedUser
from qitos.engine.critic import Critic
from qitos.engine.engine import Engine
from qitos.engine.hooks import EngineHook
from qitos.engine.search import BranchSelector, Search
from qitos.engine.states import EngineResult, RuntimeBudget
from qitos.engine.stop_criteria import StopCriteria
from qitos.plugins import create
from qitos.plugins._factory import is_spec
from qitos.plugins._hookspecs import Spec
from qitos.tracing._files import PathLike
from qitos.tracing._writer import TraceWriter, new_run_id
from qitos.tracing.processor import TraceProcessor

_ENGINE_OPTIONS = {*ENGINE_ARGUMENTS, "hooks", "render_hooks", "render", "theme", "engine_kwargs"}

StateT = TypeVar("StateT", bound=StateSchema)
ObservationT = TypeVar("ObservationT")
ActionT = TypeVar("ActionT")
OutputT = TypeVar("OutputT")


class AgentModule(ABC, Generic[StateT, ObservationT, ActionT]):
    """The base class of an agent. Write ``init_state`` and ``reduce``; the engine does the rest.

    Runs share the agent, so keep whatever changes in the state.
    """

    name = "agent"
    examples: Sequence[Any] = ()
    """Few-shot exchanges, sent after the system prompt in the run's protocol."""

    def __init__(
        self,
        tool_registry: ToolRegistry | None = None,
        toolset: Any = None,
        llm: Any = None,
        model_parser: Any = None,
        model_protocol: Any = None,
        memory: Any = None,
        history: Any = None,
        **config: Any,
    ) -> None:
        self.llm = llm
        self.tool_registry = tool_registry or ToolRegistry()
        self._toolsets = Toolsets(toolset, self._model)
        if toolset is not None:
            self.tool_registry = self._toolsets.added_to(self.tool_registry)
        self.model_parser = create("parser", model_parser)
        self.model_protocol = create("protocol", model_protocol)
        self.memory = memory
        self.history = history
        self.config = config
        if config:
            check_options(type(self), AgentModule, config)

    @abstractmethod
    def init_state(self, task: str, **kwargs: Any) -> StateT: ...

    @abstractmethod
    def reduce(
        self, state: StateT, observation: ObservationT, decision: Decision[ActionT]
    ) -> StateT:
        """Fold what a step did into the state."""

    def build_system_prompt(self, state: StateT) -> str | None:
        return None

    def prepare(self, state: StateT) -> str:
        """The next user turn: the task at first, then each observation.

        An override owns the turn, so it must pass on the results of calls written as text.
        """
        run = self._own_run()
        return run.conversation.default_turn() if run else state.task

    def decide(self, state: StateT, observation: ObservationT) -> Decision[ActionT] | None:
        """Decide in code, or return None to ask the model."""
        return None

    def should_stop(self, state: StateT) -> bool:
        return False

    def best_so_far(self, state: StateT) -> Any:
        """The answer of a run that stops without one, as when a budget ends it."""
        return None

    def build_critics(self) -> list[Any]:
        """The agent's own critics. One of the same class that is passed to a run replaces it."""
        return []

    def compose_system_prompt(self, base: str | None) -> str:
        """``base`` with the tools, the protocol's contract and the answer's schema."""
        if run := self._own_run():
            composed = run.conversation.dialect.compose(base, run.environment.specs)
            unsaid = run.answer_format if run.answer_format not in composed else None
            return "\n\n".join(filter(None, [composed, unsaid]))
        dialect = choose_dialect(None, None, self, self._model.profile if self._model else None)
        return dialect.compose(base, self.tool_registry.specs)

    @property
    def llm(self) -> Any:
        """The model. In a run, a plain callable is behind the gate."""
        if run := self._own_run():
            return run.model
        return self._model if active_run() or is_in_use(self._model) else self._llm

    @llm.setter
    def llm(self, llm: Any) -> None:
        self._model: Model | None = create("model", llm)
        self._llm = self._model if is_spec(llm) else llm

    @property
    def memory(self) -> Any:
        run = self._own_run()
        return run.memory.memory if run else self._memory

    @memory.setter
    def memory(self, memory: Any) -> None:
        self._memory = create("memory", memory, llm=self._model)

    @property
    def history(self) -> Any:
        """In a run, that run's own copy."""
        run = self._own_run()
        return run.history if run else self._history

    @history.setter
    def history(self, history: Any) -> None:
        self._history = history

    def build_engine(self, **kwargs: Any) -> Engine:
        return Engine(self, **kwargs)

    @overload
    def run(
        self,
        task: str | Task,
        max_steps: int | None = None,
        *,
        return_state: Literal[True],
        output_type: type[OutputT],
        **kwargs: Any,
    ) -> EngineResult[StateT, OutputT | None]: ...
    @overload
    def run(
        self,
        task: str | Task,
        max_steps: int | None = None,
        return_state: Literal[False] = False,
        *,
        output_type: type[OutputT],
        **kwargs: Any,
    ) -> OutputT | None: ...
    @overload
    def run(
        self,
        task: str | Task,
        max_steps: int | None = None,
        *,
        return_state: Literal[True],
        trace: bool | TraceWriter | None = None,
        trace_logdir: PathLike = "./runs",
        trace_prefix: str | None = None,
        continue_from: EngineResult[Any] | PathLike | None = None,
        checkpoint_config: CheckpointConfig | None = None,
        output_type: Any = None,
        deps: Any = None,
        images: Sequence[Image] | None = None,
        workspace: PathLike | None = None,
        env: Env | Spec | None = None,
        parser: BaseParser[Any] | Spec | None = None,
        protocol: PromptProtocol | Spec | None = None,
        search: Search | Spec | None = None,
        branch_selector: BranchSelector | Spec | None = None,
        critics: Iterable[Critic | Spec] | None = None,
        stop_criteria: Iterable[StopCriteria | Spec] | None = None,
        history_policy: HistoryPolicy | Mapping[str, Any] | None = None,
        budget: RuntimeBudget | TaskBudget | None = None,
        permissions: Permissions | Mapping[str, Any] | None = None,
        approve: Approver | None = None,
        snapshots: bool | None = None,
        trace_processors: Iterable[TraceProcessor | Spec] | None = None,
        checkpoint_store: CheckpointStore | Spec | None = None,
        agent_registry: Any = None,
        run_spec: RunSpec | None = None,
        experiment_spec: ExperimentSpec | None = None,
        hooks: Iterable[EngineHook | Spec] | None = None,
        render_hooks: Iterable[EngineHook | Spec] | None = None,
        render: bool | EngineHook | Spec | None = None,
        theme: str | None = None,
        engine_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> EngineResult[StateT]: ...
    @overload
    def run(
        self,
        task: str | Task,
        max_steps: int | None = None,
        return_state: bool = False,
        *,
        trace: bool | TraceWriter | None = None,
        trace_logdir: PathLike = "./runs",
        trace_prefix: str | None = None,
        continue_from: EngineResult[Any] | PathLike | None = None,
        checkpoint_config: CheckpointConfig | None = None,
        output_type: Any = None,
        deps: Any = None,
        images: Sequence[Image] | None = None,
        workspace: PathLike | None = None,
        env: Env | Spec | None = None,
        parser: BaseParser[Any] | Spec | None = None,
        protocol: PromptProtocol | Spec | None = None,
        search: Search | Spec | None = None,
        branch_selector: BranchSelector | Spec | None = None,
        critics: Iterable[Critic | Spec] | None = None,
        stop_criteria: Iterable[StopCriteria | Spec] | None = None,
        history_policy: HistoryPolicy | Mapping[str, Any] | None = None,
        budget: RuntimeBudget | TaskBudget | None = None,
        permissions: Permissions | Mapping[str, Any] | None = None,
        approve: Approver | None = None,
        snapshots: bool | None = None,
        trace_processors: Iterable[TraceProcessor | Spec] | None = None,
        checkpoint_store: CheckpointStore | Spec | None = None,
        agent_registry: Any = None,
        run_spec: RunSpec | None = None,
        experiment_spec: ExperimentSpec | None = None,
        hooks: Iterable[EngineHook | Spec] | None = None,
        render_hooks: Iterable[EngineHook | Spec] | None = None,
        render: bool | EngineHook | Spec | None = None,
        theme: str | None = None,
        engine_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> Any: ...
    def run(
        self,
        task: str | Task,
        max_steps: int | None = None,
        return_state: bool = False,
        *,
        trace: bool | TraceWriter | None = None,
        trace_logdir: PathLike = "./runs",
        trace_prefix: str | None = None,
        continue_from: EngineResult[Any] | PathLike | None = None,
        checkpoint_config: CheckpointConfig | None = None,
        output_type: Any = None,
        deps: Any = None,
        images: Sequence[Image] | None = None,
        workspace: PathLike | None = None,
        env: Env | Spec | None = None,
        parser: BaseParser[Any] | Spec | None = None,
        protocol: PromptProtocol | Spec | None = None,
        search: Search | Spec | None = None,
        branch_selector: BranchSelector | Spec | None = None,
        critics: Iterable[Critic | Spec] | None = None,
        stop_criteria: Iterable[StopCriteria | Spec] | None = None,
        history_policy: HistoryPolicy | Mapping[str, Any] | None = None,
        budget: RuntimeBudget | TaskBudget | None = None,
        permissions: Permissions | Mapping[str, Any] | None = None,
        approve: Approver | None = None,
        snapshots: bool | None = None,
        trace_processors: Iterable[TraceProcessor | Spec] | None = None,
        checkpoint_store: CheckpointStore | Spec | None = None,
        agent_registry: Any = None,
        run_spec: RunSpec | None = None,
        experiment_spec: ExperimentSpec | None = None,
        hooks: Iterable[EngineHook | Spec] | None = None,
        render_hooks: Iterable[EngineHook | Spec] | None = None,
        render: bool | EngineHook | Spec | None = None,
        theme: str | None = None,
        engine_kwargs: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Run ``task``, and return the answer, or with ``return_state`` the whole result.

        An argument that takes a component also takes its name or spec. None means not given.

        Args:
            task: The task, as text or as a ``Task``.
            max_steps: The most steps that the run may take.
            return_state: Return the ``EngineResult``, and not just the answer.
            trace: False writes no trace. A ``TraceWriter`` says where it goes.
            trace_logdir: The folder in which each run gets a folder of its own.
            trace_prefix: The start of that folder's name. By default it is the agent's.
            continue_from: A result or a run's folder, of which this run is the next turn.
            checkpoint_config: The thread or checkpoint to go on from.
            output_type: The type of the answer, or a JSON Schema. A wrong one goes back for repair.
            deps: A live object for each tool that has a parameter ``deps``. It is not recorded.
            images: Paths, URLs or bytes of images that are shown with the task.
            workspace: The folder that tools work in.
            env: The world that the agent acts in.
            parser: Reads the model's replies.
            protocol: How tools and decisions are put to the model.
            search: Explores the candidates of a ``branch`` decision.
            branch_selector: Chooses among those candidates when there is no search.
            critics: Judge each step, and may retry or stop it.
            stop_criteria: End the run. They replace the default, which stops at an answer.
            history_policy: Which messages are sent to the model.
            budget: Limits on steps, time, tokens and cost.
            permissions: Rules that allow, deny or ask about tool calls.
            approve: Answers for the calls that need approval.
            snapshots: Keep the workspace's files at each step, so that a fork gets them.
            trace_processors: Are sent the run's spans.
            checkpoint_store: Keeps a checkpoint after each step.
            agent_registry: The team that the agent may hand off to.
            run_spec: Facts about the run, for its manifest.
            experiment_spec: Facts about its experiment, for its manifest.
            hooks: Watch the run.
            render_hooks: Hooks that display it.
            render: Show the run in the terminal.
            theme: The colours of that display.
            engine_kwargs: Further arguments for ``Engine``.
            **kwargs: Go to ``init_state``. One that it does not use is reported. The exception is
                ``user=SimulatedUser(...)``, which answers the agent until it ends the talk.
        """
        options = {name: value for name, value in locals().items() if name in _ENGINE_OPTIONS}
        own = own_keywords(self)
        settings, state_kwargs = split_run_arguments(options | kwargs, own)
        if images is not None and "images" in own:
            state_kwargs["images"] = images
        elif images:
            task = _with_images(task, images)
        if isinstance(trace, TraceWriter):
            settings["trace_writer"] = trace
        elif trace is not False and not settings.get("trace_writer"):
            thread_id = checkpoint_config and checkpoint_config.thread_id
            run_id = thread_id or new_run_id(trace_prefix or self.name)
            settings["trace_writer"] = TraceWriter(trace_logdir, run_id)
        if max_steps is not None:
            state_kwargs["max_steps"] = max_steps
        result = self.build_engine(**settings).run(
            task, continue_from=continue_from, checkpoint_config=checkpoint_config, **state_kwargs
        )
        return result if return_state else result.state.final_result

    def _tools_in(self, workspace: str | None) -> ToolRegistry:
        return self._toolsets.rooted(self.tool_registry, workspace)

    def _own_run(self) -> Run | None:
        run = active_run()
        return run if run and run.agent is self else None


def _with_images(task: str | Task, images: Any) -> Task:
    if not isinstance(task, Task):
        return Task("task", task, images=images)
    more = dataclasses.replace(task, images=images).images
    return dataclasses.replace(task, images=[*task.images, *more])


def split_run_arguments(
    arguments: Mapping[str, Any], agents_own: Collection[str] = ()
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of ``run`` as those for the engine and those for ``init_state``."""
    rest = dict(arguments)
    engine_kwargs = dict(rest.pop("engine_kwargs", None) or {})
    for name in ENGINE_ARGUMENTS:
        if (value := rest.pop(name, None)) is not None:
            (rest if name in agents_own else engine_kwargs)[name] = value
    if isinstance(rest.get("user"), SimulatedUser):  # many an init_state has a `user` of its own
        engine_kwargs["user"] = rest.pop("user")
    for name in ("hooks", "render_hooks"):
        engine_kwargs[name] = [*(engine_kwargs.get(name) or ()), *(rest.pop(name, None) or ())]
    render, theme = rest.pop("render", None), rest.pop("theme", None) or "research"
    if render:
        terminal_view = {"use": "claude-style", "theme": theme}
        engine_kwargs["render_hooks"].append(terminal_view if render is True else render)
    return engine_kwargs, rest
