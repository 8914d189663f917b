"""Searches over the candidates of ``Decision.branch``."""

from __future__ import annotations

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

from qitos.kit.planning.state_ops import fingerprint
from qitos.sdk import (
    Action,
    Candidates,
    ConfigError,
    Decision,
    Search,
    StateSchema,
    StopReason,
    check_counts,
    dumps,
    overlay_for,
    set_field,
    to_data,
)

_RUN_FIELDS = frozenset(field.name for field in dataclasses.fields(StateSchema))
_MAX_VISITS_KEPT = 1024


class GreedySearch(Search):
    """Takes the best candidate and never looks back. A dead end stops the run as stagnation.

    Args:
        top_k: How many candidates survive pruning.
        score_key: The key of Decision.meta that holds a candidate's score.
    """

    def __init__(self, top_k: int = 1, score_key: str = "score") -> None:
        check_counts(1, top_k=top_k)
        self.top_k, self.score_key = top_k, score_key

    def score(self, state: Any, obs: Any, candidates: Candidates) -> list[float]:
        return [self._stated_score(candidate) for candidate in candidates]

    def prune(self, candidates: Candidates, scores: list[float]) -> Candidates:
        return _ranked(candidates, scores)[: self.top_k]

    def backtrack(self, state: Any) -> Any:
        state.set_stop(StopReason.STAGNATION)
        return state

    def _stated_score(self, candidate: Decision[Any]) -> float:
        stated = candidate.meta.get(self.score_key)
        try:
            score = float(stated or 0)
        except (TypeError, ValueError):
            raise ConfigError(
                f'A candidate\'s meta["{self.score_key}"] must be a number, not {stated!r}.'
            ) from None
        return -math.inf if math.isnan(score) else score


@dataclasses.dataclass
class _Node:
    """A candidate, with the state's fields as they were when it was proposed."""

    candidate: Decision[Any]
    key: str
    position: dict[str, Any]
    expansion: int
    index: int
    types: dict[str, Any] = dataclasses.field(default_factory=dict)  # which make it exact

    @cached_property
    def text(self) -> str:
        """A node waits as JSON text, which a snapshot need not copy."""
        return dumps(to_data(self))

    @classmethod
    def from_text(cls, text: str) -> _Node:
        data = json.loads(text)
        node = cls(**{**data, "candidate": _revive(data["candidate"])})
        node.text = text
        return node


