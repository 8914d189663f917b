"""``share_replies``, against a server that never gives the same reply twice."""

import itertools
import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from qitos.bench import read_results, run_experiment, summarize
from support.http import Reply, completion, serve

PRICES = {"input_price": 10_000, "output_price": 60_000}  # a call costs 1
TWINS = {"a": {}, "b": {}}
JUDGED = {"plain": {}, "judged": {"critics": ["judge"]}}


def said(text):
    return completion(text, usage={"prompt_tokens": 40, "completion_tokens": 10})


def last(request):
    return request.json["messages"][-1]["content"]


@pytest.fixture
def noisy(server):
    """Calls a tool twice, and then answers with a number that it has never given."""
    numbers = itertools.count(100)

    def answer(request):
        messages = request.json["messages"]
        if "You grade" in messages[0]["content"]:
            return said("Score: 1")
        steps = sum(message["role"] == "assistant" for message in messages)
        number = next(numbers)
        return said(f"Action: add(a={number}, b=1)" if steps < 2 else f"Final Answer: {number}")

    server.intercept = answer
    return server


@pytest.fixture
def shared(experiment):
    def write(arms=TWINS, tasks=1, model=None, **keys):
        model = PRICES | (model or {})
        return experiment(tasks=tasks, model=model, arms=arms, share_replies=True, **keys)

    return write


@pytest.fixture
def answers(rows):
    def read():
        found = {}
        for row in rows():
            found.setdefault(row["metadata"]["arm"], []).append(row["prediction"])
        return found

    return read


@pytest.mark.parametrize("executor", ["threads", "processes"])
def test_arms_share_within_a_task_and_epoch_and_rerun_alone(
    bench, shared, noisy, answers, executor
):
    path = shared(JUDGED, tasks=2, epochs=2, executor=executor, concurrency=2)
    report = bench("run", path, "-o", "out").stdout
    assert answers()["plain"] == answers()["judged"] and len({*answers()["plain"]}) == 4
    assert len(noisy.requests) == 4 * (3 + 1)
    arms = json.loads(bench("report", "out", "--json").stdout)["arms"]
    keys = ("calls", "spent_calls", "total_cost", "spent_cost", "total_tokens", "spent_tokens")
    assert [arms["plain"][key] for key in keys] == pytest.approx([12, 12, 12, 12, 600, 600])
    assert [arms["judged"][key] for key in keys] == pytest.approx([16, 4, 16, 4, 800, 200])
    assert re.search(r"All arms +\| 28 +\| 16 +\| 1,400 +\| 800 +\| 28.0000 +\| 16.0000", report)
    for run in Path("out/runs").glob("plain*"):
        shutil.rmtree(run)
    for log in Path("out/runs").glob("*/replies.jsonl"):
        log.unlink()
    assert "4 of 8 trials matched" in bench("rerun", "out", status=1).stdout
    assert len(noisy.requests) == 16


def test_nothing_is_shared_unless_asked(bench, experiment, noisy, rows):
    path = experiment(tasks=1, arms=TWINS)
    assert "alone" not in bench("run", path, "-o", "out").stdout
    assert len(noisy.requests) == 6 and "sharing" not in rows()[0]["metadata"]
    bench("run", path, "-o", "other", "--share-replies")
    assert len(noisy.requests) == 9


def test_tasks_with_the_same_words_share_nothing(shared, noisy):
    path = shared()
    Path("tasks.csv").write_text("id,question,answer\nt1,Double 1,2\nt2,Double 1,2\n")
    run_experiment(path, "out")
    assert len(noisy.requests) == 6


def test_only_what_changes_a_request_keeps_arms_apart(shared, noisy, rows):
    with serve(noisy.answer) as other:
        apart = {
            "name": {"model.model": "other"},
            "server": {"model.base_url": other.url},
            "temperature": {"model.temperature": 0.123},
            "seed": {"model.seed": 1},
            "body": {"model.extra_body": {"top_k": 3}},
            "header": {"model.extra_headers": {"X-Adapter": "tuned"}},
            "system": {"model.system_prompt": "Be brief."},
            "tools": {"toolsets": ["math", "coding"]},
        }
        alike = {"patient": {"model.timeout": 99, "model.api_key": "other", "max_steps": 50}}
        run_experiment(shared({"base": {}} | apart | alike), "out")
    taken = {r["metadata"]["arm"]: r["metadata"]["sharing"]["shared_calls"] for r in rows()}
    assert taken == {"base": 0, **dict.fromkeys(apart, 0), "patient": 3}


