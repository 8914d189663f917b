"""What histories send, and what searches solve: python benchmarks/histories.py [tau] [search]

tau: The 200 tau-airline conversations (from Sierra's tau-bench; set QITOS_TEST_DATA) are played
through the engine, whose model answers as recorded. The budget is 4,000 tokens for a whole request,
with its system prompt and tool schemas, by the run's own counter. The data has no schemas, so each
tool has a bare one. A request's uncached tokens are those behind the whole messages that it shares
with the start of the request before it. Summaries are extractive, except in the rows that say
"model": there a stand-in writes the longest summary allowed, and its requests count as sent and
uncached. The plain window is the baseline that is common elsewhere: the system prompt and the
latest messages that fit. A broken request has lost its task, or holds a result without its call.

search: Every tenth solvable Game of 24 puzzle on the numbers 1 to 13, in 100 steps at most, with
the agent and the rule of thumb of examples/tree_of_thought.py.
"""

import itertools
import json
import operator
import os
import runpy
import statistics
import sys
from collections import Counter
from pathlib import Path

from qitos import ModelResponse, function_tool
from qitos.core.data import dumps
from qitos.core.effects import token_counter
from qitos.core.model import Model, ModelProfile
from qitos.kit import CompactHistory, DynamicTreeSearch, ReActAgent, TokenBudgetSummaryHistory

BUDGET, REPLY_TOKENS = 4000, 500


class Playback(Model):
    """Answers as recorded, and adds each request to ``totals``."""

    def __init__(self, messages, totals, budget, edit=None):
        self.replies = (m for m in messages if m["role"] == "assistant")
        self.totals, self.budget, self.edit = totals, budget, edit
        self.previous, self.task = [], None

    @property
    def profile(self):
        window = self.budget and self.budget + REPLY_TOKENS
        return ModelProfile("playback", None, window, REPLY_TOKENS, takes_tools=True)

    def generate(self, messages, **options):
        counter = token_counter()
        schemas = counter.count(dumps(options)) if options else 0
        if self.edit:
            messages = self.edit(messages, BUDGET - schemas)
        shared = list(itertools.takewhile(bool, map(operator.eq, self.previous, messages)))
        sent = schemas + counter.count_messages(messages)
        cached = schemas + counter.count_messages(messages[: len(shared)]) if shared else 0
        is_broken = len(messages) < 2 or messages[1]["role"] == "tool"
        is_broken |= all(message["content"] != self.task for message in messages)
        self.totals.update(sent=sent, uncached=sent - cached, over=sent > BUDGET, broken=is_broken)
        self.previous, reply = messages, next(self.replies)
        return ModelResponse(reply["content"] or "", tool_calls=reply.get("tool_calls"))


def plain_window(messages, budget):
    system, *rest = messages
    while token_counter().count_messages([system, *rest]) > budget:
        del rest[0]
    return [system, *rest]


def play(conversation, totals, history, budget=BUDGET, edit=None):
    messages = conversation["traj"]
    results = iter([m["content"] for m in messages if m["role"] == "tool"])
    names = sorted({m["name"] for m in messages if m["role"] == "tool"})
    tools = [function_tool(name)(lambda **arguments: next(results)) for name in names]
    llm, result, turns = Playback(messages, totals, budget, edit), None, []
    agent = ReActAgent(messages[0]["content"], llm=llm, toolset=tools, history=history)
    for message in messages[1:]:
        if message["role"] == "user":
            turns.append([message["content"], 0])
        turns[-1][1] += message["role"] == "assistant"
    for llm.task, steps in (turn for turn in turns if turn[1]):
        result = agent.run(llm.task, steps, True, trace=False, continue_from=result)
        assert (result.error, result.step_count) == (None, steps), result.error


def tau():
    path = Path(os.environ["QITOS_TEST_DATA"], "tau-airline", "gpt-4o-airline.json")
    conversations, totals, baseline = json.loads(path.read_text()), Counter(), None

    def summariser(messages):
        sent = token_counter().count_messages(messages)
        totals.update(sent=sent, uncached=sent, over=sent > BUDGET)
        return f"{totals['sent']} " + "word " * 1000

    print("| History | Tokens sent | Uncached | Against append-only | Reused | Overruns | Broken |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for label, *setup in (
        ("append-only, no budget", "full", None),
        ("plain sliding window", "full", None, plain_window),
        ("`full`", "full"),
        ("`window`", "window"),
        ("`token-budget-summary`", TokenBudgetSummaryHistory()),
        ("`compact`", CompactHistory()),
        ("`token-budget-summary`, model", TokenBudgetSummaryHistory(summariser)),
        ("`compact`, model", CompactHistory(summariser)),
    ):
        totals.clear()
        for conversation in conversations:
            play(conversation, totals, *setup)
        sent, uncached = totals["sent"], totals["uncached"]
        baseline = baseline or uncached
        print(
            f"| {label} | {sent:,} | {uncached:,} | {uncached / baseline:.2f}x "
            f"| {1 - uncached / sent:.1%} | {totals['over']} | {totals['broken']} |"
        )


def search():
    example = runpy.run_path(Path(__file__).parents[1] / "examples" / "tree_of_thought.py")
    agent = example["TreeOfThoughtAgent"](llm=example["rule_of_thumb"])

    def is_solvable(numbers):
        return numbers == ("24",) or any(map(is_solvable, example["moves_from"](numbers)))

    hands = itertools.combinations_with_replacement(map(str, range(1, 14)), 4)
    puzzles = [" ".join(hand) for hand in hands if is_solvable(hand)][::10]
    print(f"| Search | Solved of {len(puzzles)} | Mean steps |\n|---|--:|--:|")
    for label, chosen in (
        ("`greedy`", "greedy"),
        ("`dynamic-tree`", "dynamic-tree"),
        ("`dynamic-tree`, top_k=8", DynamicTreeSearch(top_k=8)),
    ):
        runs = [agent.run(puzzle, None, True, search=chosen, trace=False) for puzzle in puzzles]
        solved = sum(run.final_result is not None for run in runs)
        print(f"| {label} | {solved} | {statistics.mean(run.step_count for run in runs):.1f} |")


if __name__ == "__main__":
    parts = {"tau": tau, "search": search}
    for name in sys.argv[1:] or parts:
        parts[name]()
        print()
