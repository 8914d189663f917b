"""Real runs for the suites. They use core alone, so they work wherever a plugin is installed."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from qitos.agent.module import AgentModule
from qitos.config.replay import rerun
from qitos.core.action import Action
from qitos.core.decision import Decision
from qitos.core.errors import ToolError
from qitos.core.model import Messages
from qitos.core.protocol import BaseParser, PromptProtocol
from qitos.core.scripted import ScriptedModel
from qitos.core.state import StateSchema
from qitos.core.tool import tool
from qitos.engine.states import EngineResult

Call = tuple[str, Mapping[str, Any]]

TASK = "Add 1 and 2."
ANSWER = "The sum is 3."
CALLS: Sequence[Call] = (("add", {"a": 1, "b": 2}), ("fail", {}), ("add", {"a": 2, "b": 1}))


@tool(read_only=True)
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@tool(read_only=True)
def fail() -> None:
    """Fail."""
    raise ToolError("This tool always fails.")


def side_model(messages: Messages) -> str:
    """The run's ``llm``, for a component that asks one to judge or summarise."""
    return "The work so far is sound.\nScore: 0.9"


class _Prose(BaseParser[Action]):
    def parse(self, raw_output: str, context: Mapping[str, Any] | None = None) -> Decision[Action]:
        return Decision.final(raw_output)


class _NativeCalls(PromptProtocol):
    id = "conformance"
    native = True

    def parser(self) -> BaseParser[Any]:
        return _Prose()

    def write(self, decision: Decision[Any]) -> str:
        return str(decision.final_answer)


class ProbeAgent(AgentModule[StateSchema, Any, Action]):
    """Makes ``calls``, one a step, and then answers until it is allowed to stop."""

    def __init__(self, calls: Sequence[Call] = CALLS, **parts: Any) -> None:
        replies = [{"tool_calls": [{"name": name, "args": args}]} for name, args in calls]
        self.max_steps = len(calls) + 3
        defaults = {"llm": ScriptedModel([*replies, *[ANSWER] * 3]), "toolset": [add, fail]}
        super().__init__(model_protocol=_NativeCalls(), **(defaults | parts))

    def init_state(self, task: str, **kwargs: Any) -> StateSchema:
        return StateSchema(task=task, max_steps=self.max_steps)

    def reduce(
        self, state: StateSchema, observation: Any, decision: Decision[Action]
    ) -> StateSchema:
        return state


def run_cleanly(agent: ProbeAgent, **arguments: Any) -> EngineResult[StateSchema]:
    result = agent.run(TASK, return_state=True, **arguments)
    assert not result.error, f"The run failed: {result.error}"
    return result


def assert_reruns(result: EngineResult[Any], agent: ProbeAgent, **arguments: Any) -> None:
    report = rerun(str(result.run_dir), agent, **arguments)
    assert report.matched, (
        "A rerun went another way. Read clocks, random numbers and files through qitos.effect.\n"
        f"{report.divergence}"
    )
