import itertools
import json
import shutil
import threading
import time
from pathlib import Path

import pytest

from qitos.bench import read_results, run_experiment
from qitos.bench._cli.progress import describe_progress
from qitos.bench._execution import runner
from qitos.bench._experiment import folder
from support.http import Reply, completion

PRICED = {"input_price": 10_000, "output_price": 10_000}  # a trial's 100 tokens cost 1
DOWN = Reply({"error": {"message": "overloaded"}}, 503)


def last_message(request):
    return request.json["messages"][-1]["content"]


def test_every_trial_is_an_official_run_and_a_sweep_reaches_the_server(
    bench, experiment, server, rows
):
    path = experiment(epochs=2, model={"seed": 5}, grid={"model.temperature": [0, 0.5]})
    arms = json.loads(bench("run", path, "--output", "out", "--json").stdout)["arms"]
    assert {name: (arm["trials"], arm["success_rate"]) for name, arm in arms.items()} == {
        "temperature=0": (6, 1),
        "temperature=0.5": (6, 1),
    }
    sent = sorted(
        (request.json["temperature"], request.json["seed"]) for request in server.requests
    )
    assert sent == sorted(list(itertools.product([0, 0.5], [5, 6])) * 6)
    manifests = [
        json.loads(Path("out", r["trace_run_dir"], "manifest.json").read_text()) for r in rows()
    ]
    assert len({manifest["workspace"] for manifest in manifests}) == 12
    row, manifest = rows()[1], manifests[1]
    assert row["metadata"] == {"arm": "temperature=0", "epoch": 1, "status": "scored"}
    assert (row["benchmark"], row["prediction"], row["steps"], row["token_usage"]) == (
        "tasks",
        "2",
        2,
        100,
    )
    assert manifest["run_spec"]["seed"] == 6 and manifest["run_spec"]["environment"]["python"]
    assert manifest["experiment_spec"]["benchmark_name"] == "tasks"
    difference = json.loads(bench("compare", "out", "--json").stdout)["config_diff"]
    assert difference == {"model.temperature": {"a": 0, "b": 0.5}}


def test_arms_merge_into_a_config_file_and_cross_with_the_grid():
    Path("agents").mkdir()
    Path("agents/a.yaml").write_text("model: {use: scripted, context_window: 9000}\nworkspace: w")
    Path("t.csv").write_text("task,answer\nSay a.,a\n")
    Path("e.yaml").write_text("""
        config: agents/a.yaml
        benchmark: t.csv
        arms:
          ../merged: {model: {replies: ["Final Answer: a"]}}
          new: {model: {use: scripted, replies: ["Final Answer: b"]}}
        grid: {max_steps: {short: 1, long: 9}}
    """)
    assert run_experiment("e.yaml", "out").passed == 2
    arms = read_results("out").arms
    assert list(arms) == ["../merged,short", "../merged,long", "new,short", "new,long"]
    assert arms["../merged,long"].config["model"]["context_window"] == 9000
    assert "context_window" not in arms["new,long"].config["model"]
    assert len(list(Path("out/runs").iterdir())) == 4 and not Path("agents/w").exists()


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"grid": {"model.temprature": [0, 1]}}, 'arm "temprature=0": model'),
        ({"grid": {"temperature": [0, 1]}}, 'no key named "temperature"'),
        ({"grid": {"model.temperature": [0, 0]}}, "two arms are named"),
        ({"grid": {"model.temperature": 0}}, "expected a list"),
        ({"grid": {f"model.{n}": list(range(9)) for n in range(9)}}, "more than 1000 arms"),
        ({"arms": ["a", "b"]}, "arms: expected names"),
        ({"epoch": 2}, 'Did you mean "epochs"'),
        ({"epochs": 0}, "epochs: Input should be greater"),
        ({"toolsets": []}, "go under config"),
        ({"scorer": "numerical"}, 'Did you mean "numeric"'),
        ({"scorer": "pathlib:Path"}, "is not a qitos.bench.Scorer"),
        ({"executor": "thread"}, 'Did you mean "threads"'),
        ({"max_total_cost": 1}, "needs the model's prices"),
        ({"arms": {"a": {"model": "scripted"}}, "requests_per_minute": 9}, "has no requests_per"),
        ({"config": {"env": {"use": "host", "workspace_root": "w"}}}, "Each trial has its own"),
    ],
)
def test_a_bad_experiment_is_refused_before_any_model_call(
    bench, experiment, server, keys, problem
):
    message = bench("run", experiment(**keys), "-o", "out", status=2).stderr
    assert problem in message and "e.json" in message
    assert server.requests == [] and not Path("out").exists()


