"""The base class of every agent."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, Generic, Literal, TypeVar, overload

from qitos.agent._toolsets import Toolsets
from qitos.checkpoint._store import CheckpointConfig
from qitos.core.decision import Decision
from qitos.core.model import Model, is_in_use
from qitos.core.state import StateSchema
from qitos.core.task import Task
from qitos.core.tool_registry import ToolRegistry
from qitos.engine._keywords import ENGINE_ARGUMENTS
from qitos.engine._prompt.dialect import choose_dialect
from qitos.engine._run.run import Run, current_run
from qitos.engine.engine import Engine
from qitos.engine.states import EngineResult
from qitos.plugins import create
from qitos.plugins._factory import is_spec
from qitos.tracing._files import PathLike
from qitos.tracing._writer import TraceWriter, new_run_id

StateT = TypeVar("StateT", bound=StateSchema)
ObservationT = TypeVar("ObservationT")
ActionT = TypeVar("ActionT")


class AgentModule(ABC, Generic[StateT, ObservationT, ActionT]):
    """Write ``init_state`` and ``reduce``; the engine does the rest.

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
        """``base`` with the tools and the protocol's output contract."""
        if run := self._own_run():
            return run.conversation.dialect.compose(base, run.world.specs)
        dialect = choose_dialect(None, None, self, self._model.profile if self._model else None)
        return dialect.compose(base, self.tool_registry.specs)

    @property
    def llm(self) -> Any:
        """The model. In a run, a plain callable is behind the gate."""
        if run := self._own_run():
            return run.model
        return self._model if current_run() or is_in_use(self._model) else self._llm

    @llm.setter
    def llm(self, llm: Any) -> None:
        self._model: Model | None = create("model", llm)
        self._llm = self._model if is_spec(llm) else llm

    @property
    def memory(self) -> Any:
        run = self._own_run()
        return run.recall.memory if run else self._memory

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
        **kwargs: Any,
    ) -> EngineResult[StateT]: ...
    @overload
    def run(
        self,
        task: str | Task,
        max_steps: int | None = None,
        return_state: bool = False,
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
        **kwargs: Any,
    ) -> Any:
        """Run ``task``, and return the answer, or with ``return_state`` the whole result.

        Also takes ``workspace``, ``env``, ``parser``, ``protocol``, ``search``, ``critics``,
        ``stop_criteria``, ``history_policy``, ``budget``, ``permissions``, ``approve``,
        ``snapshots``, ``trace_processors``, ``checkpoint_store``, ``agent_registry``,
        ``run_spec``, ``experiment_spec``, ``hooks``, ``render_hooks``, ``render``, ``theme`` and
        ``engine_kwargs``. Any other keyword goes to ``init_state``, and is reported if unused.
        """
        engine_kwargs, state_kwargs = split_run_arguments(kwargs)
        if isinstance(trace, TraceWriter):
            engine_kwargs["trace_writer"] = trace
        elif trace is not False and not engine_kwargs.get("trace_writer"):
            thread_id = checkpoint_config and checkpoint_config.thread_id
            run_id = thread_id or new_run_id(trace_prefix or self.name)
            engine_kwargs["trace_writer"] = TraceWriter(trace_logdir, run_id)
        if max_steps is not None:
            state_kwargs["max_steps"] = max_steps
        result = self.build_engine(**engine_kwargs).run(
            task, continue_from=continue_from, checkpoint_config=checkpoint_config, **state_kwargs
        )
        return result if return_state else result.state.final_result

    def _tools_in(self, workspace: str | None) -> ToolRegistry:
        return self._toolsets.rooted(self.tool_registry, workspace)

    def _own_run(self) -> Run | None:
        run = current_run()
        return run if run and run.agent is self else None


def split_run_arguments(arguments: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The keywords of ``run`` as those for the engine and those for ``init_state``."""
    rest = dict(arguments)
    engine_kwargs = dict(rest.pop("engine_kwargs", None) or {})
    for name in ENGINE_ARGUMENTS:
        if (value := rest.pop(name, None)) is not None:
            engine_kwargs[name] = value
    for name in ("hooks", "render_hooks"):
        engine_kwargs[name] = [*(engine_kwargs.get(name) or ()), *(rest.pop(name, None) or ())]
    render, theme = rest.pop("render", None), rest.pop("theme", "research")
    if render:
        terminal_view = {"use": "claude-style", "theme": theme}
        engine_kwargs["render_hooks"].append(terminal_view if render is True else render)
    return engine_kwargs, rest
