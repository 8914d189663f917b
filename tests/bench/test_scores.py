"""Scores as numbers, groups, costs, and what a folder records of its arms' code."""

import csv
import io
import json
import random
from pathlib import Path

import pytest

from qitos.bench import Arm, Trial, compare, read_results, summarize

SCORERS = """
import os
from qitos.bench import Score, Scorer

class Nearness(Scorer):
    def score(self, submission):
        if os.path.exists("down") and submission.sample.task.id != "t1":
            raise ConnectionError("down")
        share = int(submission.prediction) / submission.sample.expected
        return Score(share == 1, value=share, parts={"miss": 1 - share})

class Undefined(Scorer):
    def score(self, submission):
        return float("nan")
"""
TASKS = [
    {
        "id": f"t{n}",
        "task": "Guess.",
        "answer": answer,
        "metadata": {"level": level},
        "Topic": topic,
    }
    for n, (answer, level, topic) in enumerate(
        [(2, 1, "x"), (4, 1, "y"), (8, 10, "y"), (10, 2, "y")], 1
    )
]
ARMS = {name: {"model.replies": [f"Final Answer: {n}"]} for name, n in (("one", 1), ("two", 2))}


@pytest.fixture
def nearness(module):
    return f"{module(SCORERS)}:Nearness"


def graded(name, scores):
    return Arm(name, [Trial(str(n), 0, s >= 1, score=s) for n, s in enumerate(scores)])


def test_several_scorers_are_reported_and_compared(bench, scripted, rows, nearness):
    path = scripted(TASKS, arms=ARMS, scorers={"near": nearness, "=exact": "numeric"})
    assert "Mean score" in bench("run", path, "-o", "out").stdout
    row = rows()[5]
    assert (row["success"], row["score"]) == (False, 0.5)
    assert row["metadata"]["scores"] == {"near": 0.5, "=exact": 0, "near.miss": 0.5}
    arm = json.loads(bench("report", "out", "--json").stdout)["arms"]["two"]
    assert arm["mean_score"] == pytest.approx(0.4875) and arm["success_rate"] == 0.25
    assert arm["scores"]["=exact"]["ci95"] == arm["ci95"]
    _, line = csv.DictReader(io.StringIO(bench("report", "out", "--csv").stdout))
    assert float(line["scores.near.miss.mean"]) == pytest.approx(0.5125)
    found = json.loads(bench("compare", "out", "--json").stdout)
    assert found["score"]["difference"] == pytest.approx(0.24375)
    assert found["score"]["p_value"] == 1 / 16 and found["scores"]["near"]["p_adjusted"] == 3 / 16
    assert "near.miss" in bench("compare", "out").stdout
    scripted(TASKS, arms=ARMS, scorers=[nearness, "exact"])
    assert "First run: qitos bench score" in bench("run", path, "-o", "out", status=2).stderr
    bench("score", "out")
    bench("run", path, "-o", "out")


def test_a_score_that_is_no_number_is_an_error(bench, scripted, module):
    path = scripted(TASKS[:1], scorer=f"{module(SCORERS)}:Undefined")
    assert "finite number" in bench("run", path, "-o", "out", status=1).stdout


def test_results_are_grouped_by_metadata_or_any_column(bench, scripted):
    bench("run", scripted(TASKS, arms=ARMS), "-o", "out")

    def rates(field):
        arms = json.loads(bench("report", "out", "--json", "--group-by", field).stdout)["arms"]
        return [(label, g["success_rate"]) for label, g in arms["two"]["groups"].items()]

    assert rates("level") == [("1", 0.5), ("2", 0), ("10", 0)]
    assert rates("topic") == [("x", 1), ("y", 0)]
    assert "| level " in bench("report", "out", "--group-by", "level").stdout
    found = json.loads(bench("compare", "out", "--json", "--group-by", "level").stdout)
    assert [(c["group"], c["difference"], c["corrected_for"]) for c in found["comparisons"]] == [
        *(("1", 0.5, 3), ("2", 0, 3), ("10", 0, 3))
    ]
    said = bench("report", "out/results.jsonl", "--group-by", "levl", status=2).stderr
    assert 'Did you mean "level"' in said


