import os
import pty
import sys

import pytest

import qitos
from qitos import Decision, ToolRegistry, tool
from qitos.core.errors import ToolError
from qitos.kit import CodingToolSet, ReActAgent
from qitos.kit.tool import InMemoryToolLibrary, ThinkingToolSet, ToolArtifact, math_tools
from qitos.kit.tool.cybench import SubmitAnswer
from qitos.kit.toolset import advanced_coding_tools, coding_tools, thinking_tools
from support.agents import CallsInOrder, run_tools
from support.http import serve

WRITE = ("write_file", {"path": "a.txt", "content": "x"})


def test_flags_choose_the_tools(root):
    flags = ("include_notebook", "enable_lsp", "enable_tasks", "enable_web")
    bare = set(coding_tools(root, **dict.fromkeys(flags, False)).list_tools())
    optional = {"read_notebook", "lsp_query", "task_create", "web_fetch"}
    assert {"view", "grep_files", "run_command", "todo_write", "tool_search"} <= bare
    assert not bare & optional and optional <= set(coding_tools(root).list_tools())
    assert "coding.view" in ToolRegistry().register_toolset(CodingToolSet(root)).list_tools()


def test_modern_names_by_spec_in_the_runs_workspace(root):
    _, _, read, globbed, grepped, ran = run_tools(
        {"use": "coding", "expose_modern_names": True},
        ("Write", {"path": "a.txt", "content": "old"}),
        ("Edit", {"path": "a.txt", "old_str": "old", "new_str": "new"}),
        ("Read", {"path": "a.txt"}),
        ("Glob", {"pattern": "*.txt"}),
        ("Grep", {"pattern": "new"}),
        ("Bash", {"command": "cat a.txt"}),
        workspace=str(root),
    )
    assert read["content"] == ran["stdout"] == (root / "a.txt").read_text() == "new"
    assert (globbed["files"], grepped["count"]) == (["a.txt"], 1)


def test_todos_and_mode_reach_the_state_and_a_rerun_touches_nothing(root, tmp_path):
    todos = ["Read", {"content": "Fix", "status": "in-progress", "id": 2}]
    calls = [("todo_write", {"todos": todos}), WRITE, ("enter_plan_mode", {"reason": "why"})]
    agent = CallsInOrder(calls, toolset=[coding_tools(root)])
    result = agent.run("Plan.", return_state=True, trace_logdir=str(tmp_path / "runs"))
    expected = [
        {"content": "Read", "status": "pending"},
        {"content": "Fix", "status": "in_progress", "id": 2},
    ]
    assert result.records[0].action_results[0]["todos"] == expected
    assert result.state.metadata == {"todos": expected, "mode": "plan"}
    (root / "a.txt").unlink()
    report = qitos.rerun(result.run_dir, agent)
    assert report.matched and report.result.state.metadata == result.state.metadata
    assert os.listdir(root) == []


@pytest.mark.parametrize("todo", [{"status": "pending"}, {"content": "x", "status": "maybe"}])
def test_a_bad_todo_is_named(root, todo):
    with pytest.raises(ToolError, match=r"todos\[1\]"):
        CodingToolSet(root).todo_write(["fine", todo])


def test_plan_mode_blocks_every_tool_that_could_write(root):
    @tool
    def deploy() -> None:
        (root / "deployed").touch()

    blocked = [
        WRITE,
        ("Write", WRITE[1]),
        ("run_command", {"command": "touch b"}),
        ("background_start", {"command": "touch c"}),
        ("task_create", {"subject": "x"}),
        ("agent_spawn", {"task": "x"}),
        ("deploy", {}),
    ]
    entered, *refusals, listing, todos, left, written = run_tools(
        [advanced_coding_tools(root, expose_modern_names=True), deploy],
        ("enter_plan_mode", {"reason": "look first"}),
        *blocked,
        ("list_files", {}),
        ("todo_write", {"todos": ["x"]}),
        ("exit_plan_mode", {}),
        WRITE,
    )
    assert (entered["current_mode"], left["current_mode"]) == ("plan", "work")
    assert all("plan mode" in refusal["error"] for refusal in refusals)
    assert listing["files"] == [] and todos["status"] == written["status"] == "success"
    assert os.listdir(root) == ["a.txt"]


def test_plan_mode_holds_within_a_step_and_not_for_the_next_run(root):
    class AllAtOnce(CallsInOrder):
        def decide(self, state, observation):
            return Decision.act([{"name": name, "args": args} for name, args in self.calls])

    tools = coding_tools(root)
    AllAtOnce([("enter_plan_mode", {}), WRITE], toolset=[tools]).run("x", max_steps=1, trace=False)
    assert os.listdir(root) == []
    assert run_tools(tools, WRITE)[0]["status"] == "success"


def test_plan_mode_holds_outside_a_run(root):
    registry, toolset = coding_tools(root), CodingToolSet(root)
    registry.call("enter_plan_mode")
    toolset.enter_plan_mode()
    with pytest.raises(ToolError, match="plan mode"):
        registry.call("task_create", subject="x")
    with pytest.raises(ToolError, match="plan mode"):
        toolset.create("a.txt", "x")


