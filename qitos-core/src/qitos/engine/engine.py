"""The engine: an agent, and the settings that its runs share."""

from __future__ import annotations

import logging
import os
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from typing import Any

from qitos.checkpoint._saver import DurabilityMode
from qitos.checkpoint._store import CheckpointConfig, CheckpointStore
from qitos.core.data import to_data
from qitos.core.effects import current_scope, entered
from qitos.core.env import Env
from qitos.core.errors import ConfigError
from qitos.core.history import HistoryPolicy
from qitos.core.secrets import register_environment_secrets
from qitos.core.spec import ExperimentSpec, RunSpec
from qitos.core.state import StopReason
from qitos.core.task import Task, TaskBudget, objective_of
from qitos.engine._approval import ApprovalRequired, Approver, Permissions
from qitos.engine._journal.divergence import Diverged, DivergenceError
from qitos.engine._journal.modes import Start
from qitos.engine._keywords import check_keywords
from qitos.engine._loop.continuation import choose_start
from qitos.engine._loop.lifecycle import execute
from qitos.engine._prompt.dialect import choose_dialect
from qitos.engine._run.budget import limits_of
from qitos.engine._run.run import Run, current_run
from qitos.engine._subagents.children import run_as_child
from qitos.engine._validation import StateValidationGate
from qitos.engine.recovery import RecoveryHandler, RecoveryPolicy
from qitos.engine.search import BranchSelector, FirstCandidateSelector
from qitos.engine.states import EngineConfig, EngineResult, RuntimeBudget
from qitos.engine.stop_criteria import FinalResultCriteria, StopCriteria
from qitos.plugins import create
from qitos.plugins._factory import is_spec, split_spec
from qitos.plugins._folders import looking_in
from qitos.plugins._hookspecs import Spec
from qitos.plugins._registry import normalize_name
from qitos.tracing._files import PathLike
from qitos.tracing._items import unpack
from qitos.tracing._writer import TraceWriter

log = logging.getLogger("qitos")


class Engine:
    """Runs an agent. Several threads may run it at once, if they share no env object.

    Each argument that takes a component also takes a spec. ``config`` and ``config_dir`` say
    what the engine was built from, for the manifest.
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
    ) -> None:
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
        self._active: dict[int, Start] = {}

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
        start = choose_start(self, task, continue_from, checkpoint_config)
        return self._run(task, start, state_kwargs)

    def cancel(self) -> None:
        """End this engine's runs at their next effect, from any thread."""
        for start in list(self._active.values()):
            start.cancelled.set()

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

    def _env_for(self, task: Task) -> tuple[Env | None, str | None]:
        """A run's env and workspace. An env's own root, if it has chosen one, wins."""
        spec = _with_own_env(task, self.env)
        if spec is None and self.workspace:
            spec = "host"
        env = create("env", spec, workspace_root=self.workspace)
        root = getattr(env, "workspace_root", None)
        has_own = root is not None and os.path.realpath(root) != os.path.realpath(".")
        return env, None if has_own else self.workspace

    def _recordable_arguments(self) -> dict[str, Any]:
        """The arguments that are data. A replay takes them from the record by default."""
        single = ("protocol", "parser", "search", "env", "branch_selector")
        recordable = {name: spec for name in single if is_spec(spec := getattr(self, name))}
        for name in ("critics", "stop_criteria"):
            if (specs := getattr(self, name)) and all(map(is_spec, specs)):
                recordable[name] = specs
        plain = {"history_policy": self.history_policy, "permissions": self.permissions}
        return dict(to_data(recordable | plain | {"snapshots": self.snapshots}))

    def _run(
        self, task: str | Task, start: Start, state_kwargs: dict[str, Any]
    ) -> EngineResult[Any]:
        if not isinstance(task, str | Task):
            raise ConfigError(f"A task is a string or a Task, not {type(task).__name__}.")
        if start.thread_id and start.record:
            start.limits = limits_of(self.budget) | limits_of(getattr(task, "budget", None))
            start.limits |= limits_of(TaskBudget(state_kwargs.get("max_steps")))
            state_kwargs = {**unpack(start.record.start["state_kwargs"]), **state_kwargs}
        scope, parent = current_scope(), current_run()
        if scope is None or parent is None:
            return self._run_alone(task, start, state_kwargs)
        if scope.leaf is None:

            def run_child(child: Start) -> EngineResult[Any]:
                return self._execute(task, child, state_kwargs, parent)

            return run_as_child(parent, self.agent.name, objective_of(task), start, run_child)
        with entered(None):  # inside an ordinary tool, which is replayed whole
            start.cancelled, start.caller = parent.start.cancelled, parent
            result = self._run_alone(task, start, state_kwargs)
        scope.leaf.usage.append(result.usage)
        if result.stop_reason == StopReason.APPROVAL_REQUIRED:
            raise ApprovalRequired(result.error)
        return result

    def _run_alone(
        self, task: str | Task, start: Start, state_kwargs: dict[str, Any]
    ) -> EngineResult[Any]:
        register_environment_secrets()
        try:
            return self._execute(task, start, state_kwargs, None)
        except Diverged as halt:
            raise DivergenceError(halt.divergence) from None

    def _execute(
        self, task: str | Task, start: Start, state_kwargs: dict[str, Any], parent: Run | None
    ) -> EngineResult[Any]:
        self._active[id(start)] = start
        try:
            folder = self.config_dir or getattr(self.agent, "_config_dir", None)
            with looking_in(folder) if folder else nullcontext():  # a run builds specs anew
                return execute(Run(self, task, state_kwargs, start, parent))
        finally:
            del self._active[id(start)]
            if start.files:
                start.files.close()


def _with_own_env(task: Task, given: Any) -> Any:
    """The task's env, under the options that the run gives for that kind. Another replaces it."""
    if (own := task.env_spec) is None or not (given is None or is_spec(given)):
        return given
    name, options = split_spec("env", given or own.type)
    if normalize_name(name) == normalize_name(own.type):
        return {"use": name, **own.config, **options}
    if "inside" in options:
        return {"use": name, **options, "inside": _with_own_env(task, options["inside"])}
    log.warning('The env "%s" replaces the task\'s own env, "%s".', name, own.type)
    return given


def _name(kind: str, component: Any) -> str:
    return split_spec(kind, component)[0] if is_spec(component) else type(component).__name__


def _listed(components: Any) -> list[Any]:
    return [components] if is_spec(components) else [*components]
