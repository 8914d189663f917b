"""Real Inspect runs our solver, against a loopback model. It has an environment of its own."""

import json
import os
import shutil
import subprocess
import threading
from pathlib import Path

import pytest
from backports.zstd import zipfile

import qitos
from qitos.bench import read_results, summarize
from qitos.qita.run import RunDir
from qitos.sdk import ConfigError
from support.cli import qitos as run_qitos
from support.http import Reply, completion, serve
from support.programs import require_program

TASKS = Path(__file__).with_name("inspect_tasks.py")
SOURCES = sorted(Path(__file__).parents[2].glob("qitos-*/src"))
HALVE = ("divide", {"a": 84, "b": 2})
SCRIPTS = {
    "copy": [
        ("divide", {"a": 1, "b": 0}),
        ("bash", {"command": "cat given.txt"}),
        ("own_create", {"path": "copy.txt", "content": "42"}),
        "It is 42.",
    ],
    "guess": ["It is 42, I guess."],
    "dither": [HALVE] * 9,
    "splurge": [HALVE] * 9,
    "pick": ["ANSWER: B"],
    "recall": [None, "Ada"],
    "hand-in": [HALVE, ("submit", {"answer": "42"})],
    "say": ["42"],
    "retry": [("submit", {"answer": "41"}), ("submit", {"answer": "42"})],
}
RELEASED = threading.Event()


def model(request):
    messages = request.json["messages"]
    said = " ".join(str(m["content"]) for m in messages if m["role"] == "user").split()
    if "hang" in said:
        RELEASED.wait(200)
    if not (name := next((word for word in said if word in SCRIPTS), None)):
        return Reply({"error": {"message": "The key has been revoked."}}, 403)
    reply = SCRIPTS[name][sum(m["role"] == "assistant" for m in messages)]
    tokens = 600 if name == "splurge" else 10
    usage = {"prompt_tokens": tokens, "completion_tokens": 5, "total_tokens": tokens + 5}
    if isinstance(reply, str):
        return completion(reply, usage=usage) | {"model": "m"}
    function = {"name": reply[0], "arguments": json.dumps(reply[1])}
    calls = [{"id": f"c{len(messages)}", "type": "function", "function": function}]
    body = completion(
        tool_calls=calls, reasoning_content="Hm.", finish_reason="tool_calls", usage=usage
    )
    return body | {"model": "m"}


class Evaluation:
    def __init__(self, folder, tasks, config, *flags):
        (folder / "agent.yaml").write_text(json.dumps(config))
        (folder / "tasks.py").write_text(TASKS.read_text())
        environment = os.environ | {
            "PYTHONPATH": os.pathsep.join(map(str, SOURCES)),
            "XDG_DATA_HOME": str(folder / "data"),
        }
        with serve(model) as server:
            command = [
                *("inspect", "eval", *(f"tasks.py@{task}" for task in tasks)),
                *("--solver", "qitos/agent", "-S", "config=agent.yaml", *flags),
                *("--model", "openai-api/stub/m", "--model-base-url", server.url),
                *("-M", "api_key=none", "--display", "none", "--no-fail-on-error"),
            ]
            done = subprocess.run(
                command, cwd=folder, env=environment, capture_output=True, text=True
            )
        assert done.returncode == 0, done.stdout + done.stderr
        self.folder, self.requests = folder, [request.json for request in server.requests]

    def log(self, task):
        return next(self.folder.glob(f"logs/*_{task}_*"))

    def trials(self, task, scorer=None):
        (arm,) = read_results(self.log(task), scorer).arms.values()
        return {trial.task_id: trial for trial in arm.trials}

    def last_request(self, word):
        asked = [r for r in self.requests if any(m["content"] == word for m in r["messages"])]
        return max(asked, key=lambda request: len(request["messages"]))


@pytest.fixture(scope="module")
def boxed(tmp_path_factory):
    require_program("inspect")
    config = {"toolsets": [{"use": "editor", "namespace": "own"}], "max_steps": 5}
    config["agent"] = {"use": "react", "system_prompt": "Be brief."}
    return Evaluation(tmp_path_factory.mktemp("boxed"), ["sandboxed"], config)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    require_program("inspect")
    tasks = ["limited", "timed", "chosen", "chat", "reacting", "basic"]
    flags = ["--log-format", "json", "-S", "set=max_steps=3"]
    try:
        return Evaluation(tmp_path_factory.mktemp("plain"), tasks, {}, *flags)
    finally:
        RELEASED.set()


