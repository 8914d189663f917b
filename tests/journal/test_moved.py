"""A run that goes on finds what has moved, or says what is missing and what to pass."""

import json
import os
import shutil
from pathlib import Path

import pytest

import qitos
from qitos import Engine
from qitos.checkpoint import CheckpointConfig, SqliteCheckpointStore, fork_checkpoint
from qitos.config import load_config
from qitos.core.env import EnvObservation, EnvStepResult
from qitos.core.errors import TraceError
from qitos.kit import ReActAgent
from qitos.tracing import TraceWriter
from support.agents import run
from support.cli import scripted

WRITES = [f"Action: append_file(path='log', content='{n}')" for n in range(3)]
MODEL = scripted(*WRITES, "Final Answer: done")


def writer(toolset="codebase"):
    return ReActAgent(llm=MODEL, toolset=[toolset])


def warnings_of(result):
    return [event["data"]["message"] for event in result.events if event["type"] == "warning"]


def configured_run(logdir="project/runs", **keys):
    Path("project/work").mkdir(parents=True)
    config = {"model": MODEL, "toolsets": ["codebase"], "workspace": "work", "max_steps": 1}
    Path("project/agent.json").write_text(json.dumps(config | keys))
    result = load_config("project/agent.json").run("Write.", trace_logdir=logdir)
    return os.path.basename(result.run_dir)


@pytest.mark.parametrize(
    ("toolset", "place"),
    [
        ("codebase", {"workspace": "work"}),
        ("codebase", {"env": {"use": "host", "workspace_root": "work"}}),
        ({"use": "codebase", "workspace_root": "work"}, {}),
    ],
)
def test_a_moved_workspace_is_refused_until_its_place_is_given_once(toolset, place):
    os.mkdir("work")
    agent = writer(toolset)
    run_dir = run(agent, max_steps=1, **place).run_dir
    os.rename("work", "elsewhere")
    record = Path(run_dir, "events.jsonl").read_bytes()
    for go_on in (qitos.resume, lambda *args, **more: qitos.fork(*args, step=1, **more)):
        with pytest.raises(qitos.ConfigError, match=r"/work is not there.*--workspace"):
            go_on(run_dir, agent, max_steps=2)
    with pytest.raises(qitos.ConfigError, match="/typo is not there"):
        qitos.resume(run_dir, agent, max_steps=2, workspace="typo")
    assert Path(run_dir, "events.jsonl").read_bytes() == record and len(os.listdir("runs")) == 1

    qitos.resume(run_dir, agent, max_steps=2, workspace="elsewhere")
    assert qitos.resume(run_dir, agent, max_steps=9).final_result == "done"
    assert Path("elsewhere/log").read_text() == "012" and not os.path.exists("work")
    assert qitos.rerun(run_dir, agent).matched


def test_a_finished_run_needs_no_workspace():
    run_dir = run(writer(), workspace="work").run_dir
    shutil.rmtree("work")
    assert qitos.resume(run_dir, writer()).final_result == "done"


@pytest.mark.parametrize("workspace", ["work", "."])
def test_a_project_that_moves_whole_is_found_each_time(workspace):
    name = configured_run(workspace=workspace)
    os.rename("project", "second")
    qitos.resume(f"second/runs/{name}", max_steps=2)
    os.rename("second", "third")
    assert qitos.resume(f"third/runs/{name}", max_steps=9).final_result == "done"
    assert Path("third", workspace, "log").read_text() == "012" and os.listdir() == ["third"]


def test_the_folder_around_a_rescued_trace_is_not_taken_for_its_workspace():
    name = configured_run(workspace=".")
    os.mkdir("archive")
    os.rename("project/runs", "archive/runs")
    shutil.rmtree("project")
    with pytest.raises(qitos.ConfigError, match="/project is not there"):
        qitos.resume(f"archive/runs/{name}", max_steps=9)


def test_a_given_workspace_replaces_the_one_in_the_config():
    name = configured_run()
    os.rename("project/work", "work")
    qitos.resume(f"project/runs/{name}", max_steps=9, workspace="work")
    assert Path("work/log").read_text() == "012"


def test_a_moved_config_folder_is_named_and_takes_its_workspace_along():
    name = configured_run("runs")
    os.rename("project", "renamed")
    with pytest.raises(qitos.ConfigError, match=r"folder \S+/project is not there.*--config"):
        qitos.resume(f"runs/{name}", overrides={"toolsets": ["beside_the_config:Tools"]})
    qitos.resume(f"runs/{name}", config="renamed/agent.json", max_steps=9)
    assert Path("renamed/work/log").read_text() == "012"


