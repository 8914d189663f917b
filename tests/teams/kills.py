"""Kills a template at points all through its run, and resumes it. Usage: -m teams.kills NAME"""

import itertools
import logging
import os
import random
import signal
import sys
import tempfile
from pathlib import Path

from teams.standins import solvable, turns

import qitos
from qitos import AgentRegistry, AgentSpec
from qitos.core.errors import TraceError
from qitos.kit import ReActAgent
from qitos.tracing import TraceWriter
from support.crashing import _signal_at_call

KILLS = int(os.environ.get("KILLS", 12))
AT_ONCE = 3


def logged(model):
    def call(messages):
        with open("calls.log", "a") as log:
            log.write(".")
        return model(messages)

    return call


def team():
    """Fans out to three workers, then hands off."""

    def model(messages):
        if not turns(messages):
            return f"Action: fanout(tasks={[{'agent': 'b', 'task': task} for task in 'xyz']})"
        return "Action: transfer_to_b()"

    member = ReActAgent(llm=logged(lambda messages: f"Final Answer: {turns(messages)}"))
    registry = AgentRegistry([AgentSpec("b", "", member, "full")])
    tools = [registry.get_fanout_tool(), *registry.get_handoff_tools()]
    return ReActAgent(llm=logged(model), toolset=tools), {}, "2"


def go(name):
    agent, options, answer = team() if name == "team" else solvable(name, logged)
    result = None
    if Path("run").exists():
        try:
            result = qitos.resume("run", agent, **options)
        except TraceError:
            assert not Path("calls.log").exists(), "a run that made a call must be resumable"
            os.rename("run", "never-begun")
    result = result or agent.run("Go.", return_state=True, trace=TraceWriter(".", "run"), **options)
    assert result.final_result == answer, (result.final_result, result.error)
    assert qitos.rerun("run", agent).matched
    return result


def was_killed(name, point):
    if (pid := os.fork()) == 0:
        try:
            _signal_at_call(point, signal.SIGKILL)
            go(name)
        finally:
            os._exit(0)
    return os.waitpid(pid, 0)[1] != 0


def count_calls(name):
    """How many function calls within QitOS a run makes on its main thread, up to its rerun."""
    calls, rerun = itertools.count(), qitos.rerun.__code__

    def watch(frame, event, argument):
        if frame.f_code is rerun:
            sys.setprofile(None)
        elif frame.f_code.co_filename.startswith(os.path.dirname(qitos.__file__)):
            next(calls)

    sys.setprofile(watch)
    go(name)
    return next(calls)


def main(name):
    logging.disable()
    home, seeded, kills = os.getcwd(), random.Random(7), 0

    def move():
        os.chdir(tempfile.mkdtemp(dir=home))

    move()
    whole, model_calls = go(name), Path("calls.log").stat().st_size
    move()
    stride = count_calls(name) // KILLS
    for index in range(KILLS):
        move()
        point = index * stride + seeded.randrange(stride)
        print("killed at", point, flush=True)
        kills += was_killed(name, point)
        result = go(name)
        assert Path("calls.log").stat().st_size - model_calls in range(AT_ONCE + 1)
        assert result.step_count == whole.step_count
    print(kills)


if __name__ == "__main__":
    main(sys.argv[1])
