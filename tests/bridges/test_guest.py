"""A config in another tool's sandbox. benchmarks/harbor_agent.py runs this under real Harbor."""

import asyncio
import contextvars
import time
from pathlib import Path

import psutil
import pytest

import qitos
from qitos.bridges._guest import Guest
from qitos.config import Config
from qitos.envs._remote_process import killing
from qitos.qita._forks import fork_view
from qitos.qita.run import RunDir
from qitos.sdk import RunFolder
from support.doors import door_to
from support.programs import require_program
from support.waiting import is_alive

SERVICE = "echo $$ >pid; exec sleep 60"
TRIAL = contextvars.ContextVar("trial")


def scripted(*actions):
    return {"use": "scripted", "replies": [*(f"Action: {a}" for a in actions), "Final Answer: Ok."]}


async def visit(**config):
    async def execute(command):
        assert TRIAL.get() == "this one"
        return await asyncio.to_thread(door_to("box"), command)

    Path("box").mkdir(exist_ok=True)
    TRIAL.set("this one")
    return await Guest(Config(config)).run("Do it.", execute, Path("traces/run").absolute())


def service():
    while not (Path("box/pid").exists() and (pid := Path("box/pid").read_text())):
        time.sleep(0.05)
    return int(pid)


def test_a_team_works_in_the_sandbox_and_its_trace_reruns():
    helper = {"model": scripted('run_command(command="cp made copied")'), "toolsets": ["shell"]}
    model = scripted('write_file(path="made", content="hi")', 'delegate_to_helper(task="Copy.")')
    local = {"env": "sandbox", "workspace": "elsewhere", "snapshots": True}
    team = {"members": {"helper": helper}}
    result = asyncio.run(visit(model=model, toolsets=["coding"], team=team, **local))
    assert (result.final_result, Path("box/copied").read_text()) == ("Ok.", "hi")
    assert qitos.rerun("traces/run").matched
    with pytest.raises(qitos.ConfigError, match="used the env RemoteEnv"):
        qitos.fork("traces/run", step=1)  # which must not go on on this machine


@pytest.mark.parametrize(
    ("toolset", "action"),
    [
        ("shell", f"run_command(command=\"sh -c '{SERVICE}' &\")"),
        ("terminal", f"send_terminal_keys(keystrokes=\"sh -c '{SERVICE}'\\n\", duration_sec=0)"),
    ],
    ids=["shell", "terminal"],
)
def test_a_service_outlives_the_run(toolset, action):
    require_program("tmux")
    assert asyncio.run(visit(model=scripted(action), toolsets=[toolset])).final_result == "Ok."
    process = psutil.Process(service())
    time.sleep(0.3)
    assert is_alive(process.pid)
    # As the harness removes its sandbox.
    env_mark = process.environ()["QITOS_COMMAND"][:16]
    door_to("box")(f"{killing(env_mark)}rm -rf /tmp/.qitos-{env_mark}*")
    assert qitos.rerun("traces/run").matched


def test_a_cancelled_run_ends_its_command_and_leaves_a_whole_trace():
    async def cancel_it():
        model = scripted(f'run_command(command="{SERVICE}")')
        visiting = asyncio.create_task(visit(model=model, toolsets=["shell"]))
        pid = await asyncio.to_thread(service)
        visiting.cancel()
        with pytest.raises(asyncio.CancelledError):
            await visiting
        assert RunFolder("traces/run").manifest()["status"] == "interrupted"
        assert not is_alive(pid)

    asyncio.run(cancel_it())


def test_an_env_that_cannot_be_a_guest_is_refused():
    with pytest.raises(qitos.ConfigError, match='"text-web" cannot act'):
        Guest(Config({"model": scripted(), "env": "text-web"}))


def test_qita_offers_no_fork_of_a_run_whose_sandbox_is_gone():
    run_dir = asyncio.run(visit(model=scripted())).run_dir
    with pytest.raises(qitos.ConfigError, match="Pass it again"):
        qitos.fork(run_dir, step=0)
    assert fork_view(RunDir(run_dir)) == {"fork_command": None}
