"""Named agents, and the tools with which one agent calls on the others."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from qitos.agent._module import AgentModule
from qitos.core.effects import parallel
from qitos.core.errors import ConfigError, ToolError, describe_error, did_you_mean
from qitos.core.history import check_counts
from qitos.core.observation import error_result, is_error
from qitos.core.task import Task
from qitos.core.tool import BaseTool, FunctionTool
from qitos.engine._run.run import active_run
from qitos.engine._subagents.children import (
    MAX_DEPTH,
    child_report,
    lineage,
    run_agent,
)
from qitos.engine._subagents.context_transfer import ContextStrategy as ContextStrategy
from qitos.engine._subagents.context_transfer import TransferredContext, transfer_context
from qitos.engine._subagents.handoff import HandoffTool
from qitos.engine.states import EngineResult
from qitos.plugins import create

MAX_FANOUT_TASKS = 64

_NAME = re.compile(r"\w[\w .-]{0,49}")
_TOOL_NAME = re.compile(r"[\w-]{1,64}")


@dataclass
class AgentSpec:
    """A member of a team. ``description`` tells other agents what it is good for.

    ``agent`` may be a spec. ``engine_kwargs`` go to its runs' engine, as ``critics`` would.
    ``tool_name`` replaces ``delegate_to_<name>`` as the name of the tool that delegates to it.
    """

    name: str
    description: str
    agent: Any
    context_strategy: ContextStrategy = ContextStrategy.SUMMARY
    max_steps_override: int | None = None
    engine_kwargs: Mapping[str, Any] = field(default_factory=dict)
    tool_name: str | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and _NAME.fullmatch(self.name)):
            raise ConfigError(
                f"An agent's name is up to 50 letters, digits, _ and -, not {self.name!r}."
            )
        if self.tool_name is not None and not _TOOL_NAME.fullmatch(self.tool_name):
            raise ConfigError(
                f"A tool_name is up to 64 letters, digits, _ and -, not {self.tool_name!r}."
            )
        if (strategy := str(self.context_strategy).lower()) not in tuple(ContextStrategy):
            raise ConfigError(f'A context strategy is full, summary or isolated, not "{strategy}".')
        self.context_strategy = ContextStrategy(strategy)
        check_counts(1, max_steps_override=self.max_steps_override)
        self.agent = create("agent", self.agent)
        if not isinstance(self.agent, AgentModule):
            raise ConfigError(f'"{self.name}" is a {type(self.agent).__name__}, not an agent.')


@dataclass
class Subtask:
    agent: str
    task: str


class AgentRegistry:
    """A team. Give an agent its tools, or pass it as ``agent_registry`` for ``Decision.handoff``.

    Args:
        members: Each is registered.
        max_depth: How far down delegation may go. At 1, a member cannot delegate in turn.
        max_handoffs: How often one task may change hands.
    """

    def __init__(
        self, members: Iterable[AgentSpec] = (), max_depth: int = 3, max_handoffs: int = 8
    ) -> None:
        check_counts(1, max_depth=max_depth, max_handoffs=max_handoffs)
        if max(max_depth, max_handoffs) > MAX_DEPTH:
            raise ConfigError(f"max_depth and max_handoffs may be {MAX_DEPTH} at most.")
        self.max_depth, self.max_handoffs = max_depth, max_handoffs
        self._members: dict[str, AgentSpec] = {}
        for member in members:
            self.register(member)

    def register(self, spec: AgentSpec) -> Self:
        if spec.name in self._members:
            raise ConfigError(f'Two agents are named "{spec.name}". Rename one.')
        self._members[spec.name] = spec
        return self

    def resolve(self, name: str) -> AgentSpec:
        if name not in self._members:
            hint = did_you_mean(str(name), self._members)
            known = ", ".join(self._members) or "none"
            raise ConfigError(f'there is no agent named "{name!s:.100}".{hint} Agents: {known}.')
        return self._members[name]

    def __iter__(self) -> Iterator[AgentSpec]:
        return iter(self._members.values())

    def __contains__(self, name: object) -> bool:
        return name in self._members

    def get_delegate_tools(self, names: Iterable[str] | None = None) -> list[BaseTool]:
        """``delegate_to_<name>(task)`` for each member, or for those named."""
        return [self._delegate_tool(member) for member in self._chosen(names)]

    def get_handoff_tools(self, names: Iterable[str] | None = None) -> list[BaseTool]:
        """``transfer_to_<name>(message)`` for each member, or for those named."""
        return [
            HandoffTool(
                self,
                member.name,
                _tool_name("transfer_to", member),
                f"Hand the whole task over to {member.name}. {member.description}".strip(),
            )
            for member in self._chosen(names)
        ]

    def get_fanout_tool(self, max_workers: int = 4) -> BaseTool:
        """``fanout(tasks)``, which runs up to ``max_workers`` members at once."""
        check_counts(1, max_workers=max_workers)

        def fanout(tasks: list[Subtask]) -> dict[str, Any]:
            """Run the tasks.

            Args:
                tasks: Each names an agent, and says all that it needs to know.
            """
            if not 1 <= len(tasks) <= MAX_FANOUT_TASKS:
                raise ToolError(f"Give from 1 to {MAX_FANOUT_TASKS} tasks, not {len(tasks)}.")
            reports = parallel(lambda job: self.delegate(job.agent, job.task), tasks, max_workers)
            failed = sum(map(is_error, reports))
            facts = {"succeeded": len(reports) - failed, "failed": failed, "results": reports}
            if failed == len(reports):
                return error_result("Every task failed.", **facts)
            return {"status": "partial" if failed else "success", **facts}

        roster = "; ".join(f"{member.name} ({member.description})" for member in self)
        description = f"Give independent tasks to agents that work at once. Agents: {roster}."
        return FunctionTool(fanout, description=description, composite=True)

    def delegate(self, name: str, task: str) -> dict[str, Any]:
        """Run a member on ``task``, as a child of the run in progress. A failure is a result."""
        try:
            briefing = self._admit(self.resolve(name), task)
            result = self.run_member(name, briefing.added_to(task), messages=briefing.messages)
        except Exception as error:  # it could not start, which must not cost its siblings' results
            return error_result(describe_error(error), agent=name)
        return child_report(name, result)

    def run_member(self, name: str, task: str | Task, **options: Any) -> EngineResult[Any]:
        """Run a member on just ``task``. ``options`` are those of ``children.run_agent``."""
        member = self.resolve(name)
        settings = {"agent_registry": self, **member.engine_kwargs, **options}
        max_steps = member.max_steps_override
        return run_agent(member.agent, task, name=name, max_steps=max_steps, **settings)

    def _admit(self, member: AgentSpec, task: str) -> TransferredContext:
        if not task.strip():
            raise ToolError(f"The task is empty. Say what {member.name} should do.")
        run = active_run()
        if run is None:
            return TransferredContext()
        # A run waits in its act phase for each child that it has delegated to.
        if sum(above.position.phase == "act" for above in lineage(run.parent)) >= self.max_depth:
            raise ToolError(f"Delegation may go {self.max_depth} deep. Do this task yourself.")
        if spent := run.spent_budget():
            raise ToolError(f"{member.name} was not started ({spent}).")
        return transfer_context(run, member.context_strategy, member.agent, task)

    def _chosen(self, names: Iterable[str] | None) -> list[AgentSpec]:
        return list(self if names is None else map(self.resolve, names))

    def _delegate_tool(self, member: AgentSpec) -> BaseTool:
        def delegate(task: str) -> dict[str, Any]:
            """Run the member.

            Args:
                task: What to do, with all that is needed for it.
            """
            return self.delegate(member.name, task)

        description = f"Give {member.name} a task, and get its answer. {member.description}"
        name = member.tool_name or _tool_name("delegate_to", member)
        return FunctionTool(delegate, name, description.strip(), composite=True)


def _tool_name(verb: str, member: AgentSpec) -> str:
    return f"{verb}_{re.sub(r'[ .-]', '_', member.name)}"