def test_answers_and_keys_stay_out_of_requests_and_the_folder(bench, experiment, server):
    task = {"task": "Double 1", "answer": "hidden-answer", "why": "hidden-hint", "files": "seed"}
    Path("t.jsonl").write_text(json.dumps(task))
    Path("seed/src").mkdir(parents=True)
    Path("seed/src/a.bin").write_bytes(b"\xff\0")
    path = experiment(benchmark="t.jsonl", scorer="exact", model={"api_key": "hidden-key-123"})
    bench("run", path, "-o", "out")
    bench("run", path, "-o", "out")
    written = [file.read_bytes() for file in Path("out").rglob("*") if file.is_file()]
    assert not any(b"hidden-" in data for data in written + [r.body for r in server.requests])
    assert [file.read_bytes() for file in Path("out/workspaces").glob("*/src/a.bin")] == [b"\xff\0"]


def test_another_run_does_only_what_is_missing(bench, experiment, server, rows):
    bench("run", experiment(arms={"a": {}}), "-o", "out", "--limit", 2)
    first = rows()
    bench("run", "e.json", "-o", "out", "--limit", 1)
    assert rows() == first and len(server.requests) == 4
    shutil.move("out", "moved")
    bench("run", experiment(arms={"a": {}, "b": {"max_steps": 5}}, epochs=2), "-o", "moved")
    assert len(rows("moved")) == 12 and len(server.requests) == 24
    assert all(row in rows("moved") for row in first)


def test_a_row_lost_in_a_crash_comes_back_from_the_journal(bench, experiment, server, rows):
    bench("run", experiment(), "-o", "out")
    results = Path("out/results.jsonl")
    results.write_bytes(results.read_bytes()[:-40])
    bench("run", "e.json", "-o", "out")
    assert [(r["success"], r["token_usage"]) for r in rows()] == [(True, 100)] * 3
    assert len(server.requests) == 6


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"model": {"temperature": 1}}, "model.temperature was unset and is now 1"),
        ({"tasks": 2}, "the tasks are not the same"),
        ({"scorer": "exact"}, "First run: qitos bench score"),
    ],
)
def test_a_change_is_refused(bench, experiment, server, rows, change, problem):
    bench("run", experiment(), "-o", "out", "--limit", 1)
    assert problem in bench("run", experiment(**change), "-o", "out", status=2).stderr
    assert len(rows()) == 1 and len(server.requests) == 2


def test_a_change_through_a_variable_is_refused_unless_it_is_a_key(bench, experiment, monkeypatch):
    path = experiment(model={"use": "auto", "temperature": "${HEAT:-0}", "api_key": "${A_KEY:-a}"})
    bench("run", path, "-o", "out", "--limit", 1)
    monkeypatch.setenv("A_KEY", "b")
    bench("run", path, "-o", "out", "--limit", 2)
    monkeypatch.setenv("HEAT", "1")
    assert "has another value" in bench("run", path, "-o", "out", status=2).stderr


def test_another_model_from_the_environment_is_refused(bench, experiment, server, monkeypatch):
    path = experiment(arms={"a": {"model": None}})
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("QITOS_MODEL", "small")
    bench("run", path, "-o", "out", "--limit", 1)
    monkeypatch.setenv("QITOS_MODEL", "large")
    assert "model was small and is now large" in bench("run", path, "-o", "out", status=2).stderr


