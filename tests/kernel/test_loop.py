import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

import pytest

from qitos import (
    AgentModule,
    ConfigError,
    Decision,
    Engine,
    Env,
    EnvSpec,
    ModelResponse,
    RunSpec,
    StateSchema,
    Task,
    TaskBudget,
    TaskResource,
    tool,
)
from qitos.core.env import EnvObservation, EnvStepResult
from qitos.core.errors import ModelError
from qitos.engine import BranchSelector, RecoveryPolicy, RuntimeBudget, Search, StateValidationGate
from qitos.engine.stop_criteria import MaxStepsCriteria, MaxTokensCriteria, StagnationCriteria
from qitos.kit import ReActAgent
from qitos.tracing import TraceWriter
from support.agents import CallsInOrder, Recorder, manifest_of, react, run

ADD, DONE = "Action: add(a=1, b=2)", "Final Answer: 3"


@dataclass
class Log(StateSchema):
    log: list = field(default_factory=list)


class Logger(AgentModule):
    def init_state(self, task, **kwargs):
        return Log(task=task, **kwargs)

    def reduce(self, state, observation, decision):
        state.log += observation["action_results"]
        return state


def test_a_run_answers_and_leaves_a_trace():
    agent = Logger(llm=Recorder(ADD, DONE), toolset=["math"])
    result = run(agent, run_spec=RunSpec(seed=0, metadata={"arm": "a"}), trace_prefix="exp")
    assert (result.final_result, result.stop_reason, result.step_count) == ("3", "final", 2)
    assert result.records[0].state_diff["log"] == {"before": [], "after": [3]}
    assert Path(result.run_dir).parent == Path("runs").absolute()
    assert result.run_id.startswith("exp_")
    steps = Path(result.run_dir, "steps.jsonl").read_text().splitlines()
    assert [json.loads(line)["action_results"] for line in steps] == [[3], []]
    manifest = manifest_of(result.run_dir)
    assert (manifest["status"], manifest["format_version"]) == ("completed", 2)
    assert [t["name"] for t in manifest["tool_manifest"]] == ["add", "multiply"]
    spec = manifest["run_spec"]
    assert (spec["seed"], spec["metadata"], spec["prompt_protocol"]) == (
        0,
        {"arm": "a"},
        "react_text_v1",
    )
    assert manifest["components"]["protocol"][0]["distribution"] == "qitos-kit"
    assert manifest["summary"]["cost"] is None


def test_only_run_traces_by_default_and_a_trace_is_never_overwritten():
    assert react(DONE).run("x", trace=False) == "3"
    assert Engine(react(DONE)).run("x").run_dir is None
    assert not Path("runs").exists()
    engine = Engine(react(DONE), trace_writer=TraceWriter("out", "one"))
    assert [engine.run("x").run_id for _ in range(2)] == ["one", "one-2"]


@pytest.mark.parametrize(
    ("kwargs", "reason", "steps"),
    [
        ({}, "budget_steps", 10),
        ({"max_steps": 25}, "budget_steps", 25),
        ({"engine_kwargs": {"budget": RuntimeBudget(max_steps=12)}}, "budget_steps", 12),
        ({"budget": RuntimeBudget(max_tokens=250)}, "budget_tokens", 3),
        (
            {"task": Task("t", "x", budget=TaskBudget(max_steps=2)), "budget": RuntimeBudget(5)},
            "budget_steps",
            2,
        ),
        ({"stop_criteria": [MaxStepsCriteria(4)]}, "max_steps", 4),
        ({"stop_criteria": [MaxTokensCriteria(100)]}, "budget_tokens", 1),
        ({"stop_criteria": [StagnationCriteria(2)]}, "stagnation", 3),
    ],
)
def test_limits(kwargs, reason, steps):
    result = run(react(ModelResponse(ADD, usage={"total_tokens": 100})), **kwargs)
    assert (result.stop_reason, result.step_count) == (reason, steps)
    assert not result.task_result.success
    assert manifest_of(result.run_dir)["status"] == "stopped"


def test_the_time_budget_cuts_a_stuck_tool_short():
    release = threading.Event()
    agent = CallsInOrder(
        [("stuck", {})] * 2, toolset=[tool(name="stuck")(lambda: release.wait(60))]
    )
    result = run(agent, budget=RuntimeBudget(max_runtime_seconds=0.2))
    release.set()
    assert (result.stop_reason, result.step_count) == ("budget_time", 1)


