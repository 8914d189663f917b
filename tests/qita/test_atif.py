"""benchmarks/harbor_agent.py also puts such exports through Harbor's own validator."""

import json
from pathlib import Path

import pytest
from click.testing import CliRunner
from qita import scenes

from qitos.config import Config
from qitos.kit import ReActAgent
from qitos.qita.cli import main
from support.cli import scripted
from support.http import completion, serve


def export(run_dir, exit_code=0):
    done = CliRunner().invoke(main, ["export", "--run", str(run_dir), "--atif", "out/run.json"])
    assert done.exit_code == exit_code, done.output
    return done.output if exit_code else json.loads(Path("out/run.json").read_text())


def family(trajectory):
    yield trajectory
    for child in trajectory.get("subagent_trajectories", ()):
        yield from family(child)


def results_of(step):
    return step.get("observation", {}).get("results", [])


@pytest.mark.parametrize(
    "name", ["fix", "no-fix", "compacted", "team", "hostile", "forked*", "turn-2", "legacy"]
)
def test_every_reference_resolves_and_every_call_is_counted(logdir, name):
    whole, tokens = export(next(logdir.glob(name))), 0
    for trajectory in family(whole):
        steps, referred = trajectory["steps"], []
        assert [step["step_id"] for step in steps] == list(range(1, len(steps) + 1))
        for step in steps:
            ids = [None, *(call["tool_call_id"] for call in step.get("tool_calls", ()))]
            tokens += step.get("metrics", {}).get("prompt_tokens", 0)
            for result in results_of(step):
                assert result.get("source_call_id") in ids
                referred += [r["trajectory_id"] for r in result.get("subagent_trajectory_ref", ())]
        assert referred == [t["trajectory_id"] for t in trajectory.get("subagent_trajectories", ())]
    if name != "legacy":  # which has no totals
        assert tokens == whole["final_metrics"]["total_prompt_tokens"]


def test_results_and_a_critics_words_are_as_the_model_saw_them(logdir):
    steps = export(logdir / "fix")["steps"]
    sources = ["system", "user", "agent", "agent", "agent", "user", "agent", "agent"]
    assert [step["source"] for step in steps] == sources
    assert steps[1]["message"] == scenes.FIX_TASK
    (call,), (result,) = steps[2]["tool_calls"], results_of(steps[2])
    assert (call["function_name"], call["arguments"]) == ("view", {"path": "stats.py"})
    assert result["source_call_id"] == call["tool_call_id"]
    assert result["content"].startswith("Observation: ") and "def median" in result["content"]
    assert "The checks have not been run" in steps[5]["message"]


def test_a_repeated_step_and_the_last_one_have_their_results():
    agent = ReActAgent(llm=lambda _: "Action: add(a=1, b=2)", toolset=["math"])
    trajectory = export(scenes.run("runs", "loop", agent, "Add.", max_steps=3))
    contents = [r["content"] for step in trajectory["steps"] for r in results_of(step)]
    assert contents == ["Observation: 3", "Observation: 3", "3"]
    assert trajectory["extra"]["stop_reason"] == "budget_steps"


def test_native_calls_keep_their_results_reasoning_and_cost():
    calls = [
        {"id": f"c{n}", "type": "function", "function": {"name": "add", "arguments": arguments}}
        for n, arguments in enumerate(['{"a": 1, "b": 2}', '{"a": 3, "b": 4}'])
    ]
    usage = {"prompt_tokens": 1000, "completion_tokens": 10, "cost": 0.25}
    replies = [
        completion(tool_calls=calls, reasoning_content="Both at once.", usage=usage),
        completion("10", usage=usage),
    ]
    with serve(lambda request: replies.pop(0)) as server:
        model = {"use": "openai-compatible", "model": "m", "base_url": server.url}
        config = Config({"model": model, "protocol": "native_tools_v1", "toolsets": ["math"]})
        trajectory = export(config.run("Add.").run_dir)
    step = trajectory["steps"][-2]
    assert [result["content"] for result in results_of(step)] == ["3", "7"]
    assert (step["model_name"], step["reasoning_content"]) == ("m", "Both at once.")
    assert step["metrics"] == {"prompt_tokens": 1000, "completion_tokens": 10, "cost_usd": 0.25}
    assert trajectory["final_metrics"]["total_cost_usd"] == 0.5
    assert trajectory["agent"]["tool_definitions"][0]["function"]["name"] == "add"


def test_a_delegate_belongs_to_the_call_that_started_it():
    members = {"helper": {"model": scripted("Final Answer: Found.")}}
    model = scripted('Action: delegate_to_helper(task="Look.")', "Final Answer: Done.")
    trajectory = export(Config({"model": model, "team": {"members": members}}).run("Go.").run_dir)
    (child,), (result,) = trajectory["subagent_trajectories"], results_of(trajectory["steps"][2])
    assert result["subagent_trajectory_ref"] == [{"trajectory_id": child["trajectory_id"]}]
    assert result["source_call_id"] == "call_1_0"
    assert (child["agent"]["name"], child["extra"]["final_result"]) == ("helper", "Found.")


def test_images_are_files_beside_it(logdir):
    steps = export(logdir / "screens")["steps"]
    images = [result["content"][1]["source"] for step in steps for result in results_of(step)]
    assert [Path("out", i["path"]).read_bytes() for i in images] == [
        scenes.png(90),
        scenes.png(200),
    ]


def test_what_another_run_did_is_marked_as_copied(logdir):
    for name, copied in (("forked*", [True, True, None, None]), ("turn-2", [True, None])):
        steps = export(next(logdir.glob(name)))["steps"]
        assert [s.get("is_copied_context") for s in steps if s["source"] == "agent"] == copied


def test_a_damaged_run_or_several_are_refused(logdir):
    assert "manifest.json is damaged" in export(logdir / "broken", exit_code=1)
    assert "--atif takes one run" in export(logdir, exit_code=2)
    assert not Path("out").exists()