def test_an_arm_added_later_takes_from_one_that_has_left_the_file(shared, noisy, answers):
    run_experiment(shared({"plain": {}}), "out")
    shutil.move("out", "moved")
    tally = run_experiment(shared({"judged": JUDGED["judged"]}), "moved")
    shutil.move("moved", "out")
    assert answers()["plain"] == answers()["judged"]
    assert len(noisy.requests) == 4 == pytest.approx(tally.cost)


def test_trials_from_before_sharing_are_named(experiment, shared, noisy, caplog):
    run_experiment(experiment(tasks=1, model=PRICES, arms={"a": {}}), "out")
    run_experiment(shared(), "out")
    assert "1 trial ran without share_replies" in caplog.text and len(noisy.requests) == 6


def test_each_arm_runs_its_own_tools_in_its_own_workspace(bench, shared, server, rows):
    def answer(request):
        steps = sum(message["role"] == "assistant" for message in request.json["messages"])
        if steps == 0:
            return said("Action: run_command(command='pwd; basename \"$PWD\"')")
        if steps == 1:
            folder = re.search(r"/[^\"\\]+/workspaces/[\w.-]+", last(request))[0]
            return said(f"Action: run_command(command='echo x >> \"{folder}/mark\"')")
        return said("Final Answer: 2")

    server.intercept = answer
    Path("résultats 1").mkdir()
    Path("out").symlink_to("résultats 1")
    path = shared({"a": {}, "longer name": {}}, config={"toolsets": ["coding"]})
    bench("run", path, "-o", "out")
    assert len(server.requests) == 3
    assert [mark.read_text() for mark in Path("out/workspaces").glob("*/mark")] == ["x\n"] * 2
    assert bench("rerun", "out").stdout == "2 of 2 trials matched.\n"


SAMPLER = """
    from qitos import AgentModule, Decision, StateSchema, tool
    from qitos.sdk import current_run, parallel

    def ask(index=0):
        return current_run().model([{"role": "user", "content": "Pick."}])

    @tool
    def consult():
        "Ask twice."
        return [ask(), ask()]

    class Sampler(AgentModule):
        def __init__(self, llm, samples: int, how: str):
            super().__init__(llm=llm, toolset=[consult])
            self.samples, self.how = samples, how

        def init_state(self, task, **kwargs):
            return StateSchema(task=task, max_steps=3)

        def decide(self, state, observation):
            if self.how == "at once":
                return Decision.final(parallel(ask, range(self.samples)))
            if self.how == "in turn":
                return Decision.final([ask() for _ in range(self.samples)])
            pairs = [self.tool_registry.call("consult") for _ in range(self.samples)]
            return Decision.final(sum(pairs, []))

        def reduce(self, state, observation, decision):
            return state
"""


@pytest.mark.parametrize(("how", "each"), [("in turn", 1), ("at once", 1), ("in a tool", 2)])
def test_repeated_samples_differ_and_keep_their_order(shared, server, module, answers, how, each):
    numbers = itertools.count()

    def first_is_slowest(request):
        number = next(numbers)
        time.sleep(0.1 * (number == 0))
        return said(str(number))

    server.intercept = first_is_slowest
    agent = {"use": f"{module(SAMPLER)}:Sampler", "how": how}
    arms = {str(n): {"agent": agent | {"samples": n}} for n in (3, 1, 5)}
    run_experiment(shared(arms, config={"toolsets": None}), "out")
    (one,), (three,), (five,) = answers().values()
    assert len({*five}) == 5 * each == len(server.requests)
    assert (five[:each], five[: 3 * each]) == (one, three)
    assert summarize(read_results("out").arms["5"]).spent_calls == 2 * each


def test_sub_agents_and_critics_share_too(bench, shared, server, answers, rows):
    numbers = itertools.count(100)

    def answer(request):
        if "You grade" in request.json["messages"][0]["content"]:
            return said("Score: 1")
        if last(request) == "Double 1":
            return said("Action: delegate_to_helper(task='Pick.')")
        return said(f"Final Answer: {next(numbers)}")

    server.intercept = answer
    config = {"team": {"members": {"helper": {}}}, "critics": ["judge"]}
    bench("run", shared(config=config), "-o", "out")
    assert answers() == {"a": ["101"], "b": ["101"]} and len(server.requests) == 4
    expected = {"calls": 4, "shared_calls": 4, "shared_tokens": 200, "shared_cost": 4}
    assert rows()[1]["metadata"]["sharing"] == pytest.approx(expected)
    assert bench("rerun", "out").stdout == "2 of 2 trials matched.\n"


