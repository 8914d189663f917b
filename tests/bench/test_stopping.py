"""``stop_early``, through the real engine."""

import json
import re
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from qitos.bench import (
    Arm,
    EarlyStop,
    compare,
    compare_to_baseline,
    read_results,
    run_experiment,
    summarize,
)
from qitos.bench._analysis import anytime
from support.http import Reply, completion

# Eight wins in a row are the fewest that show a difference, and nine if two arms have a try.


def arms(*names):
    return {name: {"model.model": name} for name in names}


def asked(request):
    return request.json["model"], int(
        re.findall(r"\d+", request.json["messages"][-1]["content"])[-1]
    )


def reply(request):
    model, number = asked(request)
    return completion(f"Final Answer: {2 * number if model.startswith('right') else 1}")


@pytest.fixture
def stopping(experiment, server):
    """Each arm's model answers at once, and is right if its name says so."""
    server.intercept = reply

    def write(*names, tasks=60, **keys):
        defaults = {"stop_early": True, "concurrency": 1, "retries": 0}
        return experiment(tasks, arms=arms(*names), **defaults | keys)

    return write


def order(folder="out"):
    return json.loads(Path(folder, "experiment.json").read_text())["stop_early"]["order"]


def stops(folder="out"):
    return {name: arm.stop for name, arm in read_results(folder).arms.items()}


def test_each_arm_stops_when_its_verdict_is_clear(bench, stopping, server):
    path = stopping("wrong", "right", "wrong-too", stop_early={"margin": 0.4, "seed": 1})
    said = bench("run", path, "-o", "out").output
    assert stops() == {
        "wrong": EarlyStop("baseline", 12),
        "right": EarlyStop("better", 9),
        "wrong-too": EarlyStop("equal", 12),
    }
    assert len(server.requests) == 33 and "saved 147 trials" in said and "not run" not in said
    assert "right stopped after 9 of 60 tasks: it is better than the baseline." in said
    better, equal = json.loads(bench("compare", "out", "--json").stdout)["comparisons"]
    assert (better["tasks"], better["significant"], better["stopped_early"]) == (9, True, "better")
    assert better["ci95"] == list(anytime.interval([1] * 9, (-1, 1))) and len(better["notes"]) == 1
    assert equal["verdict"].startswith("wrong-too is equal to wrong within 40 points (anytime")
    assert -0.4 < equal["ci95"][0] < equal["ci95"][1] < 0.4
    turned = json.loads(bench("compare", "out:right", "out:wrong", "--json").stdout)
    assert (turned["stopped_early"], turned["significant"]) == ("worse", True)
    report = json.loads(bench("report", "out", "--json").stdout)["arms"]["right"]
    assert (report["stopped_early"], report["missing"]) == ("better", 0)
    assert report["ci95"] == list(anytime.interval([1] * 9, (0, 1)))
    bench("run", path, "-o", "out", "--stop-early")
    assert len(server.requests) == 33


def test_the_seed_orders_the_tasks_and_each_takes_all_its_epochs(stopping, server):
    run_experiment(stopping("right", "wrong"), "out", epochs=2, share_replies=True)
    numbers = [f"t{asked(request)[1]}" for request in server.requests]
    assert numbers == [task for task in order()[:8] for _ in range(4)]
    assert stops()["wrong"] == EarlyStop("worse", 8)
    run_experiment("e.json", "other", stop_early={"seed": 1})
    assert order("other") != order() and sorted(order("other")) == sorted(order())
    assert order()[:2] == ["t16", "t11"]  # in every version


def test_a_slow_trial_holds_back_the_verdict_and_changes_no_figure(stopping, server):
    path, released = stopping("wrong", "right"), threading.Event()
    run_experiment(path, "alone")
    slow, counts = ("right", int(order("alone")[0][1:])), []

    def hold(request):
        if asked(request) == slow:
            released.wait(60)
            threading.Event().wait(0.2)
            counts.append(len(server.requests) - 16)
        return reply(request)

    server.intercept = hold
    tally = run_experiment(
        path, "out", concurrency=2, on_progress=lambda t: t.done == 20 and released.set()
    )
    assert counts == [21] and (tally.done, tally.total, tally.skipped) == (21, 21, 99)
    alone, together = (compare_to_baseline(read_results(f))[0] for f in ("alone", "out"))
    assert (together.tasks, together.ci95, together.notes) == (8, alone.ci95, alone.notes)


def test_an_error_is_no_evidence_until_it_is_tried_again(stopping, server):
    def against_the_trend(request):
        """On the second task the baseline is right, and the other arm fails and is then wrong."""
        right = completion(f"Final Answer: {2 * asked(request)[1]}")
        special = {3: right, 4: Reply({}, 503), 19: completion("Final Answer: 1")}
        return special.get(len(server.requests)) or reply(request)

    path, server.intercept = stopping("wrong", "right"), against_the_trend
    assert run_experiment(path, "out").errors == 1
    assert stops()["right"] == EarlyStop("better", 9)
    tally = run_experiment(path, "out")
    assert (tally.errors, tally.done, tally.total) == (0, 24, 24)
    assert stops()["right"] == EarlyStop("better", 12)


