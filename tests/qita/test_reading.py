"""The readers behind the pages, the diff, the exports and the rows."""

import json
import shutil
from pathlib import Path

import pandas
import pytest
from click.testing import CliRunner
from qita import scenes

from qitos import AgentRegistry, AgentSpec, function_tool
from qitos.core.errors import TraceError
from qitos.kit import ReActAgent
from qitos.qita import diff_runs, read_runs, read_steps
from qitos.qita.cli import main
from qitos.qita.run import RunDir, messages_of
from qitos.qita.views import RunViews
from qitos.tracing import Trace
from support.cli import scripted


def qita(*arguments, exit_code=0):
    result = CliRunner().invoke(main, [str(argument) for argument in arguments], color=True)
    assert result.exit_code == exit_code, result.output
    assert result.exception is None or isinstance(result.exception, SystemExit)
    return result.output


def chat_rows(*arguments):
    qita("export", *arguments, "--jsonl", "rows.jsonl")
    return [json.loads(line) for line in Path("rows.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("name", ["fix", "compacted", "screens", "team", "forked*", "turn-2"])
def test_any_page_of_steps_is_that_part_of_the_whole(logdir, name):
    source = RunDir(next(logdir.glob(name))).source
    whole = list(source.steps())
    assert [step.step for step in whole] == list(range(source.step_count()))
    for first in range(len(whole) + 1):
        for end in range(first, len(whole) + 2):
            assert list(source.steps(first, end)) == whole[first:end]


@pytest.mark.parametrize("name", ["fix", "compacted", "forked*", "turn-2"])
def test_requests_agree_with_the_engines_own_reader(logdir, name):
    run = RunDir(next(logdir.glob(name)))
    trace, pool = Trace(run.path), run.source.pool()
    intents = [e.intent for e in trace.effects.values() if e.intent["kind"] == "model"]
    shown = [messages_of(call, pool) for step in run.source.steps() for call in step.model_calls]
    assert shown == [trace.request(intent)["messages"] for intent in intents]


def test_a_journal_can_be_read_at_any_moment_of_its_writing(logdir, tmp_path):
    events = shutil.copytree(logdir / "sums", tmp_path / "sums") / "events.jsonl"
    text = events.read_bytes()
    (tmp_path / "sums" / "manifest.json").write_text(
        json.dumps(Trace(logdir / "sums").manifest | {"status": "running", "summary": None})
    )
    for size in range(0, len(text), 53):
        events.write_bytes(text[:size])
        run, whole_lines = RunDir(events.parent), text[: text.rfind(b"\n", 0, size) + 1]
        finished = whole_lines.count(b'"type":"step_end"')
        assert (run.row["outcome"], run.row["steps"]) == ("interrupted", finished)
        assert sum(step.finished for step in run.sound_steps()) == finished


def test_long_results_come_back_from_their_assets(tmp_path):
    @function_tool
    def dump() -> str:
        return "x" * 50_000

    agent = ReActAgent(llm=scripted("Action: dump()", "Final Answer: ok"), toolset=[dump])
    run_dir = scenes.run(tmp_path, "big", agent, "Dump.")
    assert read_steps(run_dir)[0]["results"] == ["x" * 50_000]
    shutil.rmtree(run_dir / "assets")
    with pytest.raises(TraceError, match=r"events.jsonl:\d+: the asset .* is missing"):
        read_steps(run_dir)


def test_a_team_is_told_by_its_members_names_and_its_handoff(tmp_path):
    team = AgentRegistry()
    team.register(AgentSpec("writer", "Writes.", ReActAgent(llm=lambda _: "Final Answer: Text.")))
    lead = ReActAgent(
        llm=lambda _: "Action: transfer_to_writer()", toolset=team.get_handoff_tools()
    )
    run = RunDir(scenes.run(tmp_path, "team", lead, "Write.", agent_registry=team))
    views = RunViews(run.path)
    assert [node["agent"] for node in views.header(run)["tree"]] == ["react", "writer"]
    (step,) = views.steps(run, 0, None)
    assert step["notes"][0]["text"].startswith("from react to writer")
    assert step["children"][0]["final_result"] == "Text."


def test_a_call_that_waits_for_approval_has_not_started(tmp_path):
    remove = function_tool(name="remove", needs_approval=True)(lambda: "gone")
    agent = ReActAgent(llm=scripted("Action: remove()"), toolset=[remove])
    run = RunDir(scenes.run(tmp_path, "asks", agent, "Remove it."))
    (step,) = run.source.steps()
    assert (run.row["outcome"], step.calls[0].started) == ("stopped", False)


def test_rows_for_pandas(logdir):
    runs = pandas.DataFrame(read_runs(logdir)).set_index("run_id")
    assert list(runs.outcome[["fix", "no-fix", "legacy_run", "broken"]]) == [
        *("completed", "stopped", "stopped", "damaged")
    ]
    steps = pandas.DataFrame(read_steps(logdir / "fix", logdir / "no-fix", logdir / "legacy"))
    for run_id, tokens in steps.groupby("run_id").tokens.sum().items():
        assert tokens == runs.tokens[run_id]
    assert list(steps[steps.verdict == "retry"].step) == [2, 0]
    assert steps.tool_errors.sum() == 2


def test_the_originals_own_traces(test_data):
    folders = sorted((test_data / "traces-v1").glob("*/"))
    assert [row["outcome"] for row in read_runs(*folders)] == ["stopped", "completed", "completed"]
    steps = read_steps(folders[2])
    assert [(s["tool_errors"], s["verdict"]) for s in steps][:2] == [(1, "retry"), (0, "continue")]
    assert steps[-1]["answer"] == "0.5"
    assert "budget_steps" in qita("diff", folders[0], folders[1])
    assert chat_rows("--run", folders[1])[-1]["messages"][-1]["role"] == "assistant"


def test_diff_has_the_summary_and_every_config_and_tool_difference(tmp_path):
    a = scenes.sums(tmp_path, "a", 1, 2, 3, max_steps=3)
    changes = {"toolsets": ["math", "thinking"], "agent": {"use": "react", "system_prompt": "Hi."}}
    b = scenes.sums(tmp_path, "b", 1, 2, 4, **changes)
    diff = json.loads(qita("diff", a, b, "--json"))
    assert diff["summary"]["stop_reason"] == {"a": "budget_steps", "b": "final"}
    assert diff["summary"]["final_result"] == {"a": None, "b": "done"}
    assert diff["summary"].keys() >= {
        "steps",
        "events",
        "tokens",
        "seconds",
        "cost",
        "parser_errors",
    }
    config = {item.pop("key"): item for item in diff["config"]}
    assert config["config.max_steps"] == {"a": 3, "b": 4}
    assert config["config.agent"] == {"b": changes["agent"]}
    assert (diff["tools"]["only_a"], diff["tools"]["only_b"][0]) == ([], "sequential_thinking")
    assert "+Hi." in diff["prompt"][0]["lines"]
    assert (diff["divergence"]["step_id"], diff["divergence"]["kind"]) == (2, "action")
    text = qita("diff", a, b)
    assert all(part in text for part in ("config.max_steps", "get_thoughts", "part at step 2"))


@pytest.mark.parametrize(
    ("replies", "value", "parting"),
    [
        (["Thought: Look.\nAction: look()", "Final Answer: 1"], 1, None),
        (["Thought: Peek.\nAction: look()", "Final Answer: 1"], 1, (0, "thought")),
        (["Thought: Peek.\nAction: look()", "Final Answer: 2"], 1, (1, "answer")),
        (["Thought: Look.\nAction: look()", "Final Answer: 1"], 2, (0, "result")),
        (["Thought: Look.\nAction: look()"], 1, (1, "length")),
    ],
)
def test_where_two_runs_part(tmp_path, replies, value, parting):
    def run(name, replies, value):
        look = function_tool(name="look", description=f"Gives {value}.")(lambda: value)
        agent = ReActAgent(llm=scripted(*replies), toolset=[look])
        return scenes.run(tmp_path, name, agent, "Look.", max_steps=len(replies))

    a = run("a", ["Thought: Look.\nAction: look()", "Final Answer: 1"], 1)
    diff = diff_runs(a, run("b", replies, value))
    found = diff["divergence"]
    assert (found and (found["step_id"], found["kind"])) == parting
    assert [item["key"] for item in diff["tools"]["changed"]] == ["look.description"] * (value - 1)


def test_the_two_formats_can_be_compared(logdir):
    assert "They part at step 0 (action)" in qita("diff", logdir / "legacy", logdir / "sums")


def test_terminal_escapes_in_a_trace_do_nothing(logdir):
    pair = (logdir / "hostile", logdir / "hostile-too")
    outputs = [qita("diff", *pair), qita("diff", *pair, "--json")]
    outputs.append(qita("diff", scenes.ESCAPES, scenes.ESCAPES, exit_code=1))
    for output in outputs:
        assert not set(output) & set("\x1b\x07\x9b")
        assert "[bold" in output


def test_a_damaged_run_is_never_compared_as_if_it_were_whole(logdir):
    output = qita("diff", logdir / "broken", logdir / "sums", exit_code=1)
    assert "manifest.json is damaged" in output


def test_a_run_is_one_chat_row_that_ends_with_its_answer(logdir):
    (row,) = chat_rows("--run", logdir / "fix")
    trace = Trace(logdir / "fix")
    assert (
        row["messages"][:-1] == trace.request(trace.effects["4/decide/model.0"].intent)["messages"]
    )
    assert row["messages"][-1]["content"].startswith("Final Answer: median() now")


def test_native_calls_keep_their_tools_and_ids_and_images_are_inline(tmp_path, logdir):
    llm = scripted({"tool_calls": [{"name": "add", "args": {"a": 1, "b": 2}}]}, "3")
    native = scenes.run(tmp_path, "native", ReActAgent(llm=llm, toolset=["math"]), "1 + 2?")
    row, screens = chat_rows("--run", native, logdir / "screens")
    *_, call, result, answer = row["messages"]
    assert call["tool_calls"][0]["id"] == result["tool_call_id"]
    assert (row["tools"][0]["function"]["name"], answer["content"]) == ("add", "3")
    assert json.dumps(screens).count("data:image/png;base64,") == 2


def test_after_a_compaction_each_reply_is_still_trained_on_once(logdir):
    rows = chat_rows("--run", logdir / "compacted")
    replies = [m for row in rows for m in row["messages"] if m["role"] == "assistant"]
    said = [step.asked.reply["text"] for step in RunDir(logdir / "compacted").source.steps()]
    assert len(rows) > 1
    assert [m["content"] for m in replies if m.get("weight") != 0] == said


def test_an_old_traces_bookkeeping_stays_out_of_fine_tuning_rows(logdir):
    qita("export", "--run", logdir / "legacy", "--jsonl", "rows.jsonl")
    (row,) = map(json.loads, Path("rows.jsonl").read_text().splitlines())
    assert row["messages"][1] == {"role": "user", "content": "Halve 9"}


def test_many_runs_are_exported_and_a_damaged_one_is_named(logdir):
    assert "Skipped: " in qita("export", "--logdir", logdir, "--jsonl", "all.jsonl")
    assert "tests.py" in Path("all.jsonl").read_text()
    assert "tests.py" not in json.dumps(chat_rows("--logdir", logdir, "--completed"))


def test_a_failed_export_loses_nothing(logdir, tmp_path):
    Path("kept.jsonl").write_text("kept")
    qita("export", "--run", logdir / "broken", "--jsonl", "kept.jsonl", exit_code=1)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [
        ("kept.jsonl", "kept")
    ]
    run_dir = shutil.copytree(logdir / "sums", tmp_path / "sums")
    output = qita("export", "--run", run_dir, "--jsonl", run_dir / "events.jsonl", exit_code=2)
    assert "is part of a trace" in output
    assert "takes one run" in qita("export", "--run", logdir, "--html", "x.html", exit_code=2)
    assert "Cannot write" in qita("export", "--run", run_dir, "--html", "kept.jsonl/x", exit_code=1)
