import re
import threading
from pathlib import Path

import pytest
from teams.standins import text_of, turns

import qitos
from qitos import AgentRegistry, AgentSpec, ConfigError, ModelResponse, tool
from qitos.core.effects import sleep
from qitos.core.errors import ModelError
from qitos.engine import RuntimeBudget
from qitos.kit import ReActAgent
from qitos.kit.tool.spawn import agent_spawn
from support.agents import Recorder, react, run, run_tools


def team_of(model, toolset=(), **options):
    agent = ReActAgent(llm=model, toolset=list(toolset))
    return AgentRegistry([AgentSpec("worker", "Works.", agent, "isolated", **options)])


def fan_out(count):
    return ("fanout", {"tasks": [{"agent": "worker", "task": str(n)} for n in range(count)]})


def square(messages):
    return f"Final Answer: {int(messages[1]['content']) ** 2}"


def test_a_delegate_answers_in_a_run_and_outside_one():
    (delegate,) = team_of(square).get_delegate_tools()
    facts = {"agent": "worker", "final_result": "49", "steps": 1, "stop_reason": "final"}
    assert run_tools(delegate, ("delegate_to_worker", {"task": "7"})) == [
        {"status": "success", **facts}
    ]
    assert delegate.run(task="3")["final_result"] == "9"


def test_a_delegate_is_told_the_context():
    worker = react("Final Answer: ok")
    tools = AgentRegistry([AgentSpec("worker", "", worker)]).get_delegate_tools()
    replies = (
        "Action: add(a=40, b=2)",
        "Action: delegate_to_worker(task='Check.')",
        "Final Answer: x",
    )
    run(react(*replies, toolset=["math", *tools]), "Add them.")
    assert re.fullmatch(r"Check\..*Its task: Add them\..*-> 42", worker.llm.said(), re.DOTALL)


def test_a_child_out_of_steps_is_a_result():
    tools = team_of(
        Recorder("Action: add(a=1, b=1)"), ["math"], max_steps_override=2
    ).get_delegate_tools()
    (report,) = run_tools(tools, ("delegate_to_worker", {"task": "Loop."}))
    assert (report["status"], report["stop_reason"], report["steps"]) == (
        "error",
        "budget_steps",
        2,
    )


def test_fan_out_runs_at_once_keeps_order_and_survives_failures():
    together = threading.Barrier(8, timeout=30)

    def model(messages):
        together.wait()
        if messages[1]["content"] == "3":
            raise ModelError("The server is down.")
        return square(messages)

    name, args = fan_out(8)
    args["tasks"].append({"agent": "wroker", "task": "8"})
    (outcome,) = run_tools(team_of(model).get_fanout_tool(8), (name, args))
    assert (outcome["status"], outcome["succeeded"], outcome["failed"]) == ("partial", 7, 2)
    answers = [report.get("final_result") for report in outcome["results"]]
    assert answers == ["0", "1", "4", None, "16", "25", "36", "49", None]
    assert "is down" in outcome["results"][3]["error"]
    assert 'Did you mean "worker"?' in outcome["results"][8]["error"]


@pytest.mark.parametrize("count", [0, 65])
def test_fan_out_is_bounded(count):
    (outcome,) = run_tools(team_of(square).get_fanout_tool(), fan_out(count))
    assert "from 1 to 64 tasks" in outcome["error"]


def test_no_child_starts_once_the_budget_is_spent():
    model = Recorder(ModelResponse("Final Answer: ok", usage={"total_tokens": 100}))
    agent = react(
        f"Action: fanout(tasks={fan_out(9)[1]['tasks']})",
        toolset=[team_of(model).get_fanout_tool(1)],
    )
    result = run(agent, budget=RuntimeBudget(max_tokens=600))
    assert result.stop_reason == "budget_tokens" and 600 <= result.total_tokens < 700
    assert "budget_tokens" in result.records[0].action_results[0]["results"][-1]["error"]
    assert qitos.rerun(result.run_dir, agent).matched


def test_cancelling_the_parent_ends_its_children():
    def model(messages):
        engine.cancel()
        sleep(60)

    call = f"Action: fanout(tasks={fan_out(3)[1]['tasks']})"
    engine = react(call, toolset=[team_of(model).get_fanout_tool()]).build_engine()
    assert engine.run("Go.").stop_reason == "cancelled_immediate"


def test_delegation_goes_only_so_deep():
    def model(messages):
        if not turns(messages):
            return "Action: delegate_to_self(task='Again.')"
        return f"Final Answer: {'floor' if 'yourself' in text_of(messages) else 'up'}"

    agent = ReActAgent(llm=model)
    team = AgentRegistry([AgentSpec("self", "", agent, "isolated")], max_depth=2)
    agent.tool_registry.register(*team.get_delegate_tools())
    result = run(agent)
    assert len(list(Path(result.run_dir).rglob("manifest.json"))) == 3
    assert result.final_result == "up"


def test_any_nesting_of_runs_is_bounded():
    depths = []

    @tool(composite=True)
    def again():
        depths.append(1)
        return agent.run("Again.", max_steps=1)

    agent = react("Action: again()", toolset=[again])
    assert run(agent, max_steps=1, trace=False).error is None and len(depths) == 17


def test_an_approval_in_a_child_stops_and_resumes_the_tree():
    paid = []

    @tool(needs_approval=True)
    def pay():
        paid.append(1)

    team = team_of(Recorder("Action: pay()", "Final Answer: paid"), [pay])
    agent = react(
        "Action: delegate_to_worker(task='Pay.')",
        "Final Answer: ok",
        toolset=team.get_delegate_tools(),
    )
    stopped = run(agent)
    assert (stopped.stop_reason, paid) == ("approval_required", [])
    assert qitos.resume(stopped.run_dir, agent, approve=True).final_result == "ok"
    assert paid == [1] and qitos.rerun(stopped.run_dir, agent).matched


def test_a_spawned_agent_has_the_tools_and_the_workspace_but_cannot_spawn():
    def model(messages):
        is_child = messages[1]["content"] == "Write it."
        assert ("agent_spawn" in messages[0]["content"]) != is_child
        if turns(messages):
            return "Final Answer: written"
        if is_child:
            return "Action: write_file(path='a.txt', content='hi')"
        return "Action: agent_spawn(task='Write it.', max_steps=2)"

    agent = ReActAgent(llm=model, toolset=["advanced-coding"])
    result = run(agent, workspace="w")
    assert result.records[0].action_results[0]["final_result"] == "written"
    assert Path("w/a.txt").read_text() == "hi"
    assert qitos.rerun(result.run_dir, agent).matched


@pytest.mark.parametrize("args", ["task=' '", "task='x', max_steps=0", "task='x', max_steps=101"])
def test_spawn_refuses_bad_arguments(args):
    result = run(react(f"Action: agent_spawn({args})", toolset=[agent_spawn]), max_steps=1)
    assert result.records[0].action_results[0]["status"] == "error"
    assert not Path(result.run_dir, "children").exists()


def test_mistakes_in_a_team_are_refused():
    with pytest.raises(ConfigError, match="Two agents"):
        team_of(square).register(AgentSpec("worker", "", react()))
    with pytest.raises(ConfigError, match="full, summary or isolated"):
        AgentSpec("a", "", react(), "some")
    with pytest.raises(ConfigError, match="not an agent"):
        AgentSpec("a", "", square)
