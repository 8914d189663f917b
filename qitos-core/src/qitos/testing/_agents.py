"""What agents and commands must do."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import click
import pytest
from click.testing import CliRunner

from qitos.agent._module import AgentModule
from qitos.core._snapshot import is_plain
from qitos.core.data import to_data
from qitos.core.errors import ConfigError
from qitos.core.model import Messages, Model, ModelResponse
from qitos.core.state import StateSchema, attributes_of
from qitos.engine.states import EngineResult
from qitos.plugins._factory import find_component, is_spec, split_spec
from qitos.testing._base import Conformance
from qitos.testing._runs import ANSWER, TASK, assert_reruns

_MAX_STEPS = 12
# An error of ours, which is told without its type, otherwise says what the agent lacks here.
_IS_A_FAULT = re.compile(r"[A-Za-z]+(: |$)|decide\(\) must|state\.")
_NEEDS_A_SEARCH = "at least one candidate"
_ADVICE = "It needs a test that sets task, replies or run_arguments"


class _Replies(Model):
    def __init__(self, replies: Sequence[str]) -> None:
        self._replies = list(replies)

    def generate(self, messages: Messages, **options: Any) -> ModelResponse:
        return ModelResponse(self._replies.pop(0) if self._replies[1:] else self._replies[0])


class AgentConformance(Conformance):
    """The rules of ``AgentModule``, on runs of up to twelve steps with a scripted model."""

    kind = "agent"
    task: Any = TASK
    replies: Sequence[str] = (f"Final Answer: {ANSWER}",)
    """What the model says, in order. The last is said from then on."""
    run_arguments: Mapping[str, Any] = {}
    """More arguments for ``run``, such as the spec of an ``env``."""

    def test_each_run_starts_from_a_state_of_its_own(self) -> None:
        agent = self._agent()
        objective = getattr(self.task, "objective", self.task)
        first, second = agent.init_state(objective), agent.init_state(objective)
        assert isinstance(first, StateSchema), (
            f"init_state must give a StateSchema, not {first!r:.80}."
        )
        first.validate()
        for name, value in attributes_of(first).items():
            is_shared = isinstance(value, list | dict | set) and value is getattr(second, name)
            assert not is_shared, f"Two runs would share state.{name}. Make it anew in init_state."

    def test_a_run_leaves_the_agent_as_it_was(self) -> None:
        before = _data_of(agent := self._agent())
        self._run(agent)
        changed = [k for k, value in _data_of(agent).items() if value != before.get(k, ...)]
        assert not changed, (
            f"A run changed the agent's {', '.join(changed)}. Runs share the agent, so keep "
            "whatever changes in the state."
        )

    def test_a_run_of_it_can_be_rerun(self) -> None:
        assert_reruns(self._run(self._agent()), self._agent(), **self.run_arguments)

    def _agent(self) -> AgentModule[Any, Any, Any]:
        agent = self.make(llm=(model := _Replies(self.replies)))
        assert isinstance(agent, AgentModule), f"It must be an AgentModule, not {agent!r:.80}."
        assert hasattr(agent, "tool_registry"), "Its constructor must call super().__init__()."
        if agent.llm is None:
            agent.llm = model
        return agent

    def _run(self, agent: AgentModule[Any, Any, Any]) -> EngineResult[Any]:
        arguments = {"max_steps": _MAX_STEPS, **self.run_arguments}
        try:
            result: EngineResult[Any] = agent.run(self.task, return_state=True, **arguments)
        except ConfigError as refusal:
            pytest.skip(f"{_ADVICE}: {refusal}")
        error = result.error or ""
        if error and (_NEEDS_A_SEARCH in error or not _IS_A_FAULT.match(error)):
            pytest.skip(f"{_ADVICE}: {error}")
        assert not error, f"The run failed: {error}"
        return result


def _data_of(agent: Any) -> dict[str, Any]:
    attributes = {**vars(type(agent)), **vars(agent)}
    return {
        name: to_data(value)
        for name, value in attributes.items()
        if not name.startswith("__") and (is_plain(value) or _is_container(value))
    }


def _is_container(value: Any) -> bool:
    return isinstance(value, Collection) and type(value).__module__ in ("builtins", "collections")


class CommandConformance(Conformance):
    """The rules of a command. It is asked for its help, and never run."""

    kind = "command"

    def make(self, **offered: Any) -> Any:
        """The command itself, since ``qitos`` calls no factory for one."""
        spec = self.spec
        return (
            find_component(self.kind, split_spec(self.kind, spec)[0]).load()
            if is_spec(spec)
            else spec
        )

    def test_it_is_a_click_command_with_help(self) -> None:
        command = self.make()
        assert isinstance(command, click.Command), (
            f"It must be a click command, not {command!r:.80}. Put @click.command() on it."
        )
        shown = CliRunner().invoke(command, ["--help"], catch_exceptions=False)
        assert shown.exit_code == 0 and shown.output, f"--help must work: {shown.output}"