def test_max_cost_needs_a_price():
    with pytest.raises(ConfigError, match="max_cost needs a price"):
        run(react(ADD), budget=RuntimeBudget(max_cost=1))
    priced = {"text": ADD, "usage": {"total_tokens": 5, "cost": 0.4}}
    agent = ReActAgent(llm={"use": "scripted", "replies": [priced] * 9}, toolset=["math"])
    result = run(agent, budget=RuntimeBudget(max_cost=1))
    assert (result.stop_reason, result.cost) == ("budget_cost", pytest.approx(1.2))


@pytest.mark.parametrize(
    ("task", "problem"),
    [
        (Task("t", " "), "no objective"),
        (Task("t", "x", budget=TaskBudget(max_steps=0)), "must be positive"),
        (Task("t", "x", resources=[TaskResource("file", "gone.csv")]), "gone.csv"),
        (Task("t", "x", resources=[TaskResource("dir", ".", mount_to="../out")]), "inside"),
    ],
)
def test_an_invalid_task_stops_before_any_model_call(task, problem):
    agent = react(DONE)
    result = run(agent, task, workspace=".")
    assert (result.stop_reason, agent.llm.requests) == ("task_validation_failed", [])
    assert problem in result.error


def test_a_task_brings_its_env_resources_and_inputs(tmp_path):
    Path("data.csv").write_text("a,b")
    Path("work").mkdir()
    resource = TaskResource("file", str(tmp_path / "data.csv"), mount_to="in/data.csv")
    task = Task("t", "Read it.", {"n": 3}, [resource], EnvSpec("host", {"workspace_root": "work"}))
    agent = react("Action: read_file(path='in/data.csv')", DONE, toolset=["codebase"])
    assert run(agent, task).records[0].action_results[0]["content"] == "a,b"
    assert agent.llm.said(0) == 'Read it.\n\nInputs: {"n": 3}'


def test_the_validation_gate_names_the_phase():
    def stays_empty(state):
        assert not state.log, "the log grew"

    agent = Logger(llm=Recorder(ADD), toolset=["math"])
    result = run(agent, engine_kwargs={"validation_gate": StateValidationGate([stays_empty])})
    assert result.stop_reason == "unrecoverable_error"
    assert "after reduce: the log grew" in result.error


def test_recovery_tries_again_without_repeating_the_turn():
    seen = []
    agent = react(ConnectionError("reset"), TimeoutError(), DONE)
    recovery = {
        "recovery_policy": RecoveryPolicy(backoff_seconds=0.001),
        "recovery_handler": lambda state, phase, error: seen.append((phase, type(error))),
    }
    result = run(agent, engine_kwargs=recovery)
    assert (result.final_result, result.step_count) == ("3", 1)
    assert seen == [("decide", ConnectionError), ("decide", TimeoutError)]
    assert agent.llm.requests[0] == agent.llm.requests[2]


@pytest.mark.parametrize(
    ("error", "calls"), [(OSError("x"), 4), (ModelError("x"), 1), (TypeError("x"), 1)]
)
def test_recovery_gives_up(error, calls):
    agent = react(error)
    result = run(agent, engine_kwargs={"recovery_policy": RecoveryPolicy(backoff_seconds=0)})
    assert (result.stop_reason, len(agent.llm.requests)) == ("unrecoverable_error", calls)
    assert manifest_of(result.run_dir)["status"] == "failed"


def test_backoff_grows_to_its_cap():
    policy = RecoveryPolicy(max_retries=4, backoff_seconds=1, max_backoff_seconds=5)
    assert [policy.delay("decide", OSError(), n) for n in range(5)] == [1, 2, 4, 5, None]


class Brancher(Logger):
    def decide(self, state, observation):
        return Decision.branch(
            [Decision.final(n, meta={"score": s}) for n, s in enumerate((1, 9, 2))]
        )


class Last(BranchSelector):
    def select(self, candidates, state, obs):
        return candidates[-1]


def test_branches():
    assert Brancher().run("x") == 0
    assert Brancher().run("x", search=Search()) == 1
    assert Brancher().run("x", engine_kwargs={"branch_selector": Last()}) == 2


