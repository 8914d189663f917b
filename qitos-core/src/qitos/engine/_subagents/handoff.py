"""Passing the task to another agent: a child run, whose answer becomes this run's."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from typing import Any

from qitos.core.effects import Effect
from qitos.core.errors import ConfigError, QitosRuntimeError
from qitos.core.state import StopReason
from qitos.core.task import Task, TaskBudget
from qitos.core.tool import FunctionTool
from qitos.engine._run.run import Run
from qitos.engine._subagents.children import child_report
from qitos.engine._subagents.context_transfer import is_handoff_request, transfer_context
from qitos.engine.states import EngineResult, HandoffTrace, StepRecord

_ENDS_THE_TASK = (StopReason.ENV_TERMINAL, StopReason.AGENT_CONDITION)


class HandoffTool(FunctionTool):
    """The call only asks. The handoff follows once the step's other calls are done."""

    def __init__(self, team: Any, target: str, name: str, description: str) -> None:
        super().__init__(self._ask, name, description, idempotent=True)
        self.team, self.target = team, target

    def _ask(self, message: str = "") -> dict[str, Any]:
        """Ask for the handoff.

        Args:
            message: What the other agent should know.
        """
        return {"status": "success", "handoff_target": self.target, "message": message}


@dataclass(frozen=True)
class _Request:
    team: Any  # an AgentRegistry
    target: str
    message: str | None


def wants_handoff(run: Run, record: StepRecord) -> bool:
    return _request_in(run, record) is not None


def hand_off(run: Run, record: StepRecord) -> None:
    """If the other agent fails, this one is told so and goes on."""
    request = _request_in(run, record)
    assert request is not None
    member = _member_for(run, request)
    if run.spent_budget():
        return
    task = _task_for(run, request)
    briefing = transfer_context(run, member.context_strategy, member.agent, task.objective)
    trace = HandoffTrace(
        run.step_id,
        _name_of(run, request.team),
        member.name,
        member.context_strategy.value,
        briefing.message_count,
    )
    run.position.handoff_traces.append(trace)
    run.emit("handoff", {key: value for key, value in vars(trace).items() if key != "step_id"})
    task.objective = briefing.added_to(task.objective)
    given = task if run.setup.checks_task else task.objective
    options: dict[str, Any] = {"messages": briefing.messages, "watched": True}
    options |= {"output_type": run.setup.settings.output_type} if run.setup.output else {}
    result = request.team.run_member(member.name, given, **options)
    run.position.handoff_traces += result.handoff_traces
    _take_outcome(run, record, member.name, result)


def _request_in(run: Run, record: StepRecord) -> _Request | None:
    """A handoff decision, or else the step's first call of a handoff tool."""
    decision = record.decision
    if decision is not None and decision.mode == "handoff":
        message = decision.meta.get("handoff_message") or decision.rationale
        return _Request(run.setup.settings.agent_registry, decision.meta["handoff_target"], message)
    for action, result in zip(record.actions, record.action_results, strict=False):
        if is_handoff_request(result):
            tool = run.environment.tools.get(action.name)
            if isinstance(tool, HandoffTool):
                return _Request(tool.team, tool.target, result["message"])
    return None


def _member_for(run: Run, request: _Request) -> Any:
    team = request.team
    if team is None:
        raise ConfigError(f'A handoff to "{request.target}" needs an agent_registry that has it.')
    try:
        member = team.resolve(request.target)
    except ConfigError as error:  # the name may have come from a model, so it fails only this run
        raise QitosRuntimeError(f"The handoff failed: {error}") from None
    # An effect, because a run restored from a checkpoint does not know its earlier handoffs.
    made = run.perform(Effect("effect", "handoffs", lambda: _count(run), repeatable=True))
    if made >= team.max_handoffs:
        raise QitosRuntimeError(
            f'No handoff to "{member.name}": the task has had its limit of {team.max_handoffs} '
            "handoffs (max_handoffs)."
        )
    return member


def _count(run: Run) -> int:
    """The handoffs of this task: this run's, and those of the runs that handed it down."""
    above = _count(run.parent) if run.parent and run.parent.position.phase == "handoff" else 0
    return above + len(run.position.handoff_traces)


def _name_of(run: Run, team: Any) -> str:
    return str(next((member.name for member in team if member.agent is run.agent), run.agent.name))


def _task_for(run: Run, request: _Request) -> Task:
    """The task as it was first given, in the env that is already set up."""
    first = run
    while first.parent and first.parent.position.phase == "handoff":
        first = first.parent
    note = f"\n\nNote from {_name_of(run, request.team)}: {request.message}"
    objective = first.task.objective + (note if request.message else "")
    return dataclasses.replace(
        first.task, objective=objective, resources=[], env_spec=None, budget=TaskBudget()
    )


def _take_outcome(run: Run, record: StepRecord, name: str, result: EngineResult[Any]) -> None:
    report = child_report(name, result)
    record.action_results.append(report)
    run.position.may_have_changed_files = True
    run.environment.observe()
    if result.task_result.success or result.stop_reason in _ENDS_THE_TASK:
        run.position.state.set_stop(str(result.stop_reason), result.final_result)
    else:
        run.position.carried.notes.append(f"{report['error']} The task is yours again.")
