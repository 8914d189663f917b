"""Whatever a run starts has ended by the time that the run ends, or that its resume begins."""

import json
import os
import signal
import subprocess
import sys
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from qitos import tool
from qitos.core.host import HostEnv
from qitos.core.host._process import HostProcessOps
from qitos.tracing._files import is_alive
from qitos.tracing._writer import RunFiles
from support.agents import CallsInOrder
from support.waiting import wait_for_end, wait_until

ESCAPES = {
    "background": "{} >/dev/null 2>&1 &",
    "pipeline": "({} | cat) >/dev/null 2>&1 &",
    "nohup": "nohup {} >/dev/null 2>&1 &",
    "deaf": "(trap '' TERM HUP; {}) >/dev/null 2>&1 &",
    "daemon": "(setsid {} >/dev/null 2>&1 &);",
    "no variables": "(env -i setsid {} >/dev/null 2>&1 &);",
}
NO_FILES = """python -c "from subprocess import *; Popen('{}'.split(), start_new_session=1)"; """

VICTIM = """
import json, multiprocessing, sys, threading, time
from qitos import tool
from qitos.kit import ReActAgent
from qitos.plugins import create

spec, command = json.loads(sys.argv[1]), sys.argv[2]
env = create("env", spec, workspace_root="workspace")

@tool
def work(process_ops):
    if env.has_ops("terminal"):
        env.terminal.send(command + "\\n", 0)
    else:  # from a thread that then ends, as a tool with a timeout does
        thread = threading.Thread(target=process_ops.start, args=[command])
        thread.start()
        thread.join()
    worker = multiprocessing.get_context("fork").Process(target=time.sleep, args=[300])
    worker.start()
    print(worker.pid, flush=True)
    time.sleep(300)

agent = ReActAgent(llm=lambda messages: "Action: work()", toolset=[work])
agent.run("Go.", env=env, trace_logdir="runs")
"""


def count(sleeper):
    lines = [process.info["cmdline"] for process in psutil.process_iter(["cmdline"])]
    return sum(line[1:] == [sleeper.seconds] for line in lines if line)


@pytest.mark.parametrize(
    ("spec", "kill", "number"),
    [
        ("host", os.kill, signal.SIGKILL),
        ("host", os.killpg, signal.SIGKILL),
        ("host", os.kill, signal.SIGTERM),
        ("host", os.kill, signal.SIGHUP),
        ("tmux", os.kill, signal.SIGKILL),
        ("sandbox", os.kill, signal.SIGKILL),
        ("busybox", os.kill, signal.SIGKILL),
    ],
    indirect=["spec"],
)
def test_a_resume_begins_when_nothing_is_left(spec, kill, number, workspace, sleeper):
    forms = [*ESCAPES.values(), *([NO_FILES] if spec["use"] == "host" else []), "{}"]
    if spec["use"] == "tmux":  # its server closes every file, which leaves the variables alone
        forms.remove(ESCAPES["no variables"])
    if spec["use"] == "container":  # Debian's busybox has no nohup
        forms.remove(ESCAPES["nohup"])
    command = " ".join(form.format(f"/bin/{sleeper.command}") for form in forms)
    argv = [sys.executable, "-c", VICTIM, json.dumps(spec), command]
    with subprocess.Popen(argv, stdout=subprocess.PIPE, start_new_session=True) as victim:
        forked = psutil.Process(int(victim.stdout.readline()))
        try:
            wait_until(lambda: count(sleeper) == len(forms))
            (run_dir,) = Path("runs").iterdir()
            started = set(psutil.Process(victim.pid).children(recursive=True)) - {forked}
            kill(victim.pid, number)
            wait_until(lambda: not is_alive(run_dir))
            RunFiles.reopen(run_dir).close()
            assert count(sleeper) == 0
            wait_for_end(started)
        finally:
            victim.kill()
            with suppress(psutil.NoSuchProcess):
                forked.kill()


@pytest.mark.parametrize("form", [*ESCAPES.values(), NO_FILES], ids=[*ESCAPES, "no files"])
def test_an_ordinary_end_takes_what_was_left_running(form, workspace, sleeper):
    @tool
    def work(process_ops):
        process_ops.run(form.format(sleeper.command))
        wait_until(sleeper.running)
        return process_ops.run("echo next").stdout, sleeper.running()

    before = set(psutil.Process().children())
    agent = CallsInOrder([("work", {})], toolset=[work])
    result = agent.run("Go.", return_state=True, workspace=str(workspace))
    assert result.records[0].action_results == [["next\n", True]]
    assert not sleeper.running() and set(psutil.Process().children()) <= before


def test_a_run_ends_its_own_commands_and_no_others(workspace, sleeper):
    @tool
    def work():
        HostProcessOps(workspace).start(sleeper.command)  # ops that nobody closes
        wait_until(lambda: count(sleeper) == 3)

    with (
        closing(HostEnv(workspace)) as other,
        subprocess.Popen(sleeper.command.split()) as stranger,
    ):
        try:
            other.get_ops("process").run(ESCAPES["daemon"].format(sleeper.command))
            CallsInOrder([("work", {})], toolset=[work]).run("Go.")
            assert count(sleeper) == 2
        finally:
            stranger.kill()


def test_a_killed_command_takes_no_further_step(workspace):
    ops = HostProcessOps(workspace)
    ops.run("(setsid sh -c 'sleep 300 | (touch began; cat; touch paid); touch paid' &)")
    wait_until((workspace / "began").exists)
    ops.close()
    assert not (workspace / "paid").exists()


MCP_VICTIM = """
import sys, time
from qitos.kit import ReActAgent
from qitos.plugins import create

def model(messages):
    print(flush=True)
    time.sleep(300)

script = f'(setsid {sys.argv[1]} &); "$0" "$1"; {sys.argv[1]}'
tools = create("toolset", "mcp", command="sh", args=["-c", script, sys.executable, sys.argv[2]])
ReActAgent(llm=model, toolset=[tools]).run("Go.", trace_logdir="runs")
"""


def test_an_mcp_server_that_outlasts_its_input_ends_with_a_killed_run(sleeper):
    server = Path(__file__).parents[1] / "mcp_bridge" / "plain_server.py"
    argv = [sys.executable, "-c", MCP_VICTIM, sleeper.command, server]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as victim:
        try:
            assert victim.stdout.readline()
            wait_until(sleeper.running)
            started = psutil.Process(victim.pid).children(recursive=True)
        finally:
            victim.kill()
    RunFiles.reopen(next(Path("runs").iterdir())).close()
    assert not sleeper.running()
    wait_for_end(started)


ADOPTER = """
import ctypes, os, time
from qitos.sdk import HostEnv

ctypes.CDLL(None).prctl(36, 1, 0, 0, 0)  # orphans fall to us, as to a container's first process
env = HostEnv(".")
env.reset()
daemon = "(env -i setsid sh -c 'echo $$ >pid; exec sleep 20' >/dev/null 2>&1 &)"
env.get_ops("process").run(daemon + "; until [ -s pid ]; do sleep 0.01; done")
env.close()
print(os.WIFSIGNALED(os.waitpid(int(open("pid").read()), 0)[1]))
"""


def test_an_orphan_that_falls_to_the_run_itself_ends_with_it():
    assert subprocess.check_output([sys.executable, "-c", ADOPTER], text=True) == "True\n"