def test_a_row_with_only_a_score_is_read():
    Path("r.jsonl").write_text('{"task_id": 1, "score": 0.5}\n{"task_id": 2, "score": 1}\n')
    summary = summarize(read_results("r.jsonl").arms["default"])
    assert (summary.success_rate, summary.mean_score) == (0.5, 0.75)


@pytest.mark.parametrize(
    ("draw", "mean"),
    [
        (lambda r: r.betavariate(0.5, 2), 0.2),
        (lambda r: r.choice([0] * 8 + [0.5, 1]), 0.15),
        (lambda r: r.gauss(7, 2), 7),
    ],
    ids=["skewed", "mostly zero", "unbounded"],
)
def test_score_intervals_cover(draw, mean):
    rng = random.Random(0)
    arms = (graded("a", [draw(rng) for _ in range(30)]) for _ in range(500))
    covered = sum(low <= mean <= high for low, high in (summarize(a).score_ci95 for a in arms))
    assert 0.93 < covered / 500 < 0.99


def test_a_small_steady_gain_is_seen_though_nothing_succeeds():
    scores = [n / 50 for n in range(20)]
    (found,) = compare([(graded("a", scores), graded("b", [s + 0.05 for s in scores]))])
    assert found.verdict.startswith("The mean score of b is higher than that of a by 0.05")
    assert 0.04 < found.score.ci95[0] < 0.05 < found.score.ci95[1] < 0.06 and not found.significant


def test_failed_scorings_never_lose_the_last_verdict(bench, scripted, rows, nearness):
    bench("run", scripted(TASKS, answer=2, scorer="numeric"), "-o", "out")
    Path("down").touch()
    for _ in range(3):
        bench("score", "out", "--scorer", nearness, status=1)
    assert [row["score"] for row in rows()] == [1, None, None, None]
    earlier = read_results("out/results.previous.jsonl").arms["default"]
    assert earlier.outcomes() == {"t1": (1, 1), "t2": (0, 1), "t3": (0, 1), "t4": (0, 1)}


def test_a_judge_with_no_price_is_flagged_and_refused_under_a_cap(bench, experiment):
    judge = {"use": "judge", "model": {"use": "scripted", "replies": ["VERDICT: CORRECT"]}}
    path = experiment(tasks=1, scorer=judge, model={"input_price": 1e4, "output_price": 1e4})
    capped = bench("run", path, "-o", "out", "--max-total-cost", 9, status=2)
    assert 'the scorer "judge" has a model' in capped.stderr
    done = bench("run", path, "-o", "out")
    assert "cost at least 1.0000" in done.stderr and "has no price" in done.stdout


def test_an_edit_to_what_an_arm_imports_is_refused_or_noted(bench, scripted, module):
    helper = module("FACTOR = 2", "_helper")
    tools = module(f'''
        def scale(n: int) -> int:
            """Scale a number."""
            from {helper} import FACTOR
            return n * FACTOR

        def build():
            return [scale]
    ''')
    path = scripted(TASKS, config={"toolsets": [f"{tools}:build"]})
    bench("run", path, "-o", "out", "--limit", 1)
    bench("run", path, "-o", "old", "--limit", 1)
    module("FACTOR = 2  # a comment is no change", "_helper")
    bench("run", path, "-o", "out", "--limit", 2)
    module("FACTOR = 3", "_helper")
    assert f"{helper}.py changed" in bench("run", path, "-o", "out", status=2).stderr
    assert (
        "changed between its trials"
        in bench("run", path, "-o", "out", "--allow-code-changes").stdout
    )
    assert "changed between its trials" in bench("run", path, "-o", "out").stdout
    said = bench("compare", "old", "out").stdout
    assert "code differs" in said and "are the same" not in said
