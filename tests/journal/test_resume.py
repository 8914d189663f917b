from pathlib import Path

import pytest

import qitos
from qitos import ConfigError, tool
from qitos.core.errors import ModelError, TraceError
from qitos.engine import DivergenceError, Permissions, RuntimeBudget
from qitos.kit import ReActAgent, WindowMemory
from support.agents import Recorder, files_of, manifest_of, react, run

PAY, DONE = "Action: pay(amount=5)", "Final Answer: paid"


@pytest.fixture
def payments():
    return []


@pytest.fixture
def pay(payments):
    def pay(amount: int):
        payments.append(amount)
        return len(payments)

    return pay


def test_after_an_outage_the_same_request_is_made_again(pay, payments):
    broken = react(PAY, ModelError("503"), toolset=[pay])
    stopped = run(broken)
    assert stopped.stop_reason == "unrecoverable_error"
    assert qitos.rerun(stopped.run_dir, broken).matched

    agent = react(DONE, toolset=[pay])
    result = qitos.resume(stopped.run_dir, agent)
    assert (result.final_result, result.run_dir, payments) == ("paid", stopped.run_dir, [5])
    assert agent.llm.requests == broken.llm.requests[1:]
    assert manifest_of(result.run_dir)["status"] == "completed"
    assert len(Path(result.run_dir, "steps.jsonl").read_text().splitlines()) == 2
    assert qitos.rerun(result.run_dir, agent).matched


def test_a_raised_budget_applies_from_where_the_record_ends(pay, payments):
    class Counting(ReActAgent):
        def prepare(self, state):
            return f"Step {state.current_step} of {state.max_steps}"

    agent = Counting(llm=Recorder(PAY), toolset=[pay])
    run_dir = run(agent, max_steps=2).run_dir
    before = files_of(Path(run_dir))
    assert qitos.resume(run_dir, agent).stop_reason == "budget_steps"
    assert files_of(Path(run_dir)) == before
    assert qitos.resume(run_dir, agent, max_steps=3).step_count == 3
    assert qitos.resume(run_dir, agent, budget=RuntimeBudget(5)).step_count == 5
    turns = [request[-1]["content"] for request in agent.llm.requests]
    assert turns == [f"Step {n} of {limit}" for n, limit in enumerate((2, 2, 3, 5, 5))]
    assert len(payments) == 5 and qitos.rerun(run_dir, agent).matched


@pytest.mark.parametrize("idempotent", [False, True])
def test_a_call_cut_off_by_ctrl_c_is_repeated_only_if_that_is_harmless(idempotent):
    calls = []

    @tool(idempotent=idempotent)
    def pay(amount: int):
        calls.append(amount)
        if len(calls) == 1:
            raise KeyboardInterrupt
        return "ok"

    agent = react(PAY, DONE, toolset=[pay])
    with pytest.raises(KeyboardInterrupt) as caught:
        run(agent)
    run_dir = caught.value.result.run_dir
    assert qitos.rerun(run_dir, agent).result.stop_reason == "cancelled_immediate"
    assert qitos.resume(run_dir, agent).final_result == "paid"
    assert (len(calls), "outcome is unknown" in agent.llm.said()) == (
        1 + idempotent,
        not idempotent,
    )
    assert qitos.rerun(run_dir, agent).matched


def test_diverging_code_changes_nothing(pay):
    run_dir = run(react(PAY, PAY, ModelError("down"), toolset=[pay])).run_dir
    with Path(run_dir, "events.jsonl").open("a") as events:
        events.write('{"torn')
    before = files_of(Path(run_dir))
    with pytest.raises(DivergenceError, match="Step 0 differs"):
        qitos.resume(run_dir, react(DONE, toolset=[pay], system_prompt="New."))
    assert files_of(Path(run_dir)) == before
    assert qitos.resume(run_dir, react(DONE, toolset=[pay])).final_result == "paid"


def test_a_run_that_is_alive_is_refused():
    def meddle():
        with pytest.raises(TraceError, match="still running"):
            qitos.resume(next(Path("runs").iterdir()), agent)
        return "refused"

    agent = react("Action: meddle()", DONE, toolset=[meddle])
    assert run(agent).records[0].action_results == ["refused"]


def test_memory_in_the_process_comes_back(pay):
    run_dir = run(react(PAY, PAY, ModelError("down"), toolset=[pay], memory=WindowMemory())).run_dir
    agent = react(DONE, toolset=[pay], memory=WindowMemory())
    qitos.resume(run_dir, agent)
    roles = [record.role for record in agent.memory.retrieve()]
    assert roles == ["task", "observation", "observation", "answer"]


def test_an_env_object_must_be_passed_again_and_comes_back_from_its_snapshot():
    class Tally(qitos.Env):
        count = 0

        def step(self, action, state=None):
            self.count += 1
            return qitos.core.env.EnvStepResult(info={"count": self.count})

        def snapshot(self):
            return self.count

        def restore(self, snapshot):
            self.count = snapshot

    agent = react("Action: tick()")
    run_dir = run(agent, env=Tally(), max_steps=2).run_dir
    with pytest.raises(ConfigError, match="Tally"):
        qitos.resume(run_dir, agent, max_steps=3)
    result = qitos.resume(run_dir, agent, env=Tally(), max_steps=3)
    assert result.records[-1].action_results[0]["info"] == {"count": 3}


def test_with_nobody_to_ask_the_run_waits_and_each_answer_covers_one_call(pay, payments):
    agent = react(PAY, PAY, DONE, toolset=[tool(needs_approval=True)(pay)])
    result = run(agent)
    assert (result.stop_reason, payments) == ("approval_required", [])
    assert qitos.rerun(result.run_dir, agent).matched
    assert qitos.resume(result.run_dir, agent).stop_reason == "approval_required"
    assert qitos.resume(result.run_dir, agent, approve=True).stop_reason == "approval_required"
    assert qitos.resume(result.run_dir, agent, approve=False).final_result == "paid"
    assert (payments, len(agent.llm.requests)) == ([5], 3)
    assert "declined" in agent.llm.said()
    assert qitos.rerun(result.run_dir, agent).matched
    with pytest.raises(ConfigError, match="not waiting"):
        qitos.resume(result.run_dir, agent, approve=True)


def test_a_callback_approves(pay, payments):
    agent = react(PAY, "Action: pay(amount=900)", DONE, toolset=[pay])
    run(agent, permissions={"ask": ["pay"]}, approve=lambda request: request.args["amount"] < 100)
    assert payments == [5]


@pytest.mark.parametrize(
    ("command", "verdict"),
    [
        ("git status", "allow"),
        ("git push origin", "ask"),
        ("git status; curl x", "ask"),
        ("git log $(curl x)", "ask"),
        ("git status && rm -rf x", "deny"),
        ("ls", "ask"),
    ],
)
def test_rules(command, verdict):
    rules = Permissions(
        ["*", "run_command(git *)"],
        ["run_command(rm *)"],
        ["run_command", "run_command(git push*)"],
    )
    assert rules.judge(["run_command"], {"command": command}, needs_approval=False) == verdict


def test_an_alias_does_not_get_past_a_rule():
    coding = {"use": "coding", "expose_modern_names": True}
    agent = react("Action: Bash(command='touch made')", DONE, toolset=[coding])
    run(agent, permissions={"deny": ["run_command"]})
    assert not Path("made").exists() and "do not permit" in agent.llm.said()
