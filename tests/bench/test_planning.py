"""``qitos bench plan``."""

import json
import random
from pathlib import Path

import pytest

from qitos.bench import run_experiment
from qitos.bench._analysis import statistics
from qitos.bench._analysis.stopping import StopRule, Watch

ARMS = {"a": {}, "b": {"max_steps": 3}}


@pytest.fixture
def plan(bench):
    return lambda *arguments: json.loads(bench("plan", *arguments, "--json").stdout)


def pilot(pairs, **fields):
    """Each pair has a task's scores in the arms a and b, as one number or one for each epoch."""
    rows = (
        {"task_id": n, "score": score, "metadata": {"arm": arm, "epoch": epoch}, **fields}
        for n, pair in enumerate(pairs)
        for arm, scores in zip("ab", pair, strict=False)
        for epoch, score in enumerate(scores if isinstance(scores, list) else [scores])
    )
    Path("pilot.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    return "--pilot", "pilot.jsonl"


def test_without_a_pilot_nothing_is_called_or_written(bench, plan, experiment, server):
    path = experiment(400, arms=ARMS, model={"api_key": "${NOT_SET_YET}"})
    files = sorted(Path().iterdir())
    found = plan(path, "--difference", 0.1)
    assert (found["trials"], found["cost"], found["seconds"]) == (800, None, None)
    # The textbook size for McNemar's test, when half of the tasks flip.
    assert found["tasks_needed"] == pytest.approx(
        (1.96 * 0.5**0.5 + 0.8416 * 0.7) ** 2 / 0.01, rel=0.02
    )
    assert found["detectable_difference"] == pytest.approx(0.099, abs=0.002)
    said = bench("plan", path, "--limit", 3, "--epochs", 2).stdout
    assert said.startswith("12 trials: 2 arms x 3 tasks x 2 epochs.") and "no difference" in said
    assert not server.requests and sorted(Path().iterdir()) == files


def test_a_pilot_gives_the_cost_of_the_whole_run(plan, experiment):
    prices = {"input_price": 1000, "output_price": 2000}
    path = experiment(6, arms=ARMS, model=prices, share_replies=True)
    run_experiment(path, "pilot", limit=2)
    found = plan(path, "--pilot", "pilot", "--difference", 0.2)
    assert found["cost"] == pytest.approx(run_experiment(path, "pilot").cost)
    assert found["needed_cost"] == pytest.approx(found["cost"] * found["tasks_needed"] / 6)
    assert found["notes"] == [
        "The figures for b are rough: it differed on only 0 tasks of the pilot."
    ]
    assert plan(path, "--pilot", "pilot", "--no-share-replies")["cost"] == pytest.approx(
        2 * found["cost"]
    )


def test_the_time_follows_the_concurrency_and_the_rate_limit(plan, experiment):
    given = pilot([(1, 0), (0, 1)], latency_seconds=8, steps=3)
    assert plan(experiment(10, arms=ARMS), *given)["seconds"] == 40
    assert plan(experiment(10, arms=ARMS, requests_per_minute=30), *given)["seconds"] == 120


@pytest.mark.parametrize("stop_early", [False, True])
def test_the_power_is_that_of_the_test_that_will_be_used(plan, experiment, stop_early):
    def is_shown(differences):
        if not stop_early:
            return statistics.paired_p_value(differences) < 0.05
        watch = Watch(StopRule(0, (0, 1), 0, ()), 1)
        return any(watch.see(difference) or watch.stop for difference in differences)

    given = pilot([(0, 1)] * 7 + [(1, 0)] + [(0, 0)] * 43 + [(1, 1)] * 49)
    found = plan(experiment(160, arms=ARMS, stop_early=stop_early), *given, "--difference", 0.06)
    rng = random.Random(0)
    shown = sum(is_shown(rng.choices((1, -1, 0), (7, 1, 92), k=160)) for _ in range(500))
    assert found["power"] == pytest.approx(shown / 500, abs=0.05)
    assert (found["comparisons"][0]["expected_tasks"] < 160) == stop_early


def test_more_epochs_help_as_the_pilot_shows_and_more_arms_cost_power(plan, experiment):
    rng = random.Random(0)
    given = pilot([[[rng.gauss(5, 2) for _ in range(2)] for _ in "ab"] for _ in range(300)])
    arguments = (*given, "--difference", 0.5)
    one, two = (
        plan(experiment(9, arms=ARMS, epochs=e), *arguments)["tasks_needed"] for e in (1, 2)
    )
    assert (one, two) == pytest.approx((2.8**2 * 8 / 0.25, 2.8**2 * 4 / 0.25), rel=0.15)
    found = plan(experiment(9, arms=ARMS | {"c": {}}), *arguments)
    assert found["comparisons"][0]["tasks_needed"] > 1.15 * one
    assert "c and a are taken as unrelated arms like a" in found["notes"][0]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--difference", 5], "For 5 points, write 0.05"),
        (["--difference", "nan"], "must be a number"),
        (["--power", 80], "between 0 and 1"),
        (["--pilot", "nowhere"], "No such file"),
    ],
)
def test_bad_arguments(bench, experiment, arguments, message):
    assert message in bench("plan", experiment(arms=ARMS), *arguments, status=2).output
