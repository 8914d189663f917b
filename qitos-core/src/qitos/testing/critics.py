"""What every critic must do."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import pytest

from qitos.core.action import Action
from qitos.core.decision import Decision
from qitos.core.errors import ConfigError
from qitos.core.observation import error_result
from qitos.core.state import StateSchema
from qitos.engine.critic import CriticResult
from qitos.engine.progress import own_copy
from qitos.testing._runs import ANSWER, TASK, ProbeAgent, assert_reruns, run_cleanly
from qitos.testing.base import assert_is_data
from qitos.testing.stateful import STEPS, StatefulConformance

_ADD = Action("add", {"a": 1, "b": 2})
_STEPS: list[tuple[Decision[Any], list[Any]]] = [
    (Decision.act([_ADD], "I will add."), [3]),
    (Decision.act([_ADD] * 4), [None, "text", [1], {"status": "success"}]),
    *[(Decision.act([Action("fail")]), [error_result("This tool always fails.")])] * 4,
    (Decision.wait(meta={"parser_error": "Your reply could not be read."}), []),
    (Decision.wait(), []),
    *((Decision.final(answer), []) for answer in ("", {"sum": 3}, 0, ANSWER)),
]


class CriticConformance(StatefulConformance):
    """Shows the critic calls that work and fail, waits, and answers of several types."""

    kind = "critic"

    def make_state(self) -> StateSchema:
        """Override this for a critic that works only with one agent's state."""
        return StateSchema(task=TASK, max_steps=STEPS + 1)

    def take_step(self, component: Any, step: int) -> CriticResult:
        decision, results = copy.deepcopy(_STEPS[step])
        state = self.make_state()
        state.current_step, state.final_result = step, decision.final_answer
        with _unless_refused():
            verdict = component.evaluate(state, decision, results)
        assert (decision, results) == _STEPS[step], "It changed the decision or the results."
        return CriticResult.of(verdict)

    def test_it_judges_every_sort_of_step(self) -> None:
        critic = own_copy(self.make())
        for step in range(STEPS):
            verdict = self.take_step(critic, step)
            assert isinstance(verdict.score, int | float | None), "A score is a number or None."
            assert isinstance(verdict.reason, str), "A reason is text."
            assert_is_data([verdict.state_patch, verdict.details], "A verdict")

    def test_a_run_with_it_can_be_rerun(self) -> None:
        critic = self.make()
        with _unless_refused():
            result = run_cleanly(self._agent(), critics=[critic])
        assert_reruns(result, self._agent(), critics=[self.make()])

    def _agent(self) -> ProbeAgent:
        make_state = self.make_state

        class WithState(ProbeAgent):
            def init_state(self, task: str, **kwargs: Any) -> StateSchema:
                state = make_state()
                state.max_steps = self.max_steps
                return state

        return WithState()


@contextmanager
def _unless_refused() -> Iterator[None]:
    """A critic may say that it needs another agent. A wrong verdict is a ConfigError too."""
    try:
        yield
    except ConfigError as error:
        if str(error).startswith("A critic's action"):
            raise
        pytest.skip(f"It refuses the suite's agent, so a test must override make_state: {error}")
