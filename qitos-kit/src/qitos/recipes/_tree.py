"""The arithmetic of Monte Carlo tree search. A node's id is its index, and the root's is 0."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import Any

from qitos.sdk import SavePoint


@dataclass
class Node:
    """One decision, and what came of it.

    ``value`` is the mean reward of the ``visits`` simulations through the node. ``prior`` is its
    evaluation when it was made. Only a node that ends a path has a ``reward``, which is a guess
    if it ``is_unjudged``.
    """

    parent: int | None = None
    children: list[int] = field(default_factory=list)
    visits: int = 0
    value: float = 0.0
    prior: float = 0.0
    reward: float | None = None
    is_unjudged: bool = False
    feedback: str = ""
    thought: str | None = None
    actions: list[dict[str, Any]] = field(default_factory=list)
    message: dict[str, Any] | None = None  # native calls, as the model wrote them
    answer: Any = None
    results: list[str] = field(default_factory=list)
    seen: str = ""
    env_reward: float | None = None
    point: SavePoint = field(default_factory=SavePoint)
    metadata: dict[str, Any] = field(default_factory=dict)


def path_to(nodes: list[Node], node_id: int) -> list[Node]:
    """From the root to the node, both included."""
    path = [nodes[node_id]]
    while (parent := path[-1].parent) is not None:
        path.append(nodes[parent])
    return path[::-1]


def add_child(nodes: list[Node], parent: int, node: Node) -> int:
    nodes[parent].children.append(len(nodes))
    nodes.append(node)
    return len(nodes) - 1


def is_open(nodes: list[Node], node_id: int) -> bool:
    """Whether some path through the node has not been taken to its end."""
    node = nodes[node_id]
    if node.reward is not None:
        return False
    return not node.children or any(is_open(nodes, child) for child in node.children)


def ucb1(node: Node, parent_visits: int, exploration_weight: float) -> float:
    if not node.visits:
        return math.inf
    return node.value + exploration_weight * math.sqrt(math.log(parent_visits) / node.visits)


def select(nodes: list[Node], exploration_weight: float) -> int:
    """Go down by UCB1, then by prior, to an open leaf. With none left, stay at the root."""
    node_id = 0
    while choices := [child for child in nodes[node_id].children if is_open(nodes, child)]:
        visits = nodes[node_id].visits
        ranks = {c: (ucb1(nodes[c], visits, exploration_weight), nodes[c].prior) for c in choices}
        node_id = max(ranks, key=ranks.__getitem__)
    return node_id


def backpropagate(nodes: list[Node], node_id: int, reward: float) -> None:
    for node in path_to(nodes, node_id):
        node.visits += 1
        node.value += (reward - node.value) / node.visits