class DynamicTreeSearch(GreedySearch):
    """Best-first search: each branch competes with the candidates not taken before.

    Taking an earlier candidate first puts the fields that the agent's state adds to
    ``StateSchema`` back to what they were when it was proposed. What tools did is not undone.
    Report a dead end as ``Decision.branch([])``. An empty frontier stops the run as stagnation.

    Args:
        top_k: How many candidates of each branch are kept.
        max_frontier: The most candidates that wait. The worst are forgotten.
        score_key: The key of Decision.meta that holds a candidate's score.
        exploration_bonus: Added to a score, divided by one more than the times it was taken.
        keep_fields: Fields of the state that are never put back.
    """

    def __init__(
        self,
        top_k: int = 3,
        max_frontier: int = 64,
        score_key: str = "score",
        exploration_bonus: float = 0.25,
        keep_fields: Sequence[str] = ("log", "scratchpad"),
    ) -> None:
        super().__init__(top_k, score_key)
        check_counts(0, max_frontier=max_frontier)
        self.max_frontier, self.exploration_bonus = max_frontier, exploration_bonus
        self.keep_fields = tuple(keep_fields)
        self._frontier: dict[str, str] = {}
        self._visits: dict[str, int] = {}
        self._expansions = 0
        # What expand has found, kept until select: the live state, and each candidate by its id.
        self._state: Any = None
        self._offered: dict[int, _Node] = {}

    def expand(self, state: Any, obs: Any, seed_decision: Decision[Any]) -> Candidates:
        is_branch = seed_decision.mode == "branch"
        self._state, self._expansions = state, self._expansions + 1
        here = self._position(state)
        types = _types(state, here)
        fresh = [
            _Node(candidate, fingerprint(candidate, here), here, self._expansions, index, types)
            for index, candidate in enumerate(
                seed_decision.candidates if is_branch else [seed_decision]
            )
        ]
        keys = {node.key for node in fresh}
        nodes = fresh + [node for node in self._waiting() if node.key not in keys]
        self._offered = {id(node.candidate): node for node in nodes}
        return [node.candidate for node in nodes]

    def score(self, state: Any, obs: Any, candidates: Candidates) -> list[float]:
        visits = (self._visits.get(fingerprint(candidate), 0) for candidate in candidates)
        stated = super().score(state, obs, candidates)
        return [s + self.exploration_bonus / (1 + n) for s, n in zip(stated, visits, strict=True)]

    def prune(self, candidates: Candidates, scores: list[float]) -> Candidates:
        """The best ``top_k`` of all. The frontier gains the best ``top_k`` of the fresh ones."""
        ranked = _ranked(candidates, scores)
        nodes = [self._node(candidate) for candidate in ranked]
        fresh = [node for node in nodes if node.expansion == self._expansions]
        cut = {id(node) for node in fresh[self.top_k :]}
        kept = [node for node in nodes if id(node) not in cut]
        del kept[self.max_frontier + 1 :]  # one more, since select is about to take one
        self._frontier = {node.key: node.text for node in kept}
        return ranked[: self.top_k]

    def select(self, candidates: Candidates, scores: list[float]) -> Decision[Any]:
        node = self._node(super().select(candidates, scores))
        self._frontier.pop(node.key, None)
        self._go_to(self._state, node)
        visited = fingerprint(node.candidate)
        self._visits[visited] = self._visits.pop(visited, 0) + 1
        if len(self._visits) > _MAX_VISITS_KEPT:
            del self._visits[next(iter(self._visits))]
        self._state, self._offered = None, {}
        return node.candidate

    def backtrack(self, state: Any) -> Any:
        """The state in which the best waiting candidate was proposed."""
        if not (nodes := self._waiting()):
            return super().backtrack(state)
        scores = self.score(state, None, [node.candidate for node in nodes])
        self._go_to(state, nodes[scores.index(max(scores))])
        return state

    def snapshot(self) -> dict[str, Any]:
        visits = [f"{key} {count}" for key, count in self._visits.items()]  # the oldest first
        return {"frontier": dict(self._frontier), "visits": visits, "expansions": self._expansions}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        self._frontier = dict(snapshot.get("frontier", {}))
        pairs = (entry.split() for entry in snapshot.get("visits", ()))
        self._visits = {key: int(count) for key, count in pairs}
        self._expansions = snapshot.get("expansions", 0)

    def _waiting(self) -> list[_Node]:
        """The frontier in the order that breaks ties: the latest branch first."""
        nodes = map(_Node.from_text, self._frontier.values())
        return sorted(nodes, key=lambda node: (-node.expansion, node.index, node.key))

    def _node(self, candidate: Decision[Any]) -> _Node:
        if id(candidate) in self._offered:
            return self._offered[id(candidate)]
        here = self._position(self._state)  # a subclass has added this one
        types = _types(self._state, here)
        return _Node(candidate, fingerprint(candidate, here), here, self._expansions, 0, types)

    def _position(self, state: Any) -> dict[str, Any]:
        fields = dataclasses.fields(state) if dataclasses.is_dataclass(state) else ()
        names = (f.name for f in fields if f.name not in (*_RUN_FIELDS, *self.keep_fields))
        return {name: to_data(getattr(state, name)) for name in names}

    def _go_to(self, state: Any, node: _Node) -> None:
        here = self._position(state)
        for name, types in _types(state, here).items():
            data = node.position.get(name, here[name])
            if data != here[name] or node.types.get(name, types) != types:
                set_field(state, name, data, node.types.get(name, ...))


def _types(state: Any, position: dict[str, Any]) -> dict[str, Any]:
    return {name: overlay_for(getattr(state, name), data) for name, data in position.items()}


def _revive(data: dict[str, Any]) -> Decision[Any]:
    actions = [Action.of(action) for action in data["actions"]]
    candidates = [_revive(candidate) for candidate in data["candidates"]]
    return Decision(**{**data, "actions": actions, "candidates": candidates})


def _ranked(candidates: Candidates, scores: list[float]) -> Candidates:
    pairs = sorted(zip(candidates, scores, strict=True), key=lambda pair: -pair[1])
    return [candidate for candidate, _ in pairs]
