"""``qitos doctor``, as a user runs it."""

import json
import os
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from models.wire import USAGE, call, calling, delta, events, refusal

from qitos.models.doctor import doctor
from support.http import Reply, completion, serve

KEY = "sk-doctor-abcdefgh"


def healthy(request):
    if request.method == "GET":
        return {"data": [{"id": "qwen3-8b", "max_model_len": 32768}]}
    if request.json["model"] != "qwen3-8b":
        return refusal("No such model.", 404)
    if request.json.get("stream"):
        return events(delta("stop", content="Hello"), {"choices": [], "usage": USAGE})
    if "tools" in request.json:
        return calling(call("add"), usage=USAGE)
    return completion("Hello", usage=USAGE)


def unless(field, answer):
    return lambda r: answer if r.body and field in r.json else healthy(r)


def examine(url, **options):
    """The exit code, and each subject's status and advice."""
    model = {"use": "vllm", "model": "qwen3-8b", "base_url": url, "api_key": KEY, **options}
    Path("agent.json").write_text(json.dumps({"model": model}))
    outcome = CliRunner().invoke(doctor, ["agent.json"], catch_exceptions=False)
    assert KEY not in outcome.output and "\x1b" not in outcome.output
    return outcome.exit_code, outcome.output


def qitos_doctor(*args, **variables):
    command = [sys.executable, "-m", "qitos", "doctor", *args]
    return subprocess.run(command, capture_output=True, text=True, env=os.environ | variables)


def test_all_is_well():
    with serve(healthy) as server:
        outcome = qitos_doctor(OPENAI_BASE_URL=server.url, QITOS_MODEL="qwen3-8b")
    assert outcome.returncode == 0, outcome.stdout + outcome.stderr
    subjects = ["package", "plugins", "endpoint", "key", "model", "tool", "streaming", "usage"]
    assert [line.split()[:2] for line in outcome.stdout.splitlines()] == [
        ["ok", s] for s in subjects
    ]


@pytest.mark.parametrize(
    ("answer", "options", "line"),
    [
        (lambda r: refusal(f"Bad {KEY}\x1b[2J", 401), {}, "fail +key .*OPENAI_API_KEY"),
        (healthy, {"model": "qwen3-8"}, 'fail +model .*Did you mean "qwen3-8b"'),
        (lambda r: Reply("Not Found", 404), {}, "fail +endpoint .*ends in /v1"),
        (unless("stream", refusal("Oops", 500)), {}, "fail +streaming .*stream: false"),
        (unless("tools", refusal("does not support tools")), {}, "warn +tool calls .*prompt_inj"),
        (unless("tools", completion("42", usage=USAGE)), {}, "warn +tool calls .*sent no call"),
        (unless("model", completion("Hello")), {}, "warn +usage .*estimates"),
        (unless("temperature", refusal("bad temperature")), {}, "warn +request .*temperature"),
        (healthy, {"context_window": 99_999}, "warn +window .*context_window: 32768"),
    ],
)
def test_each_fault_is_named_with_what_to_change(answer, options, line):
    with serve(answer) as server:
        code, output = examine(server.url, **options)
    assert re.search(f"^{line}", output, re.MULTILINE), output
    assert code == 1 or line.startswith("warn")


def test_nothing_listening():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        code, output = examine(f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert (code, bool(re.search("fail +endpoint +Cannot reach", output))) == (1, True)


def install(name, entry_points=""):
    folder = Path(f"site/{name}-0.6.0.dist-info")
    folder.mkdir(parents=True)
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 0.6.0\n")
    (folder / "entry_points.txt").write_text(entry_points)


def test_a_broken_plugin_a_clash_and_no_model():
    install("qitos")
    install("acme", "[qitos]\nacme = acme_is_missing\n")
    outcome = qitos_doctor(PYTHONPATH=str(Path("site").resolve()))
    assert outcome.returncode == 1
    for advice in ("pip uninstall qitos", "QITOS_DISABLE_PLUGINS=acme", "OPENAI_BASE_URL"):
        assert advice in outcome.stdout


def test_a_bad_config_exits_with_2():
    Path("agent.yaml").write_text("model: {use: vllm, temperatur: 1}")
    outcome = qitos_doctor("agent.yaml")
    assert (outcome.returncode, "temperature" in outcome.stderr) == (2, True)
