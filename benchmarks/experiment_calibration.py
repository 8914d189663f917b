"""Are the intervals and the verdicts of `qitos bench` as sure as they say?

Method: 4,000 seeded experiments of each size. Every experiment draws new tasks, each with its own
chance of success from Beta(0.5, 0.5), so most are easy or hard and a task's trials are alike. An
arm is compared with an equal one, and with one whose chances are a fifth lower. The table has how
often an interval holds the true rate (0.5) or difference (-0.1), and how often the equal arms are
called different. Each figure has a standard error of about 0.35 points.

    python benchmarks/experiment_calibration.py
"""

import random

from qitos.bench import Arm, Trial, compare, summarize

REPEATS = 4000
SIZES = ((20, 1), (50, 1), (164, 1), (20, 4), (50, 4))


def draw_arm(rng, chances, epochs):
    trials = (
        Trial(str(task), epoch, rng.random() < chance)
        for task, chance in enumerate(chances)
        for epoch in range(epochs)
    )
    return Arm("arm", list(trials))


def simulate(rng, tasks, epochs):
    chances = [rng.betavariate(0.5, 0.5) for _ in range(tasks)]
    arm, equal = (draw_arm(rng, chances, epochs) for _ in range(2))
    worse = draw_arm(rng, [0.8 * chance for chance in chances], epochs)
    rate, difference = summarize(arm).ci95, compare([(arm, worse)])[0].ci95
    is_called_different = compare([(arm, equal)])[0].significant
    return rate[0] <= 0.5 <= rate[1], difference[0] <= -0.1 <= difference[1], is_called_different


def main():
    print("| Tasks | Epochs | Rate covered | Difference covered | Equal arms called different |")
    print("|---|---|---|---|---|")
    rng = random.Random(0)
    for tasks, epochs in SIZES:
        outcomes = zip(*(simulate(rng, tasks, epochs) for _ in range(REPEATS)), strict=True)
        shares = " | ".join(f"{sum(column) / REPEATS:.1%}" for column in outcomes)
        print(f"| {tasks} | {epochs} | {shares} |", flush=True)


if __name__ == "__main__":
    main()
