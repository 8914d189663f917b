"""What every critic must do."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from typing import Any

from qitos.core.action import Action
from qitos.core.decision import Decision
from qitos.core.observation import error_result
from qitos.engine.critic import CriticResult
from qitos.testing._base import assert_is_data
from qitos.testing._runs import ANSWER
from qitos.testing._stateful import STEPS, SteeringConformance, unless_refused

_ADD = Action("add", {"a": 1, "b": 2})
_STEPS: list[tuple[Decision[Any], list[Any]]] = [
    (Decision.act([_ADD], "I will add."), [3]),
    (Decision.act([_ADD] * 4), [None, "text", [1], {"status": "success"}]),
    *[(Decision.act([Action("fail")]), [error_result("This tool always fails.")])] * 4,
    (Decision.wait(meta={"parser_error": "Your reply could not be read."}), []),
    (Decision.wait(), []),
    *((Decision.final(answer), []) for answer in ("", {"sum": 3}, 0, ANSWER)),
]


class CriticConformance(SteeringConformance):
    """The rules of ``Critic``, on calls that work and fail, waits, and answers of several types."""

    kind = "critic"

    def take_step(self, component: Any, step: int) -> CriticResult:
        decision, results = copy.deepcopy(_STEPS[step])
        state = self._state_at(step)
        state.final_result = decision.final_answer
        with unless_refused():
            verdict = component.evaluate(state, decision, results)
        assert (decision, results) == _STEPS[step], "It changed the decision or the results."
        assert isinstance(verdict, CriticResult | Mapping | None), (
            f"evaluate must give a CriticResult or a dict, not {verdict!r:.80}."
        )
        return CriticResult.of(verdict)

    def test_it_judges_every_sort_of_step(self) -> None:
        critic = self._own_copy()
        for step in range(STEPS):
            verdict = self.take_step(critic, step)
            assert isinstance(verdict.score, int | float | None), "A score is a number or None."
            assert isinstance(verdict.reason, str), "A reason is text."
            assert_is_data([verdict.state_patch, verdict.details], "A verdict")

    def _run_arguments(self) -> dict[str, Any]:
        return {"critics": [self.make()]}
