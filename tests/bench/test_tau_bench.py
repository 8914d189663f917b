"""The tau-bench adapter, on a stand-in for that package."""

import json
import sys
from pathlib import Path

import pytest

import qitos
from qitos import Action, testing
from qitos.sdk import RunFolder
from support import tau_stand_in

ASKS = ["Refund order 7, please.", "Thanks. ###STOP###"]


def call(name, **args):
    return {"tool_calls": [{"name": name, "args": args}]}


REFUND = call("refund", order=7)


@pytest.fixture
def talk(monkeypatch):
    tau_stand_in.install(monkeypatch)

    def write(replies, user=ASKS, limit=1, **options):
        config = {"model": {"use": "scripted", "replies": replies}, "protocol": "native_tools_v1"}
        config |= {"user": {"model": {"use": "scripted", "replies": user}}} if user else {}
        benchmark = {"use": "tau-bench", "domain": "retail", **options}
        experiment = {"benchmark": benchmark, "config": config, "limit": limit, "retries": 0}
        Path("e.json").write_text(json.dumps(experiment))
        return "e.json"

    return write


@pytest.mark.parametrize(
    ("replies", "options", "complaint"),
    [
        ([REFUND, "You get 70."], {}, None),
        ([REFUND, "You get 70."], {"max_steps": 2}, None),
        ([REFUND, "Done."], {}, "not told: 70"),
        ([REFUND | {"text": "70"}, call("hang_up")], {}, "not told: 70"),
        ([REFUND, REFUND, "You get 70."], {}, "database is not"),
        (["You get 70.", REFUND], {"user": ["Hi.", "Go on."], "max_steps": 2}, "before the talk"),
        (["You get 70.", REFUND, call("hang_up")], {"user": ["Hi.", "Go on."]}, None),
    ],
)
def test_the_reward_needs_the_data_the_words_and_an_end(
    talk, bench, rows, replies, options, complaint
):
    bench("run", talk(replies, **options), "--output", "out")
    (row,) = rows()
    assert row["score"] == (complaint is None)
    assert (complaint or "") in row["metadata"].get("explanation", "")


def test_each_side_gets_only_its_own_prompt(talk, bench, rows):
    bench("run", talk([REFUND, "You get 70."]), "--output", "out")
    events = RunFolder(Path("out", rows()[0]["trace_run_dir"])).events()
    sent = [e["message"] for e in events if e["type"] == "message"]
    assert [(m["role"], m["content"]) for m in sent if m["content"]][:5] == [
        ("system", "Be a customer. You want order 7 refunded, and to know the sum."),
        ("user", "Shop here."),
        ("system", tau_stand_in.POLICY),
        ("user", ASKS[0]),
        ("tool", "Refunds so far: 1"),
    ]


def test_a_fork_has_the_database_of_its_step_and_a_rerun_needs_no_install(
    talk, bench, rows, monkeypatch
):
    bench("run", talk([REFUND, REFUND, "You get 70."]), "--output", "out")
    run_dir = Path("out", rows()[0]["trace_run_dir"])
    forked = qitos.fork(run_dir, step=1, trace_logdir="forks", workspace=".")
    assert "Refunds so far: 2" in str(forked.records[1].action_results)
    monkeypatch.delitem(sys.modules, "tau_bench")
    assert qitos.rerun(run_dir).matched


def test_check_finds_the_task_that_doing_nothing_passes(talk, bench):
    found = json.loads(bench("check", talk([], None, 2), "--json", status=1).stdout)
    assert (found["sound"], list(found["cannot_fail"]), found["cannot_pass"]) == (1, ["1"], {})


def test_what_is_missing_is_named(talk, bench, monkeypatch):
    refused = bench("run", talk(["Hello."], None), "--output", "out", status=2)
    assert "Say which model plays it" in refused.output
    monkeypatch.delitem(sys.modules, "tau_bench")
    refused = bench("run", talk(["Hello."]), "--output", "out", status=2)
    assert "sierra-research/tau-bench" in refused.output


@pytest.mark.usefixtures("talk")
class TestBenchmark(testing.BenchmarkConformance):
    spec = {"use": "tau-bench", "domain": "retail"}  # noqa: RUF012


@pytest.mark.usefixtures("talk")
class TestEnv(testing.BasicEnvConformance):
    spec = "tau-bench"
    actions = (Action("refund", {"order": 7}), Action("no_such_action"), Action("hang_up"))