class Counter(Env):
    count = 0
    closed = False

    def observe(self, state=None):
        return EnvObservation({"count": self.count})

    def step(self, action, state=None):
        self.count += action.args["by"]
        return EnvStepResult(self.observe(), done=self.count >= 5, reward=1.0)

    def close(self):
        self.closed = True


def test_an_env_takes_the_actions_that_no_tool_has():
    agent, env = react(ADD, "Action: bump(by=3)"), Counter()
    result = run(agent, env=env)
    assert (result.stop_reason, result.step_count, env.closed) == ("env_terminal", 3, True)
    assert agent.llm.said(0) == "Do it.\n\nEnvironment:\ncount: 0"
    assert agent.llm.said(1) == "Observation: 3"
    assert result.records[2].observation["env"] == {"count": 6}


def test_missing_ops_name_the_tool_and_the_env():
    agent = react(DONE, toolset=["editor"])
    result = run(agent, env=Counter())
    assert (result.stop_reason, agent.llm.requests) == ("env_capability_mismatch", [])
    assert '"view"' in result.error and "Counter" in result.error


def test_should_stop_and_a_result_set_by_reduce():
    class Enough(Logger):
        def should_stop(self, state):
            return len(state.log) == 2

    class Concludes(Logger):
        def reduce(self, state, observation, decision):
            state.final_result = 0

    assert run(Enough(llm=Recorder(ADD), toolset=["math"])).stop_reason == "agent_condition"
    result = run(Concludes(llm=Recorder(ADD), toolset=["math"]))
    assert (result.stop_reason, result.final_result) == ("final", 0)


def test_cancel_from_another_thread_ends_the_run_after_the_call():
    def cancel():
        thread = threading.Thread(target=engine.cancel)
        thread.start()
        thread.join()

    agent = react("Action: cancel()", toolset=[cancel])
    engine = Engine(agent, trace_writer=TraceWriter("runs"))
    result = engine.run("x")
    assert (result.stop_reason, len(agent.llm.requests)) == ("cancelled_immediate", 1)
    assert manifest_of(result.run_dir)["status"] == "interrupted"


def test_threads_share_an_agent_and_an_engine():
    def model(messages):
        time.sleep(0.001)
        number = messages[1]["content"]
        return (
            f"Action: add(a={number}, b=1)"
            if len(messages) == 2
            else f"Final Answer: {messages[-1]['content']}"
        )

    engine = Engine(ReActAgent(llm=model, toolset=["math"]))
    with ThreadPoolExecutor(16) as pool:
        answers = [result.final_result for result in pool.map(engine.run, map(str, range(32)))]
    assert answers == [f"Observation: {n + 1}" for n in range(32)]


def test_the_next_turn_has_the_conversation_and_the_state():
    agent = Logger(llm=Recorder(ADD, DONE, "Final Answer: still 3"), toolset=["math"])
    first = run(agent, "Add.")
    for previous in (first, first.run_dir):
        second = run(agent, "Sure?", continue_from=previous)
        contents = [message["content"] for message in agent.llm.requests[-1][1:]]
        assert contents == ["Add.", ADD, "Observation: 3", DONE, "Sure?"]
        assert (second.state.log, second.state.task, second.step_count) == ([3], "Sure?", 1)
        assert manifest_of(second.run_dir)["parent"]["run_id"] == first.run_id


def test_export_config():
    config = Engine(
        react(DONE), RuntimeBudget(7), critics=["pass-through"], workspace="."
    ).export_config()
    assert (config.budget_max_steps, config.protocol_id, config.tool_count) == (
        7,
        "react_text_v1",
        2,
    )
    assert json.loads(json.dumps(config.to_dict()))["critic_names"] == ["pass-through"]
    with pytest.raises(AttributeError):
        config.has_env = False


def test_a_coroutine_function_is_a_model():
    async def llm(messages):
        return DONE

    assert ReActAgent(llm=llm).run("Add.") == "3"


def test_cancelling_does_not_wait_for_a_tools_timeout():
    released = threading.Event()

    @tool(timeout_s=600)
    def hang():
        engine.cancel()
        released.wait()

    engine = Engine(react("Action: hang()", toolset=[hang]))
    try:
        assert engine.run("Hang.").stop_reason == "cancelled_immediate"
    finally:
        released.set()