def test_the_agent_has_the_tasks_prompt_tools_and_sandbox(boxed):
    request = boxed.last_request("copy")
    assert request["messages"][0]["content"].startswith("Be brief.\n\nMind ${HOME}.")
    assert {"bash", "divide", "own_create"} <= {t["function"]["name"] for t in request["tools"]}
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    assert "Nothing divides by zero." in results[0] and results[1] == "42"
    assert "Hm." in json.dumps(request["messages"][2])
    assert boxed.trials("sandboxed", "copied")["copy"].success
    assert not (boxed.folder / "copy.txt").exists()


def test_every_trace_reruns_without_inspect_or_a_model_and_opens_in_qita(boxed, plain):
    runs = [*boxed.folder.glob("runs/*"), *plain.folder.glob("runs/*")]
    assert len(runs) == 6 + 10
    for run in runs:
        assert qitos.rerun(run).matched and RunDir(run).row["model"] == "openai-api/stub/m"
    trace = RunDir(boxed.trials("sandboxed", "copied")["copy"].run_dir)
    called = [call.name for step in trace.sound_steps() for call in step.calls]
    assert called == ["divide", "bash", "own.create"]


def test_a_fork_is_refused_with_the_reason_whether_inspect_is_installed_or_not(boxed):
    run = boxed.trials("sandboxed", "copied")["copy"].run_dir
    with pytest.raises(ConfigError, match=r"made under Inspect.*inspect eval --sample-id"):
        qitos.fork(run, step=1)
    beside_inspect = Path(shutil.which("inspect")).resolve().with_name("qitos")
    done = subprocess.run([beside_inspect, "fork", run, "--step=1"], capture_output=True, text=True)
    assert "made under Inspect" in done.stderr


@pytest.mark.parametrize(("scorer", "accuracy"), [("copied", 0.5), ("includes", 1.0)])
def test_our_report_gives_inspects_accuracy(boxed, scorer, accuracy):
    with zipfile.ZipFile(boxed.log("sandboxed")) as archive:
        scores = json.loads(archive.read("header.json"))["results"]["scores"]
    theirs = next(s["metrics"]["accuracy"]["value"] for s in scores if s["name"] == scorer)
    done = run_qitos("bench", "report", boxed.log("sandboxed"), "--scorer", scorer, "--json")
    (ours,) = json.loads(done.stdout)["arms"].values()
    assert ours["success_rate"] == theirs == accuracy
    assert (ours["tasks"], ours["trials"], ours["errors"]) == (2, 4, 2)


def test_an_outage_is_an_error_and_two_scorers_need_a_choice(boxed):
    outage = boxed.trials("sandboxed", "copied")["outage"]
    assert outage.success is None and "revoked" in outage.error
    with pytest.raises(ConfigError, match="--scorer: copied, includes"):
        read_results(boxed.log("sandboxed"))


@pytest.mark.parametrize("task", ["chosen", "chat", "reacting", "basic"])
def test_the_tasks_own_solver_frames_the_agent(plain, task):
    (arm,) = read_results(plain.log(task)).arms.values()
    scores = json.loads(plain.log(task).read_text())["results"]["scores"]
    assert summarize(arm).success_rate == scores[0]["metrics"]["accuracy"]["value"] == 1
    assert all(trial.run_dir for trial in arm.trials)


def test_earlier_turns_stay_turns_and_scorers_see_the_tool_calls(plain):
    turns = [m for m in plain.last_request("recall")["messages"] if m["role"] != "system"]
    assert [m["content"] for m in turns] == ["I am Ada.", "Hello.", "recall"]
    (sample,) = json.loads(plain.log("basic").read_text())["samples"]
    assert [m["function"] for m in sample["messages"] if m["role"] == "tool"] == [
        "divide",
        "submit",
    ]


def test_a_limit_of_either_tool_ends_the_run_and_is_scored(plain):
    endings = {name: (t.stop_reason, t.success) for name, t in plain.trials("limited").items()}
    assert endings == {
        "dither": ("custom_limit", False),
        "splurge": ("token_limit", False),
    }
    (late,) = plain.trials("timed").values()
    assert (late.stop_reason, late.success) == ("time_limit", False)
    assert RunDir(late.run_dir).row["stop_reason"].startswith("cancelled")