def on_a_thread(folder, logdir, **kwargs):
    store = SqliteCheckpointStore(f"{folder}/threads.db")
    try:
        thread = {"checkpoint_store": store, "checkpoint_config": CheckpointConfig("t")}
        return run(writer(), workspace=f"{folder}/work", trace_logdir=logdir, **thread, **kwargs)
    finally:
        store.close()


def test_a_thread_finds_its_journal_in_a_moved_project_or_log_folder():
    os.mkdir("a")
    first = on_a_thread("a", "a/logs", max_steps=1)
    os.rename("a", "b")
    assert on_a_thread("b", "unrelated", max_steps=2).run_id == first.run_id
    os.rename("b/logs", "archive")
    with pytest.raises(TraceError, match=r"no longer in \S+/b/logs.*trace_logdir="):
        on_a_thread("b", "b/logs", max_steps=9)
    assert on_a_thread("b", "archive", max_steps=9).run_id == first.run_id
    assert Path("b/work/log").read_text() == "012"


def test_another_run_of_the_same_name_is_not_taken_for_the_threads():
    on_a_thread(".", None, max_steps=1, trace=TraceWriter("logs", "same"))
    shutil.rmtree("logs")
    other = ReActAgent(llm=scripted("Final Answer: other"))
    run(other, trace=TraceWriter("others", "same"))
    with pytest.raises(TraceError, match="no longer in"):
        on_a_thread(".", "others", max_steps=9)


@pytest.mark.parametrize("new_thread", [None, "branch", "no copy"])
def test_an_earlier_checkpoint_gets_its_files_in_a_new_workspace_and_a_warning_in_the_old(
    new_thread,
):
    store = SqliteCheckpointStore("threads.db")
    common = {"checkpoint_store": store, "snapshots": True}
    run(writer(), workspace="work", checkpoint_config=CheckpointConfig("t"), **common)
    first = store.list(CheckpointConfig("t"))[-1].config

    def branch(workspace):
        at = first if new_thread == "no copy" else fork_checkpoint(store, first, new_thread)
        return run(writer(), workspace=workspace, checkpoint_config=at, **common)

    assert warnings_of(branch("fresh")) == [] and Path("fresh/log").read_text() == "012"
    [warning] = warnings_of(branch("work"))
    assert "not rewound" in warning and "workspace=" in warning
    assert Path("work/log").read_text() == "01212"
    store.close()


def test_a_thread_with_no_trace_goes_on_without_a_warning_but_not_without_its_files():
    on_a_thread(".", None, trace=False, max_steps=1)
    assert warnings_of(on_a_thread(".", None, trace=False, max_steps=2)) == []
    os.rename("work", "gone")
    with pytest.raises(qitos.ConfigError, match="/work is not there"):
        on_a_thread(".", None, trace=False, max_steps=9)


class Counter(qitos.Env):
    count = 0

    def step(self, action, state=None):
        self.count += 1
        return EnvStepResult(EnvObservation({"count": self.count}))


class SavedCounter(Counter):
    def snapshot(self):
        return self.count

    def restore(self, snapshot):
        self.count = snapshot


@pytest.mark.parametrize(("env", "warnings"), [(Counter, 1), (SavedCounter, 0)])
def test_the_user_is_told_of_an_env_that_starts_afresh(env, warnings, caplog):
    agent = ReActAgent(llm=scripted("Action: up()", "Action: up()", "Final Answer: 2"))
    store = SqliteCheckpointStore("threads.db")
    first = run(agent, env=env(), max_steps=1, checkpoint_store=store)
    branch = fork_checkpoint(store, CheckpointConfig(first.run_id), "branch")
    assert warnings_of(first) == warnings_of(qitos.fork(first.run_dir, agent, step=0, env=env()))
    for result in (
        qitos.fork(first.run_dir, agent, step=1, env=env(), max_steps=9),
        Engine(agent, env=env(), checkpoint_store=store).run("Do it.", checkpoint_config=branch),
        qitos.resume(first.run_dir, agent, env=env(), max_steps=9),
    ):
        assert sum("starts afresh" in warning for warning in warnings_of(result)) == warnings
        assert bool(warnings_of(result)) == bool(warnings)
    assert caplog.text.count("The env Counter starts afresh") == 3 * warnings
    store.close()
