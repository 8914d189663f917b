"""What the release stored beside its traces opens whole, and can be added to."""

import json
from pathlib import Path

import pytest
from release import stores
from release.scene import CALLS, call, script

from qitos.bench import read_results, run_experiment
from qitos.checkpoint import CheckpointConfig, SqliteCheckpointStore, fork_checkpoint
from qitos.core.memory import MemoryRecord
from qitos.kit import MarkdownFileMemory, ReActAgent, ReportToolSet, TaskToolSet
from support.cli import qitos


@pytest.fixture(autouse=True)
def expected(recorded, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(stores.__file__).parents[1]))
    recorded("stores")
    CALLS.clear()
    return json.loads(Path("stores.json").read_text())


@pytest.mark.parametrize("thread", stores.THREADS)
def test_a_killed_thread_goes_on(thread, expected):
    result = stores.go_on(thread)
    assert result.final_result == expected["basket"]
    # With no trace, the step that was cut off is taken again.
    assert (["pay", "stumble", "pick"] if thread == "no-trace" else ["pick"]) == CALLS


def test_checkpoints_are_listed_and_forked(expected):
    store = SqliteCheckpointStore("checkpoints.db")
    listed = store.list(CheckpointConfig("whole"))
    branch = fork_checkpoint(store, listed[1].config, new_thread_id="branch")
    store.close()
    assert [found.checkpoint.step for found in listed] == [4, 3, 2, 1]
    assert listed[0].checkpoint.state_data["final_result"] == expected["basket"]
    assert stores.go_on("whole", branch).final_result == expected["basket"]
    assert not CALLS


def test_an_experiment_reports_compares_and_reruns(expected):
    assert stores.figures("results") == {
        name: pytest.approx(figures) for name, figures in expected["figures"].items()
    }
    for command, said in (("report", "three"), ("compare", "two"), ("rerun", "8")):
        done = qitos("bench", command, "results")
        assert (done.returncode, said in done.stdout + done.stderr) == (0, True), done.stderr


def test_an_experiment_goes_on():
    rows = Path("results/results.jsonl").read_text()
    run_experiment("experiment.json", "results", epochs=2)
    assert Path("results/results.jsonl").read_text().startswith(rows)
    assert CALLS == ["pay"] * 4
    assert [len(arm.trials) for arm in read_results("results").arms.values()] == [6, 6]


def test_a_killed_experiment_goes_on():
    run_experiment("cut-off.json", "cut-off")
    assert sorted(CALLS) == ["pay"] * 4 + ["stumble"] * 2  # of the two tasks that had not begun
    for arm in read_results("cut-off").arms.values():
        assert [trial.success for trial in arm.trials] == [True, False, False]


def test_the_task_board(expected):
    board = TaskToolSet("files")
    assert board.task_create("Ship")["task"]["id"] == "3"
    assert [board.task_get(task) for task in "12"] == expected["board"]


def test_the_markdown_memory():
    MarkdownFileMemory("files/memory.md").append(note := MemoryRecord("answer", "New.", 2))
    assert MarkdownFileMemory("files/memory.md").retrieve() == [*stores.NOTES, note]


def test_a_report_keeps_all_that_its_json_had():
    then = json.loads(Path("files/report.json").read_text())
    finding = {key: value for key, value in then["findings"][0].items() if key != "id"}
    write = call("generate_report", format="json", output_file="again.json")
    llm = script(call("finding_add", **finding), write, "Done.")
    ReActAgent(llm=llm, toolset=[ReportToolSet()]).run("Report.", workspace="files")
    now = json.loads(Path("files/again.json").read_text())
    assert {key: now[key] for key in then} == then
