"""Rerun, resume and fork. They build the recorded config, so a trace needs a config's trust."""

from __future__ import annotations

import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qitos.agent._module import AgentModule
from qitos.checkpoint._store import CheckpointStore
from qitos.config._config import Config
from qitos.config._replay_plan import Plan
from qitos.core.env import Env
from qitos.core.errors import ConfigError
from qitos.core.history import HistoryPolicy
from qitos.core.protocol import BaseParser, PromptProtocol
from qitos.core.spec import ExperimentSpec, RunSpec
from qitos.core.state import StopReason
from qitos.core.task import Task, TaskBudget
from qitos.engine._approval import ApprovalRequest, Approver, Permissions
from qitos.engine._journal.divergence import Divergence, DivergenceError
from qitos.engine._journal.edits import ReplyEdit, ResultEdit
from qitos.engine._journal.modes import Fork, Rerun, Resume
from qitos.engine.critic import Critic
from qitos.engine.hooks import EngineHook
from qitos.engine.search import BranchSelector, Search
from qitos.engine.states import EngineResult, RuntimeBudget
from qitos.engine.stop_criteria import StopCriteria
from qitos.plugins._hookspecs import Spec
from qitos.tracing._file_store import FileStore
from qitos.tracing._files import FILE_STORE, PathLike, child_folder
from qitos.tracing._trace import Trace
from qitos.tracing._writer import TraceWriter, new_run_id
from qitos.tracing.processor import TraceProcessor


@dataclass(frozen=True)
class RerunReport:
    """Whether a rerun matched its record, and if not, where. ``result`` is then None."""

    matched: bool
    result: EngineResult[Any] | None
    divergence: Divergence | None


def rerun(
    run_dir: PathLike,
    agent: AgentModule[Any, Any, Any] | Spec | None = None,
    *,
    config: Config | PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    task: str | Task | None = None,
    max_steps: int | None = None,
    max_runtime_seconds: float | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    output_type: Any = None,
    deps: Any = None,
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
    **run_kwargs: Any,
) -> RerunReport:
    """Run today's code against a record, with no model, tool or env call, and write nothing.

    Without ``agent``, the recorded config builds it. ``config`` stands in for that config, and
    ``overrides`` change it by dotted paths. The other arguments are those of ``AgentModule.run``,
    and default to the recorded ones. Components that were passed as objects must be passed again.
    """
    given = _keywords(locals())
    mode = Rerun(Trace(run_dir))
    plan = Plan(mode, mode.trace, agent, given)
    try:
        return RerunReport(True, plan.execute(), None)
    except DivergenceError as error:
        return RerunReport(False, None, plan.with_hint(error.divergence))


def resume(
    run_dir: PathLike,
    agent: AgentModule[Any, Any, Any] | Spec | None = None,
    *,
    config: Config | PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    task: str | Task | None = None,
    max_steps: int | None = None,
    max_runtime_seconds: float | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    output_type: Any = None,
    deps: Any = None,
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
    approve: Approver | bool | None = None,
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
    **run_kwargs: Any,
) -> EngineResult[Any]:
    """Go on with a stopped run, in the same trace, repeating no finished call.

    It takes the arguments of ``rerun``. The four ``max_`` limits change its budget, and
    ``approve=True`` or ``False`` answers the approval that it is waiting for.
    """
    given = _keywords(locals())
    mode = Resume.of(run_dir)
    assert mode.files is not None
    try:
        if isinstance(approve, bool):
            given["approve"] = answer_pending(mode.trace, approve)
        plan = Plan(mode, mode.trace, agent, given)
        if plan.has_recorded_env:
            mode.workspace = plan.engine.workspace  # and not the root that the spec names
        return plan.execute()
    finally:
        mode.files.close()