def test_tool_search_ranks_the_whole_registry(root):
    wanted = {
        "multiply numbers": "multiply",
        "execute a shell command": "run_command",
        "search with a regular expression": "grep_files",
        "find files by name": "glob_files",
        "create a directory": "make_directory",
        "insert": "insert",
        "find references": "lsp_query",
    }
    calls = [("tool_search", {"query": query}) for query in [*wanted, "zebra"]]
    *found, nothing = run_tools([coding_tools(root), math_tools()], *calls)
    assert [result["results"][0]["name"] for result in found] == list(wanted.values())
    assert nothing["results"] == []


def test_a_spawned_agent_works_in_the_same_workspace(root):
    replies = [
        'Action: agent_spawn(task="Write a.txt.")',
        'Action: write_file(path="a.txt", content="from the child")',
        "Final Answer: written",
        'Action: read_file(path="a.txt")',
        "Final Answer: done",
    ]
    agent = ReActAgent(toolset=[advanced_coding_tools(root)], llm=lambda _, **kw: replies.pop(0))
    spawned, read, _ = agent.run("Delegate.", return_state=True, trace=False).records
    assert "written" in spawned.action_results[0].values()
    assert read.action_results[0]["content"] == "from the child"


QUESTIONS = {"questions": [{"question": "Which?", "options": ["a", {"label": "b"}]}]}


def test_ask_user_choice_asks_the_callback_or_says_that_nobody_is_there(root):
    call = ("ask_user_choice", QUESTIONS)
    (asked,) = run_tools(advanced_coding_tools(root, ask=lambda _, options: options[1]), call)
    assert asked["answers"] == [{"question": "Which?", "answer": "b"}]
    assert "Nobody is there" in run_tools(advanced_coding_tools(root), call)[0]["error"]


def test_ask_user_choice_in_a_terminal(root, monkeypatch, capsys):
    keyboard, terminal = pty.openpty()
    with open(terminal) as stdin, open(keyboard, "wb", buffering=0) as keys:
        monkeypatch.setattr(sys, "stdin", stdin)
        keys.write(b"2\n")
        (asked,) = run_tools(advanced_coding_tools(root), ("ask_user_choice", QUESTIONS))
    assert asked["answers"][0]["answer"] == "b" and "2. b" in capsys.readouterr().err


def test_math_gives_plain_numbers():
    calls = ("add", {"a": "2", "b": 0.5}), ("multiply", {"a": 10**20 + 1, "b": 3})
    assert run_tools("math", *calls) == [2.5, 3 * 10**20 + 3]


def test_thinking():
    def think(number, **more):
        args = {"thought": f"t{number}", "thought_number": number, "total_thoughts": 2, **more}
        return "sequential_thinking", args

    tools = thinking_tools()
    _, _, branch, wrong, kept, cleared, _ = run_tools(
        tools,
        think(1),
        think(2, is_revision=True, revises_thought=1),
        think(3, branch_from_thought=1, branch_id="other"),
        think(4, revises_thought=9),
        ("get_thoughts", {}),
        ("clear_thoughts", {}),
        think(1),
    )
    assert (branch["total_thoughts"], branch["branches"]) == (3, ["other"])
    assert "no thought has that number" in wrong["error"]
    assert [t["thought"] for t in kept["thoughts"]] == ["t1", "t2", "t3"]
    assert cleared["cleared"] == 3
    assert run_tools(tools, ("get_thoughts", {}))[0]["thoughts"] == []


def test_a_toolset_remembers_between_direct_calls():
    thinking = ThinkingToolSet()
    thinking.sequential_thinking("first", 1, 1)
    assert thinking.get_thoughts()["count"] == 1


@pytest.mark.parametrize(
    ("submit", "outcome"), [("submit-answer", ("42", 1)), (SubmitAnswer(stop=False), ("done", 2))]
)
def test_submit_answer(submit, outcome):
    agent = CallsInOrder([("submit_answer", {"answer": 42})], toolset=[submit])
    result = agent.run("Answer.", return_state=True, trace=False)
    assert (result.state.final_result, result.step_count) == outcome
    assert result.state.metadata["submitted_answers"] == ["42"]


def test_tool_library():
    library = InMemoryToolLibrary()
    library.add_or_update(ToolArtifact("parse_csv", "Parses a table.", tags=["data"]))
    library.add_or_update(ToolArtifact("plot", "Draws a table of data."))
    assert library.add_or_update(ToolArtifact("plot", "Draws a chart of a table.")).version == 2
    assert [a.name for a in library.search("parsing tables")] == ["parse_csv", "plot"]
    assert library.deprecate("parse_csv") and not library.deprecate("unknown")
    assert [a.name for a in library.search("table")] == ["plot"]
    assert library.get("parse_csv").active is False


@pytest.mark.parametrize("order", [1, -1])
def test_toolsets_beside_coding_replace_its_optional_tools(root, order):
    web = {"use": "web", "allowed_hosts": []}
    toolsets = ["coding", web, {"use": "task", "board_relpath": "board.json"}][::order]
    with serve(lambda request: "page") as server:
        calls = ("web_fetch", {"url": server.url}), ("task_create", {"subject": "x"})
        fetched, _ = run_tools(toolsets, *calls, workspace=str(root))
    assert "not among the allowed hosts" in fetched["error"]
    assert (root / "board.json").exists()
