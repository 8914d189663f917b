"""Nearly as many runs at once as the process may open files, each with a request in flight."""

import subprocess
import sys
import threading
from pathlib import Path

import pytest

from qitos import resume
from qitos.kit import ReActAgent
from qitos.sdk import RunFolder, Trace, TraceError
from support import crowd
from support.http import completion, serve
from support.waiting import wait_until

RUNS, FILES = 40, 64  # with the 24 to spare that 1,000 runs have under 1,024


def run_crowd(when_all_wait):
    """Calls back while every run is waiting for its second reply."""
    second = threading.Barrier(RUNS, lambda: when_all_wait(process), timeout=120)

    def answer(request):
        if "Observation" not in request.json["messages"][-1]["content"]:
            return completion("Action: add(a=1, b=2)")
        second.wait()
        return completion("Final Answer: 3")

    with serve(answer) as server:
        server.socket.listen(RUNS)
        command = [sys.executable, "-P", crowd.__file__, str(RUNS), str(FILES), server.url]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
            return process.stdout.read().strip()


def alive():
    return sum(RunFolder(run_dir).is_alive() for run_dir in Path("runs").iterdir())


def agent():
    return ReActAgent(llm=lambda _: "Final Answer: 3", toolset=["math"])


def test_each_run_keeps_its_lock_and_a_whole_trace():
    seen = []

    def look(process):
        seen.append(alive())
        with pytest.raises(TraceError, match="still running"):
            resume(min(Path("runs").iterdir()), agent())

    assert run_crowd(look) == str({"3": RUNS})
    assert seen == [RUNS]
    assert alive() == 0
    for run_dir in Path("runs").iterdir():
        assert Trace(run_dir).manifest["status"] == "completed"
        assert len((run_dir / "steps.jsonl").read_text().splitlines()) == 2


def test_the_locks_die_with_a_killed_process_and_its_runs_resume():
    assert run_crowd(lambda process: process.kill()) == ""
    wait_until(lambda: not alive())
    for run_dir in Path("runs").iterdir():
        assert Trace(run_dir).action_results(0) == [3]
    assert resume(run_dir, agent()).final_result == "3"
