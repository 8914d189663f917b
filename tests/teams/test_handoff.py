import pytest
from teams.standins import SavedLock, text_of

import qitos
from qitos import AgentRegistry, AgentSpec, ConfigError, Decision, Task
from qitos.engine import EngineHook, HandoffTrace, RuntimeBudget
from qitos.kit import ReActAgent
from qitos.testing._scripted import ScriptedModel
from support.agents import CallsInOrder, Recorder, native, react, run

TRANSFER = "Action: transfer_to_expert(message='Double it.')"


def with_expert(expert, *replies, strategy="summary"):
    team = AgentRegistry([AgentSpec("expert", "Knows more.", expert, strategy)])
    return react(*replies, toolset=["math", *team.get_handoff_tools()])


class Passes(CallsInOrder):
    def __init__(self, target):
        super().__init__([()] * 9)
        self.target = target

    def decide(self, state, observation):
        return Decision.handoff(self.target, rationale="Not mine.")


@pytest.mark.parametrize(
    ("strategy", "passed", "sees_result", "sees_reply"),
    [("full", 4, True, True), ("summary", 1, True, False), ("isolated", 0, False, False)],
)
def test_each_strategy_passes_what_it_says(strategy, passed, sees_result, sees_reply):
    expert = react("Final Answer: 84")
    agent = with_expert(expert, "Action: add(a=40, b=2)", TRANSFER, strategy=strategy)
    result = run(agent, "Add 40 and 2.")

    assert (result.final_result, result.stop_reason) == ("84", "final")
    assert result.handoff_traces == [HandoffTrace(1, "react", "expert", strategy, passed)]
    seen = text_of(expert.llm.requests[0])
    assert "Add 40 and 2." in seen and "Note from react: Double it." in seen
    assert ("42" in seen, "Action: add(a=40, b=2)" in seen) == (sees_result, sees_reply)
    (event,) = [e["data"] for e in result.events if e["type"] == "handoff"]
    assert (event["to_agent"], event["messages_passed"]) == ("expert", passed)
    assert qitos.rerun(result.run_dir, agent).matched and len(expert.llm.requests) == 1


@pytest.mark.parametrize("protocol", ["native_tools_v1", "react_text_v1"])
def test_native_calls_reach_only_an_agent_that_takes_them(protocol):
    expert = react("Final Answer: 84", model_protocol=protocol)
    calls = native(("add", '{"a": 40, "b": 2}')), native(("transfer_to_expert", "{}"))
    run(with_expert(expert, *calls, strategy="full"), protocol="native_tools_v1")
    request = expert.llm.requests[0]
    assert "42" in text_of(request)
    assert any(m["role"] == "tool" for m in request) == (protocol == "native_tools_v1")


def test_a_chain_of_decisions_keeps_the_task_and_lists_every_handoff():
    last = react("Final Answer: done")
    team = AgentRegistry([AgentSpec("b", "", Passes("c")), AgentSpec("c", "", last, "isolated")])
    result = run(Passes("b"), Task("t", "Fix it.", inputs={"line": 7}), agent_registry=team)
    assert result.final_result == "done"
    assert [(t.from_agent, t.to_agent) for t in result.handoff_traces] == [
        ("agent", "b"),
        ("b", "c"),
    ]
    assert last.llm.said() == 'Fix it.\n\nNote from b: Not mine.\n\nInputs: {"line": 7}'


def test_agents_that_pass_the_task_back_and_forth_are_stopped():
    members = [AgentSpec("a", "", Passes("b")), AgentSpec("b", "", Passes("a"))]
    team = AgentRegistry(members, max_handoffs=4)
    result = run(members[0].agent, agent_registry=team)
    assert len(result.handoff_traces) == 4 and "max_handoffs" in result.error
    assert qitos.rerun(result.run_dir, members[0].agent, agent_registry=team).matched


def test_the_task_comes_back_when_the_other_agent_fails():
    agent = with_expert(ReActAgent(llm=ScriptedModel([])), TRANSFER, "Final Answer: alone")
    assert run(agent).final_result == "alone"
    assert "has used all 0" in agent.llm.said() and "The task is yours again" in agent.llm.said()


def test_a_target_that_does_not_exist():
    with pytest.raises(ConfigError, match="needs an agent_registry"):
        run(Passes("expert"))
    team = AgentRegistry([AgentSpec("expert", "", react())])
    assert 'Did you mean "expert"?' in run(Passes("exprt"), agent_registry=team).error


def test_a_denied_transfer_is_no_handoff():
    agent = with_expert(react("Final Answer: 84"), TRANSFER, "Final Answer: alone")
    result = run(agent, permissions={"deny": ["transfer_to_*"]})
    assert (result.final_result, result.handoff_traces) == ("alone", [])


def test_the_other_agent_spends_the_same_budget():
    expert = react("Action: add(a=1, b=1)")
    result = run(with_expert(expert, TRANSFER), budget=RuntimeBudget(max_tokens=600))
    assert result.stop_reason == "budget_tokens" and 1 <= len(expert.llm.requests) < 5


def test_hooks_follow_the_task_as_one_run():
    seen = []

    class Watcher(EngineHook):
        def on_run_start(self, task, state, engine):
            seen.append("start")

        def on_after_tool_use(self, ctx, engine):
            seen.append(ctx.tool_name)

        def on_event(self, event, engine):
            seen.extend(["end"] if event["type"] == "run_end" else [])

    expert = react("Action: multiply(a=2, b=3)", "Final Answer: 6")
    run(with_expert(expert, TRANSFER), hooks=[Watcher()])
    assert seen == ["start", "transfer_to_expert", "multiply", "end"]


def test_an_episode_that_the_other_agent_ends_is_over():
    expert = ReActAgent(llm=Recorder("Action: press(key='a')"))
    result = run(with_expert(expert, "Action: press(key='b')", TRANSFER), env=(lock := SavedLock()))
    assert (result.stop_reason, lock.pressed) == ("env_terminal", "ba")
