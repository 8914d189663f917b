"""The time budget and timeouts cut any call short, and the run still reruns and resumes."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import qitos
from qitos import ToolRegistry, tool
from qitos.core.effects import effect, emit
from qitos.core.env import Env, EnvObservation, EnvStepResult
from qitos.core.errors import Cancelled, ToolError
from qitos.core.memory import Memory
from qitos.engine import RuntimeBudget
from qitos.kit import ReActAgent


@pytest.fixture(params=["main thread", "other thread"])
def call(request):
    if request.param == "main thread":
        yield lambda function: function()
    else:
        with ThreadPoolExecutor(1) as pool:
            yield lambda function: pool.submit(function).result()


class Scene:
    """An agent with every kind of call, of which the one named ``stuck`` hangs until released."""

    def __init__(self, stuck=None):
        self.release, self.threads = threading.Event(), set()

        def reach(place):
            self.threads.add(threading.get_ident())
            if place == stuck:
                self.release.wait(60)

        def model(messages):
            reach("model")
            has_acted = any(message["role"] == "assistant" for message in messages)
            return "Final Answer: done" if has_acted else "Action: push()"

        class Maze(Env):
            def reset(self, task=None, workspace=None, **kwargs):
                reach("reset")
                self.db = sqlite3.connect(":memory:")
                return EnvObservation()

            def observe(self, state=None):
                reach("observe")
                return EnvObservation()

            def step(self, action, state=None):
                reach("step")
                return EnvStepResult(EnvObservation({"at": self.db.execute("select 7").fetchone()}))

            def close(self):
                reach("close")

        class Notes(Memory):
            def append(self, item):
                reach("memory")

            def retrieve(self, query=None, state=None, observation=None):
                return []

        class Agent(ReActAgent):
            def decide(self, state, observation):
                effect("look", lambda: reach("effect"), idempotent=True)

        self.agent = Agent(llm=model, memory=Notes())
        self.options = {
            "env": Maze(),
            "permissions": {"ask": ["push"]},
            "approve": lambda request: reach("approver") or True,
        }

    def run(self, seconds):
        budget = RuntimeBudget(max_runtime_seconds=seconds)
        return self.agent.run(
            "Go.", return_state=True, trace_logdir="runs", budget=budget, **self.options
        )


@pytest.mark.parametrize(
    "stuck", ["model", "reset", "step", "observe", "effect", "memory", "approver"]
)
def test_the_budget_cuts_a_call_short(stuck, call):
    scene = Scene(stuck)
    result = call(lambda: scene.run(0.5))
    scene.release.set()
    assert result.stop_reason == "budget_time" and result.runtime_seconds < 60
    assert qitos.rerun(result.run_dir, scene.agent, **scene.options).matched

    more = RuntimeBudget(max_runtime_seconds=600)
    resumed = qitos.resume(result.run_dir, scene.agent, budget=more, **scene.options)
    assert resumed.final_result == "done", resumed.error
    assert qitos.rerun(result.run_dir, scene.agent, **scene.options).matched


def test_a_budget_keeps_all_calls_on_one_thread(call):
    scene = Scene()
    result = call(lambda: scene.run(600))
    assert result.records[0].action_results[0]["observation"] == {"at": [7]}
    assert len(scene.threads) == 1


def test_without_a_limit_calls_stay_on_the_callers_thread(call):
    scene = Scene()
    assert call(lambda: (scene.run(None), {threading.get_ident()})[1]) == scene.threads


def replying(*replies):
    return lambda messages: replies[sum(message["role"] == "assistant" for message in messages)]


def test_an_abandoned_call_changes_nothing_later(tmp_path):
    release, ended, done = threading.Event(), threading.Event(), []

    @tool(timeout_s=0.1)
    def late(file_ops):
        release.wait(60)
        emit("late")
        for attempt in (lambda: file_ops.write("late", b"x"), lambda: effect("pay", list)):
            try:
                done.append(attempt())
            except Cancelled:
                done.append("refused")
        ended.set()

    @tool
    def wake():
        release.set()
        return ended.wait(60)

    model = replying("Action: late()", "Action: wake()", "Final Answer: done")
    agent = ReActAgent(llm=model, toolset=[late, wake])
    result = agent.run("Go.", return_state=True, workspace=str(tmp_path))
    assert done == ["refused", "refused"] and not (tmp_path / "late").exists()
    assert "late" not in {event["type"] for event in result.events}


def test_a_composite_times_out_and_replays_as_it_ended():
    release, reached, ended = threading.Event(), threading.Event(), threading.Event()
    paid = []

    def child_model(messages):
        if any(message["role"] == "assistant" for message in messages):
            reached.set()
            release.wait(60)
        return "Action: pay()"

    @tool
    def pay():
        paid.append(1)

    @tool(composite=True, timeout_s=2)
    def consult():
        try:
            effect("note", lambda: "noted")
            return ReActAgent(llm=child_model, toolset=[pay]).run("Pay.")
        finally:
            ended.set()

    @tool
    def wake():
        release.set()
        return ended.wait(60)

    model = replying("Action: consult()", "Action: wake()", "Final Answer: done")
    agent = ReActAgent(llm=model, toolset=[consult, wake])
    first = agent.run("Go.", 2, return_state=True, trace_logdir="runs")
    assert "timed out after 2 seconds" in first.records[0].action_results[0]["error"]
    assert len(paid) == 1 or not reached.is_set()
    again = qitos.rerun(first.run_dir, agent)
    assert again.matched and again.result.total_tokens == first.total_tokens
    assert qitos.resume(first.run_dir, agent, max_steps=3).final_result == "done"
    assert Path(first.run_dir, "events.jsonl").read_text().count('"timed_out":true') == 1


def test_a_timeout_holds_for_a_call_from_another_tool_or_from_no_run():
    release = threading.Event()
    slow = tool(name="slow", timeout_s=0.1)(lambda: release.wait(60))

    @tool
    def outer(runtime_context):
        return runtime_context["registry"].call("slow")

    agent = ReActAgent(llm=replying("Action: outer()", "Final Answer: ok"), toolset=[outer, slow])
    result = agent.run("Go.", return_state=True)
    with pytest.raises(ToolError, match=r"timed out after 0\.1 seconds"):
        ToolRegistry().register(slow).call("slow")
    release.set()
    assert "timed out after 0.1 seconds" in result.records[0].action_results[0]["error"]
