"""Calls that programs written for QitOS 0.6 make, with the outcomes that they expect."""

import dataclasses
import json
import re
from pathlib import Path

import pytest

from qitos import (
    AgentModule,
    Engine,
    HistoryPolicy,
    StateSchema,
    StopReason,
    ToolRegistry,
    tool,
)
from qitos.core.memory import MemoryRecord
from qitos.kit import (
    CodingToolSet,
    CompactConfig,
    CompactHistory,
    HTMLExtractText,
    JsonDecisionParser,
    NumberedPlanBuilder,
    ReActSelfReflectionCritic,
    ReActTextParser,
    SecurityAuditToolSet,
    WindowMemory,
    XmlDecisionParser,
)
from qitos.kit import tool as kit_tools
from qitos.kit.memory import markdown_file_memory, summary_memory
from qitos.kit.planning import PlanCursor, append_log, format_action, set_final, set_if_empty
from qitos.kit.toolset import coding_tools
from support.agents import Recorder, react


@dataclasses.dataclass
class Work(StateSchema):
    todos: list = dataclasses.field(default_factory=list)
    mode: str = "work"


class Coder(AgentModule):
    def __init__(self, llm, workspace_root):
        limits = CompactConfig(max_tokens=2800, keep_last_messages=10, keep_last_rounds=4)
        super().__init__(
            toolset=[coding_tools(workspace_root=workspace_root, include_notebook=True)],
            llm=llm,
            model_parser=ReActTextParser(),
            history=CompactHistory(llm=llm, config=limits),
            memory=WindowMemory(window_size=30),
        )

    def init_state(self, task, **kwargs):
        return Work(task=task, max_steps=kwargs["max_steps"])

    def reduce(self, state, observation, decision):
        for result in observation["action_results"]:
            state.todos = result.get("todos") or state.todos
            state.mode = result.get("current_mode") or state.mode
            if result.get("returncode", 1) == 0:
                state.final_result = "Verified."
        return state


def test_a_coding_agent_with_history_compaction_and_memory(tmp_path):
    llm = Recorder(
        'Action: todo_write(todos=[{"content": "Check", "status": "pending"}])',
        'Action: enter_plan_mode(reason="Look first")',
        "Action: exit_plan_mode()",
        'Action: run_command(command="true")',
    )
    result = Coder(llm, str(tmp_path)).run(
        task="Check it.",
        workspace=str(tmp_path),
        max_steps=20,
        history_policy=HistoryPolicy(max_messages=16, max_tokens=2800),
        trace_logdir="./experiment-runs",
        trace_prefix="api-analysis",
        return_state=True,
    )
    assert (result.state.final_result, result.step_count) == ("Verified.", 4)
    assert result.state.todos[0]["content"] == result.state.metadata["todos"][0]["content"]
    assert result.state.mode == result.state.metadata["mode"] == "work"
    (run_dir,) = Path("experiment-runs").iterdir()
    assert re.fullmatch(r"api-analysis_\d{8}_\d{6}_\d{6}", run_dir.name)
    assert {"manifest.json", "events.jsonl", "steps.jsonl"} <= {f.name for f in run_dir.iterdir()}


def test_the_three_ways_to_register_tools():
    @tool(name="double", description="Twice a number.")
    def twice(n: int) -> int:
        return 2 * n

    class Shifted:
        shift = 3

        @tool(name="shifted")
        def add(self, n: int) -> int:
            return n + self.shift

    class Bundle:
        name, version = "bundle", "1"

        def tools(self):
            return [tool(name="ping")(lambda: "pong")]

    registry = ToolRegistry().register(twice).include(Shifted())
    registry.register_toolset(Bundle(), namespace="util")
    assert (twice(2), registry.call("double", n=2), registry.call("shifted", n=2)) == (4, 4, 5)
    assert registry.call("util.ping") == "pong"
    with pytest.raises(dataclasses.FrozenInstanceError):
        registry.export_permissions()[0].read_only = True