def test_budgets_count_shared_replies_and_the_total_cap_does_not(shared, noisy, rows):
    arms = {"a": {}, "cost": {"max_cost": 1.5}, "tokens": {"max_tokens": 60}}
    tally = run_experiment(shared(arms, max_total_cost=6.5), "out")
    assert [(r["stop_reason"], r["steps"]) for r in rows()] == [
        *(("final", 3), ("budget_cost", 2), ("budget_tokens", 2))
    ]
    assert tally.cost == pytest.approx(3) and len(noisy.requests) == 3


def test_a_shared_reply_takes_its_time_from_a_time_budget(shared, noisy, rows):
    answer = noisy.intercept
    noisy.intercept = lambda request: time.sleep(0.4) or answer(request)
    run_experiment(shared({"a": {}, "hurried": {"max_runtime_seconds": 0.6}}), "out")
    assert [row["stop_reason"] for row in rows()] == ["final", "budget_time"]


def test_a_reply_that_came_too_late_is_too_late_for_every_arm(shared, noisy, rows):
    answer, delays = noisy.intercept, iter([0, 0, 5])
    noisy.intercept = lambda request: time.sleep(next(delays, 0.3)) or answer(request)
    run_experiment(shared(config={"max_runtime_seconds": 1.5}), "out")
    assert [row["stop_reason"] for row in rows()] == ["budget_time"] * 2


def test_a_garbled_call_is_shared_and_an_outage_is_not(shared, noisy, answers):
    garbled = Reply({"error": {"code": "tool_use_failed", "message": "Failed to call"}}, 400)
    answer, failures = noisy.intercept, iter([garbled, Reply({"error": "down"}, 503)])
    noisy.intercept = lambda request: next(failures, None) or answer(request)
    tally = run_experiment(shared(), "out")
    assert (tally.errors, tally.retries, len(noisy.requests)) == (0, 1, 5)
    assert answers()["a"] == answers()["b"]


def test_a_killed_experiment_pays_for_no_reply_twice(shared, noisy, answers, rows):
    answer, reached, released = noisy.intercept, threading.Event(), threading.Event()

    def hold_the_third(request):
        if len(noisy.requests) == 3:
            reached.set()
            released.wait(60)
        return answer(request)

    noisy.intercept = hold_the_third
    command = [sys.executable, "-m", "qitos", "bench", "run", shared(JUDGED), "-o", "out"]
    with subprocess.Popen(command) as process:
        try:
            assert reached.wait(60)
        finally:
            process.send_signal(signal.SIGKILL)
            released.set()
    # As if the kill had come between the log and the journal, and had torn the log as well.
    (run,) = Path("out/runs").iterdir()
    events = (run / "events.jsonl").read_text().splitlines(keepends=True)
    second = [n for n, line in enumerate(events) if '"kind":"model"' in line][1]
    (run / "events.jsonl").write_text("".join(events[: second + 1]))
    with (run / "replies.jsonl").open("a") as log:
        log.write('{"format_version": 1, "requ')
    run_experiment("e.json", "out")
    assert answers()["plain"] == answers()["judged"] and len(noisy.requests) == 3 + 1 + 1
    assert [row["metadata"]["sharing"]["shared_calls"] for row in rows()] == [3, 0]


MODELS = """
    import itertools
    from qitos.kit import ReActAgent

    numbers = itertools.count()

    def make(label: str):
        return lambda messages: f"Final Answer: {label} {next(numbers)}"

    def agent(label: str, llm=None):
        return ReActAgent(llm=make(label))
"""


def test_a_model_of_ones_own_is_known_by_its_spec_or_not_shared(shared, module, answers, caplog):
    name = module(MODELS)
    arms = {arm: {"model": {"use": f"{name}:make", "label": arm[0]}} for arm in ("x1", "x2", "y")}
    arms |= {arm: {"agent": {"use": f"{name}:agent", "label": arm}} for arm in ("p", "q")}
    run_experiment(shared(arms, config={"toolsets": None}), "out")
    assert answers() == {"x1": ["x 0"], "x2": ["x 0"], "y": ["y 1"], "p": ["p 2"], "q": ["q 3"]}
    assert "are not shared, because its settings are unknown" in caplog.text


@pytest.mark.parametrize(
    ("line", "problem"), [("[]", "damaged"), ('{"format_version": 2}', "Upgrade QitOS")]
)
def test_a_log_that_cannot_be_read_is_named(bench, shared, noisy, line, problem):
    bench("run", shared({"a": {}}), "-o", "out")
    (log,) = Path("out/runs").glob("*/replies.jsonl")
    log.write_text(line + "\n")
    message = bench("run", shared(), "-o", "out", status=2).stderr
    assert "replies.jsonl:1" in message and problem in message