def test_a_folder_in_use_or_of_somebody_else_is_left_alone(bench, experiment):
    with folder.locked(Path("out")):
        assert "in use" in bench("run", experiment(), "-o", "out", status=2).stderr
    Path("out/results.jsonl").write_text("theirs")
    assert "did not write" in bench("run", "e.json", "-o", "out", status=2).stderr
    assert Path("out/results.jsonl").read_text() == "theirs"


def test_an_outage_is_retried_from_the_journal(experiment, server):
    failures = [DOWN, DOWN]
    server.intercept = lambda r: "Observation" in last_message(r) and failures and failures.pop()
    tally = run_experiment(experiment(tasks=1), "out")
    assert (tally.passed, tally.errors, tally.retries) == (1, 0, 2)
    assert [last_message(request) for request in server.requests].count("Double 1") == 1


def test_a_lasting_outage_is_reported_apart_and_mended_by_another_run(
    bench, experiment, server, rows
):
    server.intercept = lambda request: last_message(request) == "Double 2" and DOWN
    report = bench("run", experiment(tasks=2), "-o", "out", status=1).stdout
    assert "100.0%" in report and "wrong answers, it is 50.0%" in report and "overloaded" in report
    assert [(r["metadata"]["status"], r["metadata"].get("attempts")) for r in rows()] == [
        ("scored", None),
        ("error", 3),
    ]
    bench("rerun", "out")
    server.intercept = lambda request: None
    bench("run", "e.json", "-o", "out")
    assert [row["success"] for row in rows()] == [True, True]


def test_a_failure_is_logged_once_and_names_its_trial(bench, experiment, server, caplog):
    server.intercept = lambda request: DOWN
    bench("run", experiment(tasks=1, retries=0), "-o", "out", status=1)
    (notice,) = [message for message in caplog.messages if "overloaded" in message]
    assert notice.startswith("The trial default.t1.0")


def test_a_dead_server_stops_the_experiment(bench, experiment, server, rows, monkeypatch):
    monkeypatch.setattr(runner, "MAX_ERRORS_IN_A_ROW", 3)
    server.intercept = lambda request: DOWN
    result = bench("run", experiment(tasks=9, concurrency=1, retries=0), "-o", "out", status=1)
    assert "6 trials to go: 3 trials in a row" in result.stderr
    assert len(rows()) == 3 and "6 trials not run yet" in result.stdout


@pytest.mark.parametrize(
    "reply",
    [
        completion("Action: ((("),
        Reply({"error": {"message": "too long", "code": "context_length_exceeded"}}, 400),
    ],
    ids=["unreadable", "overflow"],
)
def test_the_agents_own_failures_are_wrong_answers(experiment, server, rows, reply):
    server.intercept = lambda request: reply
    tally = run_experiment(experiment(tasks=1), "out")
    assert (tally.done, tally.passed, tally.errors, tally.retries) == (1, 0, 0, 0)
    assert rows()[0]["stop_reason"] == "unrecoverable_error" and rows()[0]["metadata"]["run_error"]


AGENTS = """
from qitos import Decision
from qitos.kit import ReActAgent

class Crashing(ReActAgent):
    def reduce(self, state, observation, decision):
        raise KeyError("a bug")

class Delegating(ReActAgent):
    def decide(self, state, observation):
        helper = ReActAgent(llm=self.llm, toolset=["math"], model_protocol="react_text_v1")
        return Decision.final(helper.run(state.task) or "I give up")
"""


def test_a_crash_of_the_agent_is_its_own_failure(experiment, rows):
    Path("crashing_agents.py").write_text(AGENTS)
    tally = run_experiment(experiment(tasks=1, config={"agent": "crashing_agents:Crashing"}), "out")
    assert (tally.passed, tally.errors) == (0, 0) and "a bug" in rows()[0]["metadata"]["run_error"]


def test_an_outage_in_a_sub_agent_is_no_wrong_answer(experiment, server):
    Path("nested_agents.py").write_text(AGENTS)
    failures = [DOWN]
    server.intercept = lambda request: failures and failures.pop()
    tally = run_experiment(experiment(tasks=1, config={"agent": "nested_agents:Delegating"}), "out")
    assert (tally.passed, tally.errors, tally.retries) == (1, 0, 1)


