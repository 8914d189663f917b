"""Several independent next decisions for one path of a tree, in the run's protocol."""

from __future__ import annotations

from typing import Any

from qitos.recipes._base import model_of
from qitos.recipes._prompting import Prompt, answer_in, ask, own_seed
from qitos.recipes._tree import Node
from qitos.sdk import Action, Decision, RunContext, TriedStep, emit, explorer, parallel


def sample(
    run: RunContext, system: str | None, prompt: str, path: list[Node], seeds: range
) -> list[Decision[Action]]:
    """One request for each of ``seeds``, at once. Replies that cannot be read are left out."""
    model = model_of(run)
    options = [own_seed(model, index) for index in seeds]

    def answer(seed: dict[str, Any]) -> Decision[Action]:
        found = answer_in(ask(model, system, prompt, **seed))
        return Decision.wait() if found is None else Decision.final(found)

    if explorer().can_act:
        decisions = explorer().propose(system, _turns(prompt, path), options)
    else:
        decisions = parallel(answer, options)
    usable = [decision for decision in decisions if decision.mode in ("act", "final")]
    if lost := len(decisions) - len(usable):
        emit("warning", message=f"{lost} of {len(decisions)} samples held no action or answer.")
    return usable


def _turns(prompt: str, path: list[Node]) -> list[str | TriedStep]:
    turns: list[str | TriedStep] = []
    for depth, node in enumerate(path):
        step = TriedStep(node.actions, node.results, node.thought, node.message)
        turns.append(step if depth else prompt)
        turns.append(Prompt({"Environment": node.seen})[:])
    return turns
