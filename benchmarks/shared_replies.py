"""How many model calls does `share_replies` save, and are the conclusions still right?

Method. The ReAct agent runs through `run_experiment` against a loopback server, which is seeded
and counts the calls. The model makes nine tool calls with random arguments, and then answers
rightly with the task's own chance, from Beta(2, 2). One arm adds the `judge` critic, which sends
back 14% of wrong answers and 2% of right ones, and the model then gives the other answer.

A pool of 400 tasks and 4 epochs runs with shared replies. An experiment draws its tasks from the
pool with replacement. With sharing it takes both arms from one epoch. For independent arms it takes
them from two epochs, which share nothing, so both designs look for the same difference. Its power
is the chance that `compare` finds the critic better, summed exactly over all draws. Half of the
tasks run once more with no sharing, to count that design's calls and to check how often its arms
disagree. The pool is itself a sample, so the same sum is also made from the model's true chances.

The last table needs no engine. It has `compare` on 20,000 seeded experiments of each kind, in which
so many tasks gain and so many lose by the critic. Each figure has a standard error of 0.15 points.

    python benchmarks/shared_replies.py
"""

import collections
import functools
import itertools
import json
import math
import random
import re
import sys
import tempfile
from pathlib import Path
from statistics import fmean

from qitos.bench import Arm, Trial, compare, read_results, run_experiment

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.http import completion, serve

STEPS, MENDS, SPOILS = 10, 0.14, 0.02
TASKS, EPOCHS, POWER, REPEATS = 400, 4, 0.8, 20_000


class NoisyModel:
    """The right answer to every task is 1."""

    def __init__(self, chances):
        self.chances, self.rng, self.calls = chances, random.Random(1), 0

    def __call__(self, request):
        self.calls += 1
        text = self.reply([message["content"] for message in request.json["messages"]])
        return completion(text, usage={"prompt_tokens": 100, "completion_tokens": 10})

    def reply(self, texts):
        if texts[0].startswith("You grade"):
            doubt = {"0": MENDS, "1": SPOILS}.get(texts[-1].splitlines()[-1], 0)
            return "Feedback: Look again.\nScore: 0" if self.rng.random() < doubt else "Score: 1"
        if "Look again." in texts[-1]:
            return f"Final Answer: on reflection, {1 - int(texts[-2][-1])}"
        if len(texts) < 2 * STEPS:
            return f"Action: add(a={self.rng.randrange(1000)}, b={self.rng.randrange(1000)})"
        chance = self.chances[int(re.search(r"\d+", texts[1])[0])]
        return f"Final Answer: {int(self.rng.random() < chance)}"


def run_pool(chances, model, share_replies, epochs):
    """Each task's outcomes without and with the critic, and the calls for a task and epoch."""
    with tempfile.TemporaryDirectory() as folder, serve(model) as server:
        server.requests = collections.deque(maxlen=1)
        rows = "".join(f"Solve task {task}.,1\n" for task in range(len(chances)))
        Path(folder, "tasks.csv").write_text(f"question,answer\n{rows}")
        spec = {"use": "openai-compatible", "base_url": server.url}
        config = {"model": spec, "protocol": "react_text_v1", "toolsets": ["math"], "max_steps": 12}
        arms = {"plain": {}, "critic": {"critics": ["judge"]}}
        data = {"config": config, "benchmark": "tasks.csv", "scorer": "numeric", "arms": arms}
        (path := Path(folder, "e.json")).write_text(json.dumps(data))
        before, settings = model.calls, {"share_replies": share_replies, "epochs": epochs}
        assert not run_experiment(path, Path(folder, "out"), concurrency=1, **settings).errors
        plain, critic = (arm.by_task() for arm in read_results(Path(folder, "out")).arms.values())
    outcomes = [[[t.success for t in arm[task]] for arm in (plain, critic)] for task in plain]
    return outcomes, (model.calls - before) / len(chances) / epochs


def flips(outcomes, epoch_pairs):
    """The shares of pairs of trials in which the critic's arm wins, and loses."""
    differences = [critic[j] - plain[i] for plain, critic in outcomes for i, j in epoch_pairs]
    return differences.count(1) / len(differences), differences.count(-1) / len(differences)


