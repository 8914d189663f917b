"""What searches, branch selectors and stop criteria must do."""

from __future__ import annotations

import copy
from numbers import Real
from typing import Any

from qitos.core.action import Action
from qitos.core.decision import Decision
from qitos.core.state import StateSchema, StopReason
from qitos.testing._runs import ANSWER, ProbeAgent
from qitos.testing._stateful import STEPS, SteeringConformance, unless_refused

_OBSERVATION: dict[str, Any] = {"action_results": [], "env": {}}


def _branch(step: int) -> Decision[Any]:
    """In turn: scored calls, calls with equal scores, unscored calls, and a lone answer."""
    scores: Any = ([0.2, 0.9, -1], [0.5] * 3, [None] * 3, [])[step % 4]
    metas = [None if score is None else {"score": score} for score in scores]
    calls = [
        Decision.act([Action("add", {"a": step, "b": number})], f"Plan {number}.", meta)
        for number, meta in enumerate(metas)
    ]
    return Decision.branch(calls or [Decision.final(ANSWER)])


class _Brancher(ProbeAgent):
    def decide(self, state: StateSchema, observation: Any) -> Decision[Action]:
        step = state.current_step
        return _branch(step + 1 if step % 4 == 3 else step)  # so that it never answers


class SearchConformance(SteeringConformance):
    """The rules of ``Search``, on branches with and without scores, and at a dead end."""

    kind = "search"
    _agent_class = _Brancher

    def take_step(self, component: Any, step: int) -> Decision[Any] | None:
        return self._search(component, self._state_at(step), _branch(step))

    def test_it_picks_a_decision_from_any_branch(self) -> None:
        self._take_steps(self._own_copy(), range(STEPS))

    def test_it_takes_a_branch_with_no_candidates(self) -> None:
        self._search(self._own_copy(), self.make_state(), Decision.branch([]))

    def _search(
        self, search: Any, state: StateSchema, branch: Decision[Any]
    ) -> Decision[Any] | None:
        def scores_of(candidates: list[Decision[Any]]) -> list[float]:
            scores = list(search.score(state, _OBSERVATION, candidates))
            is_sound = len(scores) == len(candidates) and all(isinstance(s, Real) for s in scores)
            assert is_sound, (
                f"score must give a number for each of {len(candidates)} candidates, not {scores}."
            )
            return scores

        with unless_refused():
            candidates = _decisions(search.expand(state, _OBSERVATION, branch), "expand")
            scores = scores_of(candidates) if candidates else []
            if kept := candidates and _decisions(search.prune(candidates, scores), "prune"):
                known = dict(zip(map(id, candidates), scores, strict=True))
                are_known = all(id(candidate) in known for candidate in kept)
                scores = [known[id(one)] for one in kept] if are_known else scores_of(kept)
                return _decision(search.select(kept, scores), "select")
            restored = search.backtrack(state)
        assert isinstance(restored, StateSchema | None), (
            f"backtrack must give the state to go on from, not {restored!r:.80}."
        )
        return None

    def _run_arguments(self) -> dict[str, Any]:
        return {"search": self.make()}


class BranchSelectorConformance(SteeringConformance):
    """The rules of ``BranchSelector``, on branches with and without scores."""

    kind = "branch_selector"
    _agent_class = _Brancher

    def take_step(self, component: Any, step: int) -> Decision[Any]:
        with unless_refused():
            chosen = component.select(_branch(step).candidates, self._state_at(step), _OBSERVATION)
        return _decision(chosen, "select")

    def test_it_picks_a_decision_from_any_branch(self) -> None:
        self._take_steps(self._own_copy(), range(STEPS))

    def _run_arguments(self) -> dict[str, Any]:
        return {"engine_kwargs": {"branch_selector": self.make()}}


class StopCriteriaConformance(SteeringConformance):
    """The rules of ``StopCriteria``, from a run's first step to far beyond any usual limit."""

    kind = "stop_criteria"

    def take_step(self, component: Any, step: int) -> Any:
        state, spent = self._state_at(step + 1), 10**step - 1
        state.final_result = ANSWER if step == STEPS - 1 else None
        cost = None if step % 2 else spent / 100  # None if some call had no price
        info = {"elapsed_seconds": float(spent), "total_tokens": spent, "cost": cost}
        before = copy.deepcopy(state.to_dict())
        with unless_refused():
            check = component.should_stop(state, step + 1, info)
        assert isinstance(check, tuple | list) and len(check) == 3, (
            f"should_stop must give (stop, reason, detail), not {check!r:.80}."
        )
        assert check[1] is None or check[1] in list(StopReason), (
            f"The reason must be a StopReason or None, not {check[1]!r}. Words go in the detail."
        )
        assert state.to_dict() == before, "should_stop must leave the state as it is."
        return check

    def test_it_says_whether_to_stop_and_why(self) -> None:
        self._take_steps(self._own_copy(), range(STEPS))

    def _run_arguments(self) -> dict[str, Any]:
        return {"stop_criteria": [self.make()]}


def _decision(value: Any, method: str) -> Decision[Any]:
    assert isinstance(value, Decision), f"{method} must give a Decision, not {value!r:.80}."
    value.validate()
    return value


def _decisions(values: Any, method: str) -> list[Decision[Any]]:
    assert isinstance(values, list | tuple) and all(isinstance(v, Decision) for v in values), (
        f"{method} must give a list of Decisions, not {values!r:.80}."
    )
    return list(values)