def test_an_outage_in_a_team_member_is_no_wrong_answer(experiment, server):
    failures = [DOWN]
    server.intercept = lambda request: failures and failures.pop()
    replies = ['Action: delegate_to_adder(task="Double 1")', "Final Answer: 2"]
    model = {"use": "openai-compatible", "base_url": server.url, "max_retries": 0}
    member = {"model": model, "protocol": "react_text_v1", "toolsets": ["math"]}
    config = {
        "model": {"use": "scripted", "replies": replies},
        "team": {"members": {"adder": member}},
    }
    tally = run_experiment(experiment(tasks=1, config=config), "out")
    assert (tally.passed, tally.errors, tally.retries, len(server.requests)) == (1, 0, 1, 3)


def test_the_cost_cap_holds_over_concurrent_trials_and_over_runs(bench, experiment, rows):
    path = experiment(tasks=8, model=PRICED, concurrency=8, max_total_cost=3.5)
    for _ in range(2):
        assert "cost cap of 3.5" in bench("run", path, "-o", "out", status=1).stderr
        assert sum(row["cost"] for row in rows()) == pytest.approx(3)
    assert "cost 8.0000" in bench("run", path, "-o", "out", "--max-total-cost", 8).stderr


def test_so_many_trials_run_at_a_time(experiment, server):
    together = threading.Barrier(3, timeout=60)
    server.intercept = lambda request: together.wait() < 0
    assert run_experiment(experiment(tasks=6), "out", concurrency=3).passed == 6


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_the_request_rate_is_shared(experiment, server, executor):
    times = []
    server.intercept = lambda request: times.append(time.monotonic())
    path = experiment(tasks=6, concurrency=2, requests_per_minute=600, executor=executor)
    assert run_experiment(path, "out").passed == 6
    assert max(times) - min(times) > 0.7  # twelve requests at ten a second, less a slow first one


def test_progress_shows_score_cost_and_time_left():
    tally = runner.Tally(total=100, done=30, earlier=10, passed=14, errors=2, cost=1.5)
    expected = "30/100 trials, score 50.0%, 2 in error, cost 1.5000, 0:03:30 left"
    assert describe_progress(tally, seconds=60) == expected


def test_scoring_again_calls_no_model(bench, experiment, server, rows):
    bench("run", experiment(), "-o", "out")
    tasks = Path("tasks.csv")
    tasks.write_text(tasks.read_text().replace("Double 2,4", "Double 2,5"))
    assert "answers are not the same" in bench("run", "e.json", "-o", "out", status=2).stderr
    assert "1 of 3 scores changed" in bench("score", "out").stderr
    assert [row["success"] for row in rows()] == [True, False, True]
    assert read_results("out/results.previous.jsonl").arms["default"].outcomes()["t2"] == (1, 1)
    bench("run", "e.json", "-o", "out")
    bench("score", "out", "--scorer", "{use: numeric, tolerance: 1}")
    assert all(row["success"] for row in rows()) and len(server.requests) == 6
    experiment(tasks=2)
    assert "tasks are not the same" in bench("score", "out", status=2).stderr


def test_an_experiment_is_rerun_offline_and_a_difference_is_named(bench, experiment, server, rows):
    bench("run", experiment(), "-o", "out")
    assert bench("rerun", "out").stdout == "3 of 3 trials matched.\n"
    events = Path("out", rows()[1]["trace_run_dir"], "events.jsonl")
    events.write_text(events.read_text().replace("Observation: 4", "Result: 4"))
    (mismatch,) = json.loads(bench("rerun", "out", "--json", status=1).stdout)["mismatches"]
    assert mismatch["task_id"] == "t2" and "Result: 4" in mismatch["problem"]
    assert len(server.requests) == 6


def test_the_offline_example(bench):
    example = Path(__file__).parents[2] / "examples/experiments/offline.yaml"
    bench("run", example, "-o", "out", "--limit", 2)
    assert "cannot tell lucky from zero" in bench("compare", "out").stdout
