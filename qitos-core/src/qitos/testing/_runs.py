"""Real runs for the suites. They use core alone, so they work wherever a plugin is installed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from qitos.agent._module import AgentModule
from qitos.config._replay import rerun
from qitos.core.action import Action
from qitos.core.decision import Decision
from qitos.core.effects import stream_text
from qitos.core.errors import ModelError, ToolError
from qitos.core.model import Messages, Model, ModelResponse
from qitos.core.protocol import BaseParser, PromptProtocol
from qitos.core.state import StateSchema
from qitos.core.tool import tool
from qitos.engine._parts import current_run
from qitos.engine._prompt.dialect import as_tool_call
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


def broken_model(messages: Messages) -> str:
    raise ModelError("This model always fails.")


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


class _Caller(Model):
    """A request without tools is a component's own, and does not use a call up."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self._calls = [as_tool_call(Action(name, dict(args))) for name, args in calls]

    def generate(self, messages: Messages, **options: Any) -> ModelResponse:
        run = current_run()
        if run is None or "tools" not in options:
            return ModelResponse(side_model(messages))
        call = self._calls[run.step_id : run.step_id + 1]
        if call:
            return ModelResponse(tool_calls=call)
        stream_text(ANSWER)
        return ModelResponse(ANSWER)


class ProbeAgent(AgentModule[StateSchema, Any, Action]):
    """Makes ``calls``, one a step, and then answers until it is allowed to stop."""

    def __init__(
        self,
        calls: Sequence[Call] = CALLS,
        make_state: Callable[[], StateSchema] = lambda: StateSchema(task=TASK),
        **parts: Any,
    ) -> None:
        self.max_steps, self._make_state = len(calls) + 3, make_state
        usual = {"llm": _Caller(calls), "toolset": [add, fail], "model_protocol": _NativeCalls()}
        super().__init__(**{**usual, **parts})

    def init_state(self, task: str, **kwargs: Any) -> StateSchema:
        state = self._make_state()
        state.max_steps = self.max_steps
        return state

    def reduce(
        self, state: StateSchema, observation: Any, decision: Decision[Action]
    ) -> StateSchema:
        return state


def run_cleanly(agent: ProbeAgent, **arguments: Any) -> EngineResult[StateSchema]:
    result: EngineResult[StateSchema] = agent.run(TASK, return_state=True, **arguments)
    assert not result.error, f"The run failed: {result.error}"
    return result


def assert_reruns(
    result: EngineResult[Any],
    agent: AgentModule[Any, Any, Any],
    rule: str = "A rerun went another way. Read clocks, random numbers and files through "
    "qitos.effect.",
    **arguments: Any,
) -> None:
    report = rerun(str(result.run_dir), agent, **arguments)
    assert report.matched, f"{rule}\n{report.divergence}"