def test_toolsets_with_their_options(tmp_path):
    flags = ("include_notebook", "enable_lsp", "enable_tasks", "enable_web", "expose_modern_names")
    registry = ToolRegistry()
    registry.register_toolset(CodingToolSet(str(tmp_path), **dict.fromkeys(flags, False)))
    registry.register_toolset(
        SecurityAuditToolSet(workspace_root=str(tmp_path), include_external=False, max_matches=80)
    )
    names = {name.rpartition(".")[2] for name in registry.list_tools()}
    assert {"view", "run_command", "audit_hotspots"} <= names
    assert not names & {"read_notebook", "lsp_query", "task_get", "web_fetch", "Read"}


@pytest.mark.parametrize(
    ("parser", "reply"),
    [
        (ReActTextParser, 'Thought: Look.\nAction: find(query="a b")'),
        (
            JsonDecisionParser,
            '{"thought": "Look.", "action": {"name": "find", "args": {"query": "a b"}}}',
        ),
        (
            XmlDecisionParser,
            '<response mode="act">\n  <think>Look.</think>\n'
            '  <action name="find"><query>a b</query></action>\n</response>',
        ),
    ],
)
def test_each_parser_reads_its_plain_form(parser, reply):
    decision = parser().parse(reply)
    assert (decision.mode, decision.rationale) == ("act", "Look.")
    assert [(a["name"], a["args"]) for a in decision.actions] == [("find", {"query": "a b"})]


def test_planning_and_state_helpers():
    state, cursor = StateSchema(), PlanCursor()
    cursor.init(state, NumberedPlanBuilder().build(llm=Recorder("1. Read\n2. Fix"), prompt="How?"))
    cursor.advance(state)
    assert (cursor.current(state), cursor.done(state)) == ("Fix", False)
    append_log(state, "read")
    set_if_empty(state, "plan", [])
    set_final(state, result="Done", reason=StopReason.SUCCESS)
    assert (state.log, state.plan) == (["read"], ["Read", "Fix"])
    assert (state.final_result, state.stop_reason) == ("Done", "success")
    assert re.fullmatch(r"find\(q=.foo.\)", format_action({"name": "find", "args": {"q": "foo"}}))


def test_memories():
    summary, durable = summary_memory(keep_last=1), markdown_file_memory(path="memory.md")
    for step, word in enumerate(["one", "two", "three"]):
        summary.append(MemoryRecord("observation", word, step))
    assert summary.evict() == 2
    assert re.search(r"one.*\|.*two", summary._summaries[0])
    durable.append(MemoryRecord("observation", json.dumps({"result": 1}), 3))
    section = r'## Step 3 · observation\n- time_utc: \S+\+00:00\n.*```text\n{"result": 1}\n```'
    assert re.search(section, Path("memory.md").read_text(), re.DOTALL)


def test_the_reflection_critic_retries_and_then_stops():
    agent = react("Action: missing()")
    critic = ReActSelfReflectionCritic(max_retries=3)
    result = agent.run(task="Try.", critics=[critic], return_state=True)
    assert [trace.action for trace in result.critic_traces] == ["retry"] * 3 + ["stop"]
    assert result.state.metadata["self_reflections"]


def test_a_tool_object_runs_by_itself():
    page = HTMLExtractText().run("<title>T</title><p>Hello</p>", max_chars=6000, keep_links=False)
    assert (page["status"], page["title"]) == ("success", "T")
    assert "Hello" in page["content"]
    assert page["length"] == len(page["content"])


def test_an_engine_exports_a_frozen_config():
    config = Engine(react("Final Answer: 1")).export_config()
    assert json.loads(json.dumps(config.to_dict()))["agent_name"] == "react"
    with pytest.raises(dataclasses.FrozenInstanceError):
        config.agent_name = "other"


def test_the_text_browsers_tools_register_one_by_one():
    classes = "WebSearch VisitURL PageDown PageUp FindInPage FindNext ArchiveSearch"
    registry = ToolRegistry()
    for name in classes.split():
        registry.register(getattr(kit_tools, name)())
    names = "web_search visit_url page_down page_up find_in_page find_next archive_search"
    assert set(registry.list_tools()) == set(names.split())
