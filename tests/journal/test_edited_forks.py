import itertools
import logging
import subprocess
from pathlib import Path

import pytest

from qitos import ConfigError, Env, fork, rerun, tool
from qitos.envs import ContainerEnv, RemoteEnv
from qitos.kit import ReActAgent, coding_tools
from qitos.sdk import EnvObservation, EnvStepResult, Trace, create
from qitos.testing import ScriptedModel

REPLIES = ["Action: pay(amount=1)", "Action: pay(amount=2)", "Final Answer: paid"]


@pytest.fixture
def shop():
    paid = []

    @tool
    def pay(amount: int, runtime_context) -> str:
        """Pay."""
        paid.append(amount)
        runtime_context["state"].metadata["last"] = amount
        return f"paid {amount}"

    def agent():
        return ReActAgent(llm=ScriptedModel(REPLIES), toolset=[pay])

    return agent, agent().run("Pay.", return_state=True).run_dir, paid


def test_a_reply_is_replaced_and_the_trace_says_so(shop):
    agent, run_dir, paid = shop
    result = fork(run_dir, agent(), step=1, reply="Action: pay(amount=7)")
    assert (paid, result.final_result) == ([1, 2, 7], "paid")
    trace = Trace(result.run_dir)
    assert trace.manifest["parent"]["edit"]["reply"]["text"] == "Action: pay(amount=7)"
    assert [path for path, e in trace.effects.items() if e.result.get("edited")] == [
        "1/decide/model.0"
    ]
    assert rerun(result.run_dir, agent()).matched and paid == [1, 2, 7]


def test_a_reply_can_be_a_native_call(shop):
    agent, run_dir, paid = shop
    fork(run_dir, agent(), step=1, reply={"tool_calls": [{"name": "pay", "args": {"amount": 9}}]})
    assert paid == [1, 2, 9]


def test_a_result_is_replaced_and_its_tool_does_not_run_again(shop):
    agent, run_dir, paid = shop
    result = fork(run_dir, agent(), step=1, tool_result="declined")
    assert (paid, result.state.metadata["last"]) == ([1, 2], 2)
    assert result.records[1].action_results == ["declined"]
    trace = Trace(result.run_dir)
    assert (
        "declined"
        in trace.request(trace.effects["2/decide/model.0"].intent)["messages"][-1]["content"]
    )
    assert rerun(result.run_dir, agent()).matched
    with pytest.raises(ConfigError, match="Fork this run's parent"):
        fork(result.run_dir, agent(), step=1)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ({"step": 2, "tool_result": "x"}, "made 0 tool calls"),
        ({"step": 1, "tool_result": "x", "call": 1}, "has no call 1"),
        ({"step": 3, "tool_result": "x"}, "did not finish"),
        ({"step": 1, "tool_result": "x", "reply": "y"}, "not both"),
        ({"step": 1, "reply": {"txt": "y"}}, "unknown key 'txt'"),
    ],
)
def test_an_edit_that_cannot_be_made_is_refused(shop, edit, message):
    agent, run_dir, paid = shop
    with pytest.raises(ConfigError, match=message):
        fork(run_dir, agent(), **edit)
    assert paid == [1, 2]


def test_after_a_replaced_result_the_files_are_those_that_the_step_left():
    replies = ['Action: write_file(path="a.txt", content="A")', "Final Answer: done"]
    agent = ReActAgent(llm=ScriptedModel(replies), toolset=coding_tools())
    parent = agent.run("Write.", workspace="w", snapshots=True, return_state=True)
    fork(parent.run_dir, agent, step=0, tool_result="The disk is full.", workspace="forked")
    assert Path("forked/a.txt").read_text() == "A"


class Walk(Env):
    def reset(self, task=None, workspace=None, **kwargs):
        self.place = 0
        return self.observe()

    def observe(self, state=None):
        return EnvObservation({"place": self.place})

    def step(self, action, state=None):
        self.place += 1
        return EnvStepResult(self.observe(), reward=1)


class IsolatedWalk(Walk):
    isolated = True


def walker():
    return ReActAgent(llm=ScriptedModel(["Action: go()"] * 3 + ["Final Answer: there"]))


def forked_walk(env, **arguments):
    parent = walker().run("Walk.", env=env(), return_state=True)
    return fork(parent.run_dir, walker(), step=2, env=env(), **arguments)


@pytest.mark.parametrize(("env", "rebuild"), [(IsolatedWalk, None), (Walk, True)])
def test_an_isolated_env_takes_its_actions_again(env, rebuild, caplog):
    result = forked_walk(env, rebuild=rebuild)
    assert (result.records[2].observation["env"], result.reward) == ({"place": 3}, 3)
    assert caplog.messages == [] and "afresh" not in str(result.events)
    assert rerun(result.run_dir, walker()).matched


def test_any_other_env_is_left_alone_and_the_fork_says_so(caplog):
    with caplog.at_level(logging.WARNING, "qitos"):
        assert forked_walk(Walk).records[2].observation["env"] == {"place": 1}
    assert "does not say that it is isolated" in caplog.text


def test_results_that_differ_from_the_record_are_reported(caplog):
    draws = itertools.count()

    class Unseeded(IsolatedWalk):
        def step(self, action, state=None):
            return EnvStepResult(EnvObservation({"drawn": next(draws)}))

    forked_walk(Unseeded)
    assert 'Of 2 repeated calls, 2 gave another result: "go" of step 0' in caplog.text


@pytest.mark.parametrize(
    "call", ['write_file(path="a.txt", content="A")', 'run_command(command="touch a.txt")']
)
def test_nothing_is_repeated_on_a_remote_machine(call, caplog):
    Path("far").mkdir()

    def execute(command):
        return subprocess.run(
            ["sh", "-c", command], cwd="far", capture_output=True, text=True
        ).stdout

    script = ScriptedModel([f"Action: {call}", "Final Answer: done"])
    agent = ReActAgent(llm=script, toolset=coding_tools())
    parent = agent.run("Write.", env=RemoteEnv(execute), return_state=True)
    Path("far/a.txt").unlink()
    fork(parent.run_dir, agent, step=1, env=RemoteEnv(execute), rebuild=True)
    assert not Path("far/a.txt").exists() and "is not repeated" in caplog.text


def test_an_env_is_isolated_only_if_nothing_leads_out_of_it():
    assert ContainerEnv(run_args=["--user=0"]).isolated is True
    assert ContainerEnv(run_args=["-v", "/data:/data"]).isolated is False
    assert create("env", "desktop").isolated is False


@pytest.mark.parametrize("step", [0, 2])
def test_a_simulator_that_starts_elsewhere_is_reported(step, caplog):
    starts = itertools.count(0, 10)

    class Scattered(IsolatedWalk):
        def reset(self, task=None, workspace=None, **kwargs):
            self.place = next(starts)
            return self.observe()

        def step(self, action, state=None):
            self.place += 1
            return EnvStepResult(self.observe(), text="You walk.")

    parent = walker().run("Walk.", env=Scattered(), return_state=True)
    fork(parent.run_dir, walker(), step=step, env=Scattered())
    assert "its env shows something else" in caplog.text
