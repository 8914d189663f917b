"""Workers and whole commands that die, as real processes."""

import re
import shutil
import signal
import subprocess
import sys
import threading
import time
import urllib.request
from pathlib import Path

import pytest

from qitos.bench import run_experiment
from qitos.tracing._files import is_alive

QITOS_BENCH = [sys.executable, "-m", "qitos", "bench"]


def test_a_killed_worker_costs_one_retry_and_no_row(experiment, server, rows):
    shutil.copy(Path(__file__).with_name("crashing_tools.py"), "process_tools.py")
    path = experiment(tasks=4, concurrency=2, config={"toolsets": ["process_tools:tools"]})
    run_experiment(path, "threads")
    Path("kill-2").write_text("once")
    tally = run_experiment(path, "out", executor="processes")
    assert (tally.passed, tally.retries, len(server.requests)) == (4, 1, 16)
    timeless = [[row | {"latency_seconds": 0} for row in rows(f)] for f in ("out", "threads")]
    assert timeless[0] == timeless[1]


def test_a_trial_that_always_kills_its_worker_is_an_error(experiment, rows):
    shutil.copy(Path(__file__).with_name("crashing_tools.py"), "deadly_tools.py")
    Path("kill-1").write_text("always")
    path = experiment(
        tasks=2, concurrency=1, retries=0, config={"toolsets": ["deadly_tools:tools"]}
    )
    run_experiment(path, "out", executor="processes")
    assert [row["success"] for row in rows()] == [False, True]
    assert rows()[0]["metadata"]["error"] == "The worker process ended with the status -9."


@pytest.mark.parametrize(
    ("executor", "stop", "status"),
    [
        ("threads", signal.SIGINT, 130),
        ("threads", signal.SIGKILL, -9),
        ("processes", signal.SIGTERM, 143),
        ("processes", signal.SIGKILL, -9),
    ],
)
def test_an_interrupted_trial_resumes_from_its_journal(
    experiment, server, rows, executor, stop, status
):
    reached, released = threading.Event(), threading.Event()

    def hold(request):
        if request.json["messages"][-1]["content"] == "Observation: 4":
            reached.set()
            released.wait(60)

    server.intercept = hold
    command = [*QITOS_BENCH, "run", experiment(concurrency=1), "-o", "out", "--executor", executor]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert reached.wait(60)
            process.send_signal(stop)
            time.sleep(0.5)
            released.set()
            said = process.communicate(timeout=60)[1]  # a worker holds the pipe until it has ended
        finally:
            process.kill()
    assert process.returncode == status and "Traceback" not in said
    assert not any(map(is_alive, Path("out/runs").iterdir())) and len(rows()) < 3
    run_experiment("e.json", "out")
    assert [(row["task_id"], row["success"]) for row in rows()] == [(f"t{n}", True) for n in "123"]
    asked = [request.json["messages"][-1]["content"] for request in server.requests]
    assert asked.count("Double 1") == asked.count("Double 2") == 1


def test_replay_opens_the_chosen_trial(bench, experiment, rows):
    bench("run", experiment(), "-o", "out")
    assert 'no task "t9"' in bench("replay", "out", "t9", status=2).stderr
    assert "no epoch 1" in bench("replay", "out", "t2", "--epoch", 1, status=2).stderr
    command = [*QITOS_BENCH, "replay", "out", "t2", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT) as process:
        try:
            (url,) = re.findall(r"http://127\.0\.0\.1:\S+", process.stdout.readline().decode())
            with urllib.request.urlopen(url, timeout=60) as page:
                assert Path(rows()[1]["trace_run_dir"]).name in page.url + page.read().decode()
        finally:
            process.kill()
