"""Does `stop_early` keep its error rate, what does it save, and is `plan` right about power?

Method: seeded experiments, judged by the statistics that `run`, `report`, `compare` and `plan` use.
Every experiment draws new tasks, each with its own chance of success from Beta(2, 2).

- Independent arms each try the task. A better arm's chance is higher by a share of what is left.
- With shared replies, the second arm has the first one's outcome, and then a critic mends some
  failures and spoils some successes: 14% and 2%, or 8% and 8% for an equal arm.

The first table has 1,000 experiments a row, of up to 1,000 tasks with the default margin, so its
rates have a standard error of up to 0.7 points. The second compares the power that `plan` predicts
with 1,500 experiments (standard error: 1.3 points). The pilot has 20,000 tasks, so that its own
noise is small. In a pilot "of equal arms", `plan` has not seen the difference that it is asked
about. The last column is the median error, in points, when the pilot has only 100 tasks.

    python benchmarks/early_stopping.py
"""

import functools
import random
from collections import Counter
from fractions import Fraction
from statistics import fmean, median

from qitos.bench._analysis import anytime, statistics
from qitos.bench._analysis.power import Design, Noise
from qitos.bench._analysis.stopping import StopRule, Watch

TASKS, REPEATS, POWER_REPEATS = 1000, 1000, 1500
RULE = StopRule(margin=0.05, score_range=(0, 1), seed=0, order=())


def independent(difference, epochs=1):
    def draw(rng):
        chance = rng.betavariate(2, 2)
        chances = chance, chance + 2 * difference * (1 - chance)
        return [[int(rng.random() < p) for _ in range(epochs)] for p in chances]

    return draw


def shared(mends, spoils, epochs=1):
    def draw(rng):
        chance = rng.betavariate(2, 2)
        first = [int(rng.random() < chance) for _ in range(epochs)]
        return first, [won ^ (rng.random() < (spoils if won else mends)) for won in first]

    return draw


CRITIC = shared(0.14, 0.02)


def marks(difference):
    """Scores from 0 to 10."""

    def draw(rng):
        chance = 0.9 * rng.betavariate(2, 2)
        chances = chance, chance + difference / 10
        return [[sum(rng.random() < p for _ in range(10))] for p in chances]

    return draw


def run_until_stopped(rng, draw, tasks, comparisons=1):
    watch, pairs = Watch(RULE, comparisons), []
    while len(pairs) < tasks and not watch.stop:
        a, b = map(fmean, draw(rng))
        pairs.append((a, b))
        watch.see(b - a)
    return pairs, watch.stop and watch.stop.verdict


def covers(values, bounds, truth):
    low, high = anytime.interval(values, bounds)
    return low <= truth <= high


def stopping_row(rng, draw, difference):
    figures = []
    for _ in range(REPEATS):
        pairs, verdict = run_until_stopped(rng, draw, TASKS)
        differences, rates = [b - a for a, b in pairs], [b for _, b in pairs]
        figures.append(
            (
                anytime.p_value(differences, 0, (-1, 1)) < statistics.ALPHA,
                verdict == "equal",
                covers(differences, (-1, 1), difference),
                covers(rates, (0, 1), 0.5 + difference),
                len(pairs) / TASKS,
                fmean(differences),
            )
        )
    *shares, found = map(fmean, zip(*figures, strict=True))
    return [f"{100 * difference:g}", *(f"{share:.1%}" for share in shares), f"{100 * found:.1f}"]


@functools.cache
def p_value(gaps):
    return statistics.paired_p_value([Fraction(gap) for gap, times in gaps for _ in range(times)])


def is_shown(rng, draw, tasks, comparisons, stops):
    if stops:
        return run_until_stopped(rng, draw, tasks, comparisons)[1] == "better"
    gaps = Counter(sum(b) - sum(a) for a, b in (draw(rng) for _ in range(tasks)))
    return p_value(tuple(sorted(gaps.items()))) < statistics.ALPHA / comparisons


def power_row(rng, pilot, draw, difference, tasks, comparisons=1, stops=False):
    def predicted(pilot_tasks):
        noise = Noise([pilot(rng) for _ in range(pilot_tasks)], epochs=len(draw(rng)[0]))
        return Design(noise, comparisons, 1 if stops else None).power(tasks, difference)

    real = fmean(is_shown(rng, draw, tasks, comparisons, stops) for _ in range(POWER_REPEATS))
    error = median(abs(predicted(100) - real) for _ in range(25))
    return [str(tasks), f"{predicted(20_000):.1%}", f"{real:.1%}", f"{100 * error:.1f}"]


def table(header, rows):
    for cells in ([header, ["---"] * len(header)], rows):
        for row in cells:
            print(f"| {' | '.join(row)} |", flush=True)
    print()


def stopping_table(rng):
    kinds = [
        ("Independent", independent(0), 0),
        ("Independent", independent(0.15), 0.15),
        ("Shared replies", shared(0.08, 0.08), 0),
        ("Shared replies", CRITIC, 0.06),
    ]
    header = ["Arms", "True difference", "Called different", "Called equal", "Difference covered"]
    header += ["Rate covered", "Trials used", "Mean difference found"]
    table(header, ([name, *stopping_row(rng, *kind)] for name, *kind in kinds))


def power_table(rng):
    designs = {
        "Independent, 10 points, pilot of equal arms": (independent(0), independent(0.1), 0.1, 200),
        "Independent, 30 points, 3 comparisons": (*[independent(0.3)] * 2, 0.3, 40, 3),
        "Independent, 10 points, 3 epochs from a pilot of 2": (
            independent(0.1, 2),
            independent(0.1, 3),
            0.1,
            60,
        ),
        "Marks out of 10, 1 mark, pilot of equal arms": (marks(0), marks(1), 1, 25),
        "Shared replies, 6 points": (CRITIC, CRITIC, 0.06, 160),
        "Shared replies, 6 points, pilot of equal arms": (shared(0.02, 0.02), CRITIC, 0.06, 100),
        "Independent, 15 points, `stop_early`": (*[independent(0.15)] * 2, 0.15, 200, 1, True),
        "Shared replies, 6 points, `stop_early`": (CRITIC, CRITIC, 0.06, 200, 1, True),
    }
    header = [
        "Experiment",
        "Tasks",
        "Predicted power",
        "Simulated power",
        "Error from a small pilot",
    ]
    table(header, ([name, *power_row(rng, *design)] for name, design in designs.items()))


if __name__ == "__main__":
    stopping_table(random.Random(0))
    power_table(random.Random(0))
