"""A search picks among the candidates of a ``Decision.branch``. Each run has its own copy."""

from typing import Any

from qitos import Decision, StopReason
from qitos.sdk import Candidates, Search


class TabuSearch(Search):
    """Takes the best candidate that this run has not taken before."""

    def __init__(self) -> None:
        self.taken: list[str] = []

    def prune(self, candidates: Candidates, scores: list[float]) -> Candidates:
        return [candidate for candidate in candidates if _key(candidate) not in self.taken]

    def select(self, candidates: Candidates, scores: list[float]) -> Decision[Any]:
        best = super().select(candidates, scores)
        self.taken.append(_key(best))
        return best

    def backtrack(self, state: Any) -> Any:
        state.set_stop(StopReason.STAGNATION)
        return state


def _key(candidate: Decision[Any]) -> str:
    return repr((candidate.actions, candidate.final_answer))
