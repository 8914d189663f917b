"""The engine: an agent, and the settings that its runs share."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any

from qitos.checkpoint._saver import DurabilityMode
from qitos.checkpoint._store import CheckpointConfig, CheckpointStore
from qitos.core.effects import current_scope, entered
from qitos.core.errors import ConfigError
from qitos.core.history import HistoryPolicy
from qitos.core.secrets import register_environment_secrets
from qitos.core.spec import ExperimentSpec, RunSpec
from qitos.core.state import StopReason
from qitos.core.task import Task, TaskBudget, objective_of
from qitos.engine._approval import ApprovalRequired, Approver, Permissions
from qitos.engine._journal.budget import limits_of
from qitos.engine._journal.divergence import Diverged, DivergenceError
from qitos.engine._journal.modes import Mode
from qitos.engine._keywords import check_keywords
from qitos.engine._loop.continuation import choose_mode
from qitos.engine._loop.lifecycle import execute
from qitos.engine._prompt.dialect import choose_dialect
from qitos.engine._run.run import Run, active_run
from qitos.engine._subagents.children import run_as_child
from qitos.engine._user import SimulatedUser
from qitos.engine._validation import StateValidationGate
from qitos.engine.recovery import RecoveryHandler, RecoveryPolicy
from qitos.engine.search import BranchSelector, FirstCandidateSelector
from qitos.engine.states import EngineConfig, EngineResult, RuntimeBudget
from qitos.engine.stop_criteria import FinalResultCriteria, StopCriteria
from qitos.plugins import create
from qitos.plugins._factory import is_spec, split_spec
from qitos.plugins._folders import looking_in
from qitos.plugins._hookspecs import Spec
from qitos.tracing._files import PathLike
from qitos.tracing._writer import TraceWriter


class Engine:
    """Runs an agent. Several threads may run it at once, if they share no env object.

    Each argument that takes a component also takes a spec. ``config`` and ``config_dir`` say
    what the engine was built from, for the manifest. ``auto_approve`` says yes to each call that
    needs approval; a ``deny`` rule still holds.
    """

    def __init__(
        self,
        agent: Any,
        budget: RuntimeBudget | TaskBudget | None = None,
        validation_gate: StateValidationGate | None = None,
        recovery_handler: RecoveryHandler | None = None,
        recovery_policy: RecoveryPolicy | None = None,
        trace_writer: TraceWriter | None = None,
        parser: Any = None,
        stop_criteria: Iterable[StopCriteria | Spec] | None = None,
        branch_selector: BranchSelector | Spec | None = None,
        search: Any = None,
        critics: Iterable[Any] | None = None,
        env: Any = None,
        history_policy: HistoryPolicy | Mapping[str, Any] | None = None,
        hooks: Iterable[Any] | None = None,
        render_hooks: Iterable[Any] | None = None,
        *,
        protocol: Any = None,
        workspace: PathLike | None = None,
        checkpoint_store: Any = None,
        checkpoint_durability: DurabilityMode | str = DurabilityMode.SYNC,
        agent_registry: Any = None,
        trace_processors: Iterable[Any] | None = None,
        permissions: Permissions | Mapping[str, Any] | None = None,
        approve: Approver | None = None,
        snapshots: bool = False,
        token_counter: str | None = None,
        run_spec: RunSpec | None = None,
        experiment_spec: ExperimentSpec | None = None,
        config: Mapping[str, Any] | None = None,
        config_dir: str | None = None,
        user: SimulatedUser | None = None,
        output_type: Any = None,
        deps: Any = None,
        auto_approve: bool = False,
    ) -> None:
        if auto_approve and approve:
            raise ConfigError("Give approve or auto_approve, not both.")
        approve = (lambda request: True) if auto_approve else approve
        self.agent = create("agent", agent)
        self.budget = budget
        self.validation_gate = validation_gate or StateValidationGate()
        self.recovery_handler = recovery_handler
        self.recovery_policy = recovery_policy or RecoveryPolicy()
        self.trace_writer = trace_writer
        self.parser, self.protocol = parser, protocol
        self.stop_criteria = (
            [FinalResultCriteria()] if stop_criteria is None else _listed(stop_criteria)
        )
        self.branch_selector = branch_selector or FirstCandidateSelector()
        self.search, self.critics, self.env = search, _listed(critics or ()), env
        if not isinstance(history_policy, HistoryPolicy):
            history_policy = HistoryPolicy(**history_policy or {})
        self.history_policy = history_policy
        self.hooks = [create("hook", hook) for hook in (*(hooks or ()), *(render_hooks or ()))]
        self.workspace = os.path.abspath(os.path.expanduser(workspace)) if workspace else None
        self.checkpoint_store: CheckpointStore | None = create("checkpoint_store", checkpoint_store)
        self.checkpoint_durability = DurabilityMode(checkpoint_durability)
        self.agent_registry = agent_registry
        self.trace_processors = [create("trace_processor", p) for p in trace_processors or ()]
        self.permissions = None if permissions is None else Permissions.of(permissions)
        self.approve, self.snapshots, self.token_counter = approve, snapshots, token_counter
        self.run_spec, self.experiment_spec = run_spec, experiment_spec
        self.config, self.config_dir = config, config_dir
        if not isinstance(user, SimulatedUser | None):
            raise ConfigError(f"An engine's user is a SimulatedUser, not a {type(user).__name__}.")
        if user and output_type is not None:
            raise ConfigError("With a user, an answer is a message to it, and has no output_type.")
        self.user, self.output_type, self.deps = user, output_type, deps
        self._active: set[Mode] = set()

    def run(
        self,
        task: str | Task,
        *,
        continue_from: EngineResult[Any] | PathLike | None = None,
        checkpoint_config: CheckpointConfig | None = None,
        **state_kwargs: Any,
    ) -> EngineResult[Any]:
        """Run ``task`` to a stop. A failure is a result; only bad settings raise.

        ``continue_from``, a result or a run directory, makes this the next turn of that
        conversation. ``checkpoint_config`` goes on from a checkpoint, or names a new thread.
        After an answer, another task on the same thread is its next turn.
        """
        check_keywords(self.agent, state_kwargs)
        mode = self._mode_for(task, continue_from, checkpoint_config)
        return self._run(self._as_shown(task), mode, state_kwargs)

    def cancel(self) -> None:
        """End this engine's runs at their next effect, from any thread."""
        for mode in list(self._active):
            mode.cancelled.set()

    def register_hook(self, hook: Any) -> None:
        self.hooks.append(create("hook", hook))

    def unregister_hook(self, hook: Any) -> None:
        self.hooks = [other for other in self.hooks if other is not hook]

    def clear_hooks(self) -> None:
        self.hooks = []

    def export_config(self) -> EngineConfig:
        budget, model = RuntimeBudget(**limits_of(self.budget)), self.agent._model
        profile = model.profile if model else None
        dialect = choose_dialect(self.protocol, self.parser, self.agent, profile) if model else None
        return EngineConfig(
            agent_name=self.agent.name,
            model_id=profile.name if profile else None,
            **{f"budget_{name}": limit for name, limit in vars(budget).items()},
            critic_names=tuple(_name("critic", critic) for critic in self.critics),
            stop_criteria_names=tuple(_name("stop_criteria", c) for c in self.stop_criteria),
            protocol_id=dialect.protocol.id if dialect else None,
            tool_count=len(self.agent.tool_registry.specs),
            has_env=bool(self.env or self.workspace),
            has_search=self.search is not None,
            has_trace_writer=self.trace_writer is not None,
            has_checkpoint_store=self.checkpoint_store is not None,
        )

    def _as_shown(self, task: str | Task) -> str | Task:
        """A new run's task holds its images, so that a replay needs none of their files."""
        model = self.agent._model
        if isinstance(task, Task) and task.resources and model and model.profile.takes_images:
            return task.showing_resources(self.workspace)
        return task

    def _mode_for(
        self,
        task: str | Task,
        continue_from: EngineResult[Any] | PathLike | None,
        thread: CheckpointConfig | None,
    ) -> Mode:
        return choose_mode(task, continue_from, thread, self.checkpoint_store, self.trace_writer)

    def _run(self, task: str | Task, mode: Mode, state_kwargs: dict[str, Any]) -> EngineResult[Any]:
        if not isinstance(task, str | Task):
            raise ConfigError(f"A task is a string or a Task, not {type(task).__name__}.")
        if mode.thread_id:
            limits = limits_of(self.budget) | limits_of(getattr(task, "budget", None))
            limits |= limits_of(TaskBudget(state_kwargs.get("max_steps")))
            state_kwargs = mode.arguments_for(limits, state_kwargs)
        scope, parent = current_scope(), active_run()
        if scope is None or parent is None:
            return self._run_alone(task, mode, state_kwargs)
        if scope.leaf is None:

            def run_child(child: Mode) -> EngineResult[Any]:
                return self._execute(task, child, state_kwargs, parent)

            return run_as_child(parent, self.agent.name, objective_of(task), mode, run_child)
        with entered(None):  # inside an ordinary tool, which is replayed whole
            mode.cancelled = parent.mode.cancelled
            result = self._run_alone(task, mode, state_kwargs, caller=parent)
        scope.leaf.usage.append(result.usage)
        if result.stop_reason == StopReason.APPROVAL_REQUIRED:
            raise ApprovalRequired(result.error)
        return result

    def _run_alone(
        self, task: str | Task, mode: Mode, state_kwargs: dict[str, Any], caller: Run | None = None
    ) -> EngineResult[Any]:
        register_environment_secrets()
        try:
            return self._execute(task, mode, state_kwargs, caller=caller)
        except Diverged as halt:
            raise DivergenceError(halt.divergence) from None

    def _execute(
        self,
        task: str | Task,
        mode: Mode,
        state_kwargs: dict[str, Any],
        parent: Run | None = None,
        caller: Run | None = None,
    ) -> EngineResult[Any]:
        self._active.add(mode)
        try:
            folder = self.config_dir or getattr(self.agent, "_config_dir", None)
            with looking_in(folder) if folder else nullcontext():  # a run builds specs anew
                return execute(Run(self, task, state_kwargs, mode, parent, caller))
        finally:
            self._active.discard(mode)
            if mode.files:
                mode.files.close()


def _name(kind: str, component: Any) -> str:
    return split_spec(kind, component)[0] if is_spec(component) else type(component).__name__


def _listed(components: Any) -> list[Any]:
    return [components] if is_spec(components) else [*components]