def fork(
    run_dir: PathLike,
    agent: AgentModule[Any, Any, Any] | Spec | None = None,
    *,
    step: int,
    reply: str | Mapping[str, Any] | None = None,
    tool_result: Any = None,
    call: int = 0,
    rebuild: bool | None = None,
    trace: TraceWriter | bool | None = None,
    trace_logdir: PathLike | None = None,
    trace_prefix: str | None = None,
    config: Config | PathLike | None = None,
    overrides: Mapping[str, Any] | None = None,
    task: str | Task | None = None,
    max_steps: int | None = None,
    max_runtime_seconds: float | None = None,
    max_tokens: int | None = None,
    max_cost: float | None = None,
    output_type: Any = None,
    deps: Any = None,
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
    **run_kwargs: Any,
) -> EngineResult[Any]:
    """Start a new run that keeps the steps before ``step``, and goes on under new settings.

    It takes the arguments of ``rerun``. Its trace goes beside its parent's, unless ``trace`` or
    ``trace_logdir`` says where.

    Args:
        reply: What the model says at ``step``, in place of what it said: text, or a mapping
            with ``text`` and ``tool_calls``.
        tool_result: What the agent is told that a call of ``step`` gave. The step is kept.
        call: Which of the step's calls that is, from 0.
        rebuild: Whether the env is brought to ``step`` by repeating the run's calls in it. By
            default it is if the env is ``isolated``. With True you vouch for that, and that
            ``workspace`` is a new copy of the run's first files, which the fork may change.
    """
    given = _keywords(locals())
    parent = Trace(run_dir)
    mode = Fork(parent, step, rebuild)
    if reply is not None and tool_result is not None:
        raise ConfigError("A fork replaces either the reply or a tool's result, not both.")
    if reply is not None:
        mode.take(ReplyEdit(parent, step, reply))
    elif tool_result is not None:
        mode.take(ResultEdit(parent, step, call, tool_result))
    plan = Plan(mode, parent, agent, given)
    if not isinstance(trace, TraceWriter):
        run_id = new_run_id(trace_prefix or f"{plan.engine.agent.name}_fork")
        trace = TraceWriter(trace_logdir or parent.run_dir.parent, run_id)
    files = mode.files = trace.create()
    try:
        _copy_children(parent, step, files.run_dir)
        _rewind_files(mode, files.run_dir, workspace, plan.engine.workspace)
        return plan.execute()
    finally:
        files.close()
        if files.is_empty:
            FileStore(files.run_dir / FILE_STORE)._discard_secrets()
            shutil.rmtree(files.run_dir)


def _keywords(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The settings among a call's own ``arguments``."""
    others = ("run_dir", "agent", "step", "reply", "tool_result", "call", "rebuild", "run_kwargs")
    return {k: v for k, v in arguments.items() if k not in others} | dict(arguments["run_kwargs"])


def answer_pending(trace: Trace, answer: bool, afterwards: Approver | None = None) -> Approver:
    """An approver that gives ``answer`` for the call that the run stopped at, and for no other."""
    if not trace.end or trace.end["stop_reason"] != StopReason.APPROVAL_REQUIRED:
        raise ConfigError(f"{trace.run_dir} is not waiting for an approval.")
    answers, pending = [answer], trace.end["error"]

    def approve(request: ApprovalRequest) -> bool | None:
        if answers and request.describe() == pending:
            return answers.pop()
        return afterwards(request) if afterwards else None

    return approve


def _copy_children(parent: Trace, step: int, run_dir: Path) -> None:
    """The children that the kept steps refer to."""
    for event in parent.events_before(step):
        if event["type"] == "intent" and event["kind"] == "agent":
            folder = child_folder(event["path"])
            shutil.copytree(
                parent.run_dir / folder, run_dir / folder, symlinks=True, dirs_exist_ok=True
            )


def _rewind_files(mode: Fork, run_dir: Path, wanted: Any, inherited: str | None) -> None:
    """Give a fork its parent's snapshots and, if it can, a workspace with the files of its step."""
    assert mode.snapshot is not None
    saved = (event["files"] for event in mode.trace.events if "files" in event)
    version = mode.snapshot.get("files") or next(saved, None)
    target = Path(wanted or run_dir / "workspace").expanduser().absolute()
    is_taken = target.exists() and (not target.is_dir() or any(target.iterdir()))
    is_parents = not (version or wanted) or str(target.resolve()) == mode.trace.workspace
    if mode.rebuild and inherited and is_parents:
        raise ConfigError("rebuild=True needs a workspace= with a copy of the run's first files.")
    if version and is_taken and not mode.rebuild:
        raise ConfigError(f"{target} is not empty. A fork's files go to a new or empty folder.")
    store = FileStore(run_dir / FILE_STORE, warn=mode.warnings.append)
    is_in_trace = bool(version) and target.resolve().is_relative_to(run_dir.resolve())
    store._copy_from(FileStore(mode.trace.run_dir / FILE_STORE), with_secrets=not is_in_trace)
    if version:
        store.restore(version, target)
        mode.workspace = str(target)
    elif inherited and not mode.rebuild:
        mode.warnings.append(
            "Files are not rewound: the run kept no snapshots. "
            f"The fork works in {inherited} as it is."
        )
