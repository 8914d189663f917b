"""Starting without a program, losing a back end, being killed and being resumed."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest

import qitos
from qitos import tool
from qitos.core.errors import EnvError
from qitos.core.message import content_text
from qitos.kit import ReActAgent
from qitos.plugins import create
from support.agents import CallsInOrder
from support.waiting import is_alive, wait_until

EVERY_BACKEND = ["sandbox", "busybox", "tmux", "desktop"]


def no_model(messages, **options):
    pytest.fail("The model was called.")


@pytest.mark.parametrize(
    ("spec", "hidden", "remedy"),
    [
        ("sandbox", ["bwrap"], "apt install bubblewrap"),
        ("busybox", ["podman"], "apt install podman"),
        ("tmux", ["tmux"], "apt install tmux"),
        ("desktop", ["Xvfb", "xdotool"], "apt install xvfb xdotool"),
    ],
    indirect=["spec"],
)
def test_a_missing_program_is_named_before_any_model_call(
    spec, hidden, remedy, workspace, tmp_path, monkeypatch
):
    (tmp_path / "bin").mkdir()
    for name in {"sh", "bash", "mktemp", "rm", "tmux", "openbox", "dbus-daemon"} - set(hidden):
        (tmp_path / "bin" / name).symlink_to(shutil.which(name) or name)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    result = ReActAgent(llm=no_model).run("Go.", 1, True, env=spec, workspace=str(workspace))
    assert result.state.stop_reason == "unrecoverable_error"
    assert remedy in result.error and hidden[0] in result.error


@pytest.mark.parametrize(
    ("toolset", "spec", "names"),
    [
        ("terminal", "sandbox", ["send_terminal_keys", "terminal", "SandboxEnv"]),
        ("computer-use", "tmux", ["click", "gui", "TmuxEnv"]),
    ],
    indirect=["spec"],
)
def test_a_tool_without_its_ops_is_a_mismatch(toolset, spec, names, workspace):
    agent = ReActAgent(llm=no_model, toolset=[toolset])
    result = agent.run("Go.", 1, True, env=spec, workspace=str(workspace))
    assert result.state.stop_reason == "env_capability_mismatch"
    assert all(name in result.error for name in names)


def kill_backend(env, use):
    """Kill the one program that this test's own env rests on."""
    if use == "container":
        subprocess.run(["podman", "kill", env.container_name], check=True, capture_output=True)
    elif use == "tmux":
        ask = ["tmux", "-S", env.terminal.socket_path, "display-message", "-p", "#{pid}"]
        os.kill(int(subprocess.check_output(ask)), signal.SIGKILL)
    else:
        ours = [p for p in psutil.Process().children(recursive=True) if is_alive(p)]
        if use == "sandbox":
            (victim,) = [child for p in ours if p.name() == "bwrap" for child in p.children()]
        else:
            (victim,) = [p for p in ours if p.name() == "Xvfb"]
        victim.kill()


def traces_of(env):
    """Files and folders that exist only while the env does."""
    paths = [getattr(getattr(env, "terminal", None), "socket_path", None)]
    paths.append(getattr(env, "variables", {}).get("XDG_RUNTIME_DIR"))
    return [path for path in paths if path]


@pytest.mark.parametrize("spec", EVERY_BACKEND, indirect=True)
def test_a_back_end_that_dies_ends_the_run(spec, workspace, sleeper):
    env = create("env", spec, workspace_root=str(workspace))
    paths = []

    @tool
    def work(process_ops):
        paths.extend(traces_of(env))
        process_ops.start(sleeper.command)
        wait_until(sleeper.running)
        kill_backend(env, spec["use"])
        return process_ops.run("sleep 0.2").returncode

    agent = CallsInOrder([("work", {})], toolset=[work])
    result = agent.run("Go.", return_state=True, env=env)
    assert result.state.stop_reason == "unrecoverable_error" and "has died" in result.error
    assert not sleeper.running() and not any(map(os.path.exists, paths))


@pytest.mark.parametrize("spec", ["tmux"], indirect=True)
def test_a_death_cuts_a_long_wait_short(spec, workspace):
    with closing(create("env", spec, workspace_root=str(workspace))) as env:
        env.reset()
        with pytest.raises(EnvError, match="terminal has died"):
            env.terminal.send(f"tmux -S {env.terminal.socket_path} kill-server; sleep 600\n", 600)


VICTIM = """
import json, sys
from qitos.kit import ReActAgent
from qitos.plugins import create

env, call = create("env", json.loads(sys.argv[1]), workspace_root="workspace"), sys.argv[2]

def model(messages, **options):
    paths = [env.terminal.socket_path] if env.has_ops("terminal") else []
    paths += [env.variables["XDG_RUNTIME_DIR"]] if env.has_ops("gui") else []
    print(json.dumps([paths, getattr(env, "container_name", None)]), flush=True)
    return call

ReActAgent(llm=model, toolset=[sys.argv[3]]).run("Go.", env=env, trace_logdir="runs")
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill-9"])
@pytest.mark.parametrize("spec", EVERY_BACKEND, indirect=True)
def test_a_killed_run_leaves_nothing_and_its_resume_is_told(spec, number, workspace, sleeper):
    if spec["use"] in ("tmux", "desktop"):
        keys = f"nohup {sleeper.command}\\n"
        toolset, call = "terminal", f'send_terminal_keys(keystrokes="{keys}", duration_sec=200)'
    else:
        toolset, call = "coding", f'run_command(command="{sleeper.command}")'
    argv = [sys.executable, "-c", VICTIM, json.dumps(spec), f"Action: {call}", toolset]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as victim:
        try:
            paths, container = json.loads(victim.stdout.readline())
            wait_until(sleeper.running)
            started = psutil.Process(victim.pid).children(recursive=True)
            assert started and all(map(os.path.exists, paths))
            victim.send_signal(number)
            victim.wait(60)
        finally:
            victim.kill()

    wait_until(lambda: not any(map(is_alive, started)) and not sleeper.running())
    assert not any(map(os.path.exists, paths))
    if container:
        wait_until(lambda: subprocess.run(["podman", "container", "exists", container]).returncode)
    if number == signal.SIGKILL:
        assert_resume_is_told(spec, toolset, workspace)


def assert_resume_is_told(spec, toolset, workspace):
    turns = []

    def model(messages, **options):
        turns.append(content_text(messages[-1]["content"]))
        return "Final Answer: resumed"

    env = create("env", spec, workspace_root=str(workspace))
    (run_dir,) = Path("runs").iterdir()
    result = qitos.resume(run_dir, ReActAgent(llm=model, toolset=[toolset]), env=env)
    assert result.final_result == "resumed", result.error
    assert env.lost_on_resume in turns[0]
