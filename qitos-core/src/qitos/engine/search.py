"""Choosing among the candidates of a ``Decision.branch``."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

from qitos.core._snapshot import Snapshotting
from qitos.core.decision import Decision

Candidates = list[Decision[Any]]
"""The decisions that a branch offers."""


class BranchSelector(Snapshotting, ABC):
    """The base class of what chooses among a branch's candidates, in a run with no search."""

    @abstractmethod
    def select(self, candidates: Candidates, state: Any, obs: Any) -> Decision[Any]: ...


class FirstCandidateSelector(BranchSelector):
    """The default branch selector, which takes the first candidate."""

    def select(self, candidates: Candidates, state: Any, obs: Any) -> Decision[Any]:
        return candidates[0]


class Search(Snapshotting):
    """The base class of a search over the candidates of ``branch`` decisions.

    The engine expands a branch, scores and prunes the candidates, and selects one.

    If none is left, it calls ``backtrack`` and the step waits.
    """

    def expand(self, state: Any, obs: Any, seed_decision: Decision[Any]) -> Candidates:
        return list(seed_decision.candidates)

    def score(self, state: Any, obs: Any, candidates: Candidates) -> list[float]:
        return [float(candidate.meta.get("score", 0)) for candidate in candidates]

    def prune(self, candidates: Candidates, scores: list[float]) -> Candidates:
        return candidates

    def select(self, candidates: Candidates, scores: list[float]) -> Decision[Any]:
        return candidates[scores.index(max(scores))]

    def backtrack(self, state: Any) -> Any:
        """Return the state to go on from."""
        return state


def search_branch(
    search: Search, state: Any, obs: Any, branch: Decision[Any]
) -> Decision[Any] | None:
    """The candidate that ``search`` picks, or None at a dead end."""
    candidates = search.expand(state, obs, branch)
    scores = list(search.score(state, obs, candidates)) if candidates else []
    kept = search.prune(candidates, scores) if candidates else []
    if not kept:
        return None
    known = {id(candidate): score for candidate, score in zip(candidates, scores, strict=True)}
    if all(id(candidate) in known for candidate in kept):  # scoring again might call a model
        return search.select(kept, [known[id(candidate)] for candidate in kept])
    return search.select(kept, list(search.score(state, obs, kept)))