@functools.cache
def compared(gains, losses, ties):
    pairs = [(False, True)] * gains + [(True, False)] * losses + [(True, True)] * ties
    a, b = ([Trial(str(task), 0, pair[side]) for task, pair in enumerate(pairs)] for side in (0, 1))
    comparison = compare([(Arm("a", a), Arm("b", b))])[0]
    return comparison.significant, comparison.ci95


@functools.cache
def gains_needed(flipped):
    """For a verdict of "better". One more flipped task never lowers it."""
    gains = max(gains_needed(flipped - 1), flipped // 2 + 1) if flipped else 1
    while gains <= flipped and not compared(gains, flipped - gains, 1)[0]:
        gains += 1
    return gains


def binomial(k, n, chance):
    ways = math.lgamma(n + 1) - math.lgamma(k + 1) - math.lgamma(n - k + 1)
    return math.exp(ways + k * math.log(chance) + (n - k) * math.log1p(-chance))


def power(tasks, gain, loss):
    weights = ((flipped, binomial(flipped, tasks, gain + loss)) for flipped in range(tasks + 1))
    return sum(
        weight * binomial(gains, flipped, gain / (gain + loss))
        for flipped, weight in weights
        if weight > 1e-7
        for gains in range(gains_needed(flipped), flipped + 1)
    )


def print_needs(title, apart, apart_calls, shared, shared_calls):
    print(f"| {title} | Tasks that flip | Calls a task | Tasks for 80% power | Calls |")
    totals = []
    for name, shares, calls in (
        ("independent", apart, apart_calls),
        ("shared", shared, shared_calls),
    ):
        tasks = next(n for n in itertools.count(10, 10) if power(n, *shares) >= POWER)
        totals.append(tasks * calls)
        print(f"| {name} | {sum(shares):.1%} | {calls:.1f} | {tasks} | {totals[-1]:,.0f} |")
    print(
        f"{totals[0] / totals[1]:.1f} times fewer calls, for {shared[0] - shared[1]:+.1%}.\n",
        flush=True,
    )


def print_savings(size):
    rng = random.Random(0)
    chances = [rng.betavariate(2, 2) for _ in range(size)]
    model = NoisyModel(chances)
    pool, shared_calls = run_pool(chances, model, True, EPOCHS)
    apart, apart_calls = run_pool(chances[: size // 2], model, False, 1)
    across, within = [*itertools.permutations(range(EPOCHS), 2)], [(e, e) for e in range(EPOCHS)]
    print_needs("The pool", flips(pool, across), apart_calls, flips(pool, within), shared_calls)
    rate, helped = fmean(chances), [p * (1 - SPOILS) + (1 - p) * MENDS for p in chances]
    both = fmean(p * q for p, q in zip(chances, helped, strict=True))
    true_apart, true_shared = (
        (fmean(helped) - both, rate - both),
        (MENDS * (1 - rate), SPOILS * rate),
    )
    print_needs("True chances", true_apart, apart_calls, true_shared, shared_calls)
    print(f"With no sharing at all, {sum(flips(apart, [(0, 0)])):.1%} of tasks flipped.")
    for side, (name, true) in enumerate({"plain": chances, "critic": helped}.items()):
        seen = fmean(fmean(task[side]) for task in pool)
        error = math.sqrt(fmean(p * (1 - p) for p in true) / size / EPOCHS)
        print(f"Shared, {name} scored {seen:.1%} ± {error:.1%}. Alone it is {fmean(true):.1%}.")


def print_calibration():
    def draw(tasks, gain, loss):
        for _ in range(REPEATS):
            drawn = rng.choices((1, -1, 0), (gain, loss, 1 - gain - loss), k=tasks)
            yield compared(*map(drawn.count, (1, -1, 0)))

    def covered(tasks, gain, loss):
        return fmean(low <= gain - loss <= high for _, (low, high) in draw(tasks, gain, loss))

    rng = random.Random(0)
    print("| Tasks | Covered: 7% gain, 1% lose | 5% gain | Called different: 4% gain, 4% lose |")
    for tasks in (50, 100, 160, 400):
        false = fmean(significant for significant, _ in draw(tasks, 0.04, 0.04))
        shares = covered(tasks, 0.07, 0.01), covered(tasks, 0.05, 0), false
        print(f"| {tasks} | {' | '.join(f'{share:.1%}' for share in shares)} |", flush=True)


if __name__ == "__main__":
    print_savings(TASKS)
    print_calibration()
