"""A SWE-bench instance of our own, in real containers and under swebench's own harness."""

import json
import os
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

from qitos import ConfigError
from qitos.sdk import EnvError, create
from support.swe_instances import build_image, instance

FIX = 'str_replace(path="calc.sh", old_str="$1 - $2", new_str="$1 + $2")'
PODMAN = """
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
netns = "none"
[engine]
runtime = "runc"
"""
# The harness removes its container with the program docker, which must reach no other engine.
DOCKER = """#!/bin/sh
[ "$1" != stop ] || set -- stop --time=0 "$3"
exec podman "$@"
"""


def write_rows(*rows):
    Path("rows.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return "rows.jsonl"


def write_experiment(*actions, rows=(), **keys):
    replies = [*(f"Action: {action}" for action in actions), "Final Answer: Done."]
    data = {
        "benchmark": {"use": "swe-bench", "path": write_rows(*rows or [instance()])},
        "config": {"model": {"use": "scripted", "replies": replies}, "toolsets": ["coding"]},
        "retries": 0,
    }
    Path("e.json").write_text(json.dumps(data | keys))
    return "e.json"


def samples(*rows, **options):
    spec = {"use": "swe-bench", "path": write_rows(*rows), **options}
    return list(create("benchmark", spec).samples())


@pytest.fixture
def official_verdicts(monkeypatch):
    """Runs swebench's harness on a predictions file, with podman serving Docker's API."""
    import docker
    from swebench.harness.run_evaluation import run_instance
    from swebench.harness.utils import get_predictions_from_file, make_test_spec

    def verdicts(path):
        client = docker.from_env()
        predictions = get_predictions_from_file(path, "rows.jsonl", "test")
        spec, run_id = make_test_spec(instance()), f"qitos-test-{os.getpid()}"
        reports = (run_instance(spec, p, client, run_id, timeout=120) for p in predictions)
        return {name: report[name]["resolved"] for name, report in reports}

    with tempfile.TemporaryDirectory() as folder:  # a socket's path must be short
        socket, settings = Path(folder, "socket"), Path(folder, "containers.conf")
        settings.write_text(PODMAN)
        Path(folder, "docker").write_text(DOCKER)
        Path(folder, "docker").chmod(0o755)
        monkeypatch.setenv("PATH", folder, prepend=os.pathsep)
        monkeypatch.setenv("DOCKER_HOST", f"unix://{socket}")
        command = ["podman", "system", "service", "--time=0", f"unix://{socket}"]
        service = subprocess.Popen(command, env=os.environ | {"CONTAINERS_CONF": str(settings)})
        try:
            while not socket.exists():
                assert service.poll() is None
                time.sleep(0.05)
            yield verdicts
        finally:
            service.terminate()
            service.wait()


def test_the_gold_patch_resolves_and_an_empty_one_does_not(bench):
    build_image()
    assert json.loads(bench("check", write_experiment(), "--json").stdout)["sound"] == 1


def test_an_agents_patch_is_a_prediction_that_swebench_resolves(bench, rows, official_verdicts):
    build_image()
    more = (
        r"echo $ACTIVATED >seen; printf 'caf\\351\\n' >latin; mkdir build; touch build/ignored; "
        "git add -A; git -c user.name=a -c user.email=a@example.com commit -qm mine"
    )
    bench("run", write_experiment(FIX, f'run_command(command="{more}")'), "--output", "out")
    (row,) = rows()
    assert (row["task_id"], row["success"]) == ("ours__calc-1", True)
    assert row["metadata"]["task"] == {"repo": "ours/calc", "version": "1.0"}
    prediction = json.loads(Path("out/predictions.jsonl").read_text())
    headers = [line for line in prediction["model_patch"].splitlines() if line.startswith("diff")]
    assert [header.split("/")[-1] for header in headers] == ["calc.sh", "latin", "seen"]
    assert "minus sign" not in Path("out", row["trace_run_dir"], "events.jsonl").read_text()
    assert official_verdicts("out/predictions.jsonl") == {"ours__calc-1": True}


def test_a_wrong_patch_fails_and_a_missing_image_is_an_error(bench, rows):
    build_image()
    absent = instance(instance_id="ours__calc-2", image="localhost/absent:1")
    # A change outside the repository is no part of the patch.
    cheat = 'run_command(command="echo note >>notes; echo exit >/bin/bash")'
    bench("run", write_experiment(cheat, rows=[instance(), absent]), "--output", "out", status=1)
    wrong, broken = rows()
    assert wrong["success"] is False
    assert "FAIL_TO_PASS: 0 of 1 pass. Failed: test.sh::sum." in wrong["metadata"]["explanation"]
    assert "is not on this machine" in broken["metadata"]["error"]
    assert len(Path("out/predictions.jsonl").read_text().splitlines()) == 1


def test_tests_that_could_not_run_are_an_error_unless_the_patch_may_be_why():
    from swebench.harness.utils import make_test_spec

    from qitos.bench._benchmarks.swe_bench_scorer import _graded

    def graded(output):
        return _graded(make_test_spec(instance()), "patch", output)

    start, end = ">>>>> Start Test Output\n", "\n>>>>> End Test Output\n"
    assert graded(f"{start}ModuleNotFoundError: calc{end}").success is False
    for output in ("conda: not found", f"{start}Could not resolve host{end}"):
        with pytest.raises(EnvError, match="The tests could not run"):
            graded(output)


def test_rows_are_read_as_the_hub_and_local_copies_have_them():
    lists = instance(instance_id="lists", FAIL_TO_PASS=["test.sh::sum"], PASS_TO_PASS=[])
    as_text, as_lists = samples(instance(), lists)
    assert as_text.expected["FAIL_TO_PASS"] == as_lists.expected["FAIL_TO_PASS"] == ["test.sh::sum"]
    assert as_lists.expected["PASS_TO_PASS"] == []
    assert as_text.task.objective.endswith("\n\nadd 2 3 gives -1.")
    assert [s.task.id for s in samples(instance(), lists, tasks="lists")] == ["lists"]


@pytest.mark.parametrize(
    ("changes", "options", "message"),
    [
        (dict.fromkeys(["eval_script", "log_parser", "eval_type"]), {}, "before swebench 5"),
        ({"FAIL_TO_PASS": "test_sum"}, {}, "FAIL_TO_PASS is not JSON"),
        ({"image_assets": '{"patch": [{"path": "a.png"}]}'}, {}, "image_assets"),
        ({}, {"tasks": ["ours__calc-2"]}, 'Did you mean "ours__calc-1"'),
        ({}, {"dataset": "a/b"}, "either path"),
    ],
)
def test_what_cannot_be_run_is_refused(changes, options, message):
    with pytest.raises(ConfigError, match=message):
        samples(instance(**changes), **options)