def test_a_killed_run_goes_on_to_the_same_stop(stopping, server):
    def kill(request):
        if len(server.requests) == 12:
            process.kill()
        return reply(request)

    path, server.intercept = stopping("wrong", "right"), kill
    process = subprocess.Popen([sys.executable, "-m", "qitos", "bench", "run", path, "-o", "out"])
    assert process.wait() == -signal.SIGKILL
    assert stops()["right"] is None
    tally = run_experiment(path, "out")
    assert (tally.earlier, tally.done, stops()["right"]) == (11, 16, EarlyStop("better", 8))


def test_more_tasks_keep_a_verdict_and_more_arms_raise_the_bar(stopping, server):
    run_experiment(stopping("wrong", "right"), "out", limit=20)
    before = order()
    run_experiment("e.json", "out")
    assert (order()[:20], len(order()), len(server.requests)) == (before, 60, 16)
    run_experiment(stopping("wrong", "right", "right-too"), "out")
    assert {stop.tasks for stop in stops().values()} == {9} and len(server.requests) == 27


def test_intervals_stay_anytime_valid_without_a_stop_and_once_it_is_turned_off(stopping):
    run_experiment(stopping("wrong", "right", tasks=11), "out", limit=7)
    (undecided,) = compare_to_baseline(read_results("out"))
    assert (undecided.significant, undecided.stopped_early, undecided.notes) == (False, None, [])
    run_experiment("e.json", "out", stop_early=False)
    (whole,) = compare_to_baseline(read_results("out"))
    assert (whole.tasks, whole.anytime_valid, whole.stopped_early) == (11, True, None)
    plain = Arm("plain", read_results("out").arms["wrong"].trials)
    assert compare([(plain, read_results("out").arms["right"])])[0].ci95 == whole.ci95


def test_numeric_scores_need_their_range(bench, stopping, module):
    code = """
        from qitos.bench import Scorer
        class Marks(Scorer):
            def score(self, submission):
                return 2 if submission.prediction == "1" else 9
    """
    scorer = f"{module(code)}:Marks"
    said = bench("run", stopping("wrong", "right", scorer=scorer), "-o", "out", status=2).output
    assert "scored 2, and stop_early expects 0 to 1" in said
    assert "leaves stop_early's score_range" in bench("report", "out").stdout
    tally = run_experiment("e.json", "out", stop_early={"score_range": [0, 10]})
    results = read_results("out")
    (c,) = compare_to_baseline(results)
    assert (tally.earlier, c.stopped_early, c.score.significant) == (1, "better", True)
    assert c.score.ci95 == anytime.interval([7] * c.tasks, (-10, 10))
    assert summarize(results.arms["right"]).score_ci95 == anytime.interval([9] * c.tasks, (0, 10))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"margin": 5}, "For 5 points of success, write 0.05"),
        ({"margin": -1}, "stop_early.margin: Input should be greater"),
        ({"alpha": 0.1}, '"alpha" is none of margin, seed, score_range'),
        ({"score_range": [1, 0]}, "the lowest score and then the highest"),
        (0.05, "expected true, false or options"),
    ],
)
def test_bad_options(bench, stopping, options, message):
    assert (
        message in bench("run", stopping("a", "b", stop_early=options), "-o", "o", status=2).output
    )


def test_what_does_not_fit_a_folder(bench, stopping):
    def refusal(*names, **keys):
        return bench("run", stopping(*names, tasks=1, **keys), "-o", "out", status=2).output

    assert "there is only one" in refusal("a")
    run_experiment(stopping("a", "b", tasks=1, epochs=2), "out")
    assert "it has 2 epochs" in refusal("a", "b")
    assert 'its baseline is "a"' in refusal("b", "a", epochs=2)
    assert "its seed is 0" in refusal("a", "b", epochs=2, stop_early={"seed": 3})
    record = Path("out/experiment.json")
    record.write_text(record.read_text().replace('"margin"', '"margarine"'))
    assert '"stop_early" cannot be read' in bench("report", "out", status=2).output


def test_a_verdict_outlasts_a_choice_of_other_tasks(bench, stopping):
    path = stopping("wrong", "right", tasks=30)
    bench("run", path, "-o", "out", "--limit", "20")
    before = stops()
    other = max(set(json.loads(Path("out/experiment.json").read_text())["task_ids"]) - set(order()))
    bench("run", path, "-o", "out", "--task-ids", other)
    assert before["right"].verdict == "better" and stops() == before and order()[-1] == other
