"""Tree of thought on the Game of 24: code proposes moves, a model rates them, a search chooses.

Usage: python examples/tree_of_thought.py [FOUR NUMBERS]
"""

import itertools
import re
import sys
from dataclasses import dataclass, field
from fractions import Fraction

from qitos import AgentModule, Decision, StateSchema
from qitos.kit.planning import DynamicTreeSearch

RATE = "How likely can + - * / make 24 from each line's numbers? Give 0 to 9 for each, a line each."


@dataclass
class Puzzle(StateSchema):
    numbers: list[str] = field(default_factory=list)
    moves: list[str] = field(default_factory=list)


def moves_from(numbers):
    """Each set of numbers that one operation can leave, with that operation."""
    found = {}
    for a, b, *rest in itertools.permutations(map(Fraction, numbers)):
        results = {"+": a + b, "-": a - b, "*": a * b} | ({"/": a / b} if b else {})
        for sign, value in results.items():
            left = tuple(map(str, sorted([value, *rest])))
            if value >= 0 and (rest or value == 24):
                found.setdefault(left, f"{a} {sign} {b} = {value}")
    return found


class TreeOfThoughtAgent(AgentModule):
    def init_state(self, task, **kwargs):
        return Puzzle(task=task, numbers=task.split(), max_steps=100)

    def decide(self, state, observation):
        if state.numbers == ["24"]:
            return Decision.final("; ".join(state.moves))
        moves = moves_from(state.numbers)
        ratings = self.rate(moves) if len(moves) > 1 else [9]
        # With no candidates, this is a dead end: the search goes back, and takes the state along.
        return Decision.branch(
            [
                Decision.wait(move, meta={"left": list(left), "score": rating})
                for (left, move), rating in zip(moves.items(), ratings, strict=False)
            ]
        )

    def rate(self, moves):
        lines = "\n".join(map(" ".join, moves))
        reply = self.llm([{"role": "system", "content": RATE}, {"role": "user", "content": lines}])
        return [*map(int, re.findall(r"(\d)\s*$", reply, re.MULTILINE)), *[0] * len(moves)]

    def reduce(self, state, observation, decision):
        if "left" in decision.meta:
            state.numbers = decision.meta["left"]
            state.moves.append(decision.rationale)
        return state


def rule_of_thumb(messages):
    """Rates as a hasty person would: by the share of the numbers that divide 24."""
    rows = [list(map(Fraction, line.split())) for line in messages[-1]["content"].splitlines()]
    return "\n".join(str(9 * sum(n > 0 and 24 % n == 0 for n in row) // len(row)) for row in rows)


def main(llm) -> None:
    puzzle, agent = " ".join(sys.argv[1:]) or "4 9 10 13", TreeOfThoughtAgent(llm=llm)
    for label, search in (("greedy", "greedy"), ("tree", DynamicTreeSearch(top_k=8))):
        result = agent.run(puzzle, search=search, return_state=True)
        print(f"{label}: {result.final_result or 'no solution'} ({result.step_count} steps)")


if __name__ == "__main__":
    from _model import configured_or

    main(configured_or(rule_of_thumb))
