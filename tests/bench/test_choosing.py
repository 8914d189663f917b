"""Choosing tasks, and adding tasks to a folder."""

import json
import shutil
from pathlib import Path

import pytest

from qitos.bench import read_results, run_experiment, summarize

LEVELS = ["easy", "Hard", "hard", "easy", "medium", "hard"]


@pytest.fixture
def write(scripted):
    """Tasks t1, t2... of which the agent gets the odd ones right."""

    def write(numbers=range(1, 7), **keys):
        tasks = [
            {"id": f"t{n}", "question": f"Q{n}", "answer": n % 2, "level": LEVELS[n % 6 - 1]}
            | {"metadata": {"year": 2020 + n % 3, "tags": ["all", f"only{n}"]}}
            for n in numbers
        ]
        return scripted(tasks, answer="1", **keys)

    return write


def ids(rows, folder="out"):
    return " ".join(row["task_id"] for row in rows(folder))


@pytest.mark.parametrize(
    ("keys", "flags", "chosen"),
    [
        ({"task_ids": ["t5", "t2"]}, [], "t2 t5"),
        ({"task_ids": "t1"}, ["--task-ids", "t2, t3", "--task-ids", "t6"], "t2 t3 t6"),
        ({"where": {"level": "hard"}, "limit": 2}, [], "t2 t3"),
        ({"where": {"year": [2021, 2022], "tags": ["only1", "only3"]}}, [], "t1"),
        ({}, ["--where", "level=easy", "--where", "level = Medium"], "t1 t4 t5"),
        ({}, ["--where", "year=2020", "--task-ids", "t1,t3"], "t3"),
    ],
)
def test_tasks_are_chosen_by_id_and_by_metadata(bench, write, rows, keys, flags, chosen):
    report = bench("run", write(**keys), "-o", "out", *flags).stdout
    assert ids(rows) == chosen and "not run yet" not in report


def test_a_sample_is_seeded_and_grows(bench, write, rows):
    bench("run", write(range(1, 41), sample=2), "-o", "out")
    assert ids(rows) == "t33 t37"  # stored folders rely on this draw
    bench("run", "e.json", "-o", "out", "--sample", 3)
    bench("run", "e.json", "-o", "other", "--sample-seed", 1)
    assert len(rows()) == 3 and ids(rows, "other") not in ids(rows)


def test_those_that_failed_earlier_are_chosen(bench, write, rows, monkeypatch):
    run_experiment(write(range(1, 4), arms={"a": {}, "b": {"model.replies": ["Final: 0"]}}), "x")
    first = [row for row in rows("x") if row["metadata"]["arm"] == "a"]
    first[0] |= {"success": False, "metadata": {"status": "error"}}
    Path("first.jsonl").write_text("".join(json.dumps(row) + "\n" for row in first))
    bench("run", write(), "-o", "out", "--failed-in", "x:a")
    bench("run", "e.json", "-o", "any", "--failed-in", "x")
    assert (ids(rows), ids(rows, "any")) == ("t2", "t1 t2 t3")
    write(failed_in="first.jsonl")
    monkeypatch.chdir("x")
    bench("run", "../e.json", "-o", "beside")
    assert ids(rows, "beside") == "t2"
    Path("../first.jsonl").unlink()
    bench("score", "beside")


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        (["--task-ids", "t11"], 'no task "t11". Did you mean "t1"?'),
        (["--where", "yaer=2020"], 'no task has "yaer". Did you mean "year"?'),
        (["--where", "level=trivial"], "They have: Hard, easy, hard, medium."),
        (["--where", "level"], "FIELD=VALUE"),
        (["--where", "level=easy", "--task-ids", "t2"], "no task meets all"),
        (["--sample", 7], "7 is more than the 6"),
        (["--failed-in", "nowhere"], "nowhere is not there"),
        (["--failed-in", "foreign.jsonl"], 'has the task "z", and this benchmark does not'),
    ],
)
def test_a_choice_that_cannot_be_met_is_refused(bench, write, flags, problem):
    Path("foreign.jsonl").write_text('{"task_id": "z", "success": false}\n')
    assert problem in bench("run", write(), "-o", "out", *flags, status=2).stderr
    assert not Path("out").exists()


def test_tasks_are_added_anywhere_and_the_rest_are_kept(bench, write, rows):
    run_experiment(write([2, 3, 4]), "out", task_ids=["t3", "t4"])
    before = rows()
    write([1, 4, 3, 5, 2])
    bench("score", "out")
    assert "hard" in bench("report", "out", "--group-by", "level").stdout
    tally = run_experiment("e.json", "out", limit=1)
    assert (tally.total, tally.earlier, ids(rows)) == (1, 0, "t1 t3 t4")
    assert read_results("out").arms["default"].planned == 3
    assert run_experiment("e.json", "out").earlier == 3 and rows()[2:4] == before
    assert summarize(read_results("out").arms["default"]).missing == 0


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("Q2", "Another question", "the tasks are not the same"),
        ('"t2"', '"t9"', '"t2" has gone'),
        ('"answer": 0', '"answer": 5', "answers are not the same"),
    ],
)
def test_new_tasks_hide_no_change_to_the_old(bench, write, rows, old, new, problem):
    bench("run", write([1, 2]), "-o", "out")
    write([1, 2, 3])
    Path("tasks.jsonl").write_text(Path("tasks.jsonl").read_text().replace(old, new))
    assert problem in bench("run", "e.json", "-o", "out", status=2).stderr and len(rows()) == 2


@pytest.mark.parametrize("at_the_end", [True, False])
def test_tasks_are_added_to_a_folder_that_lists_no_ids(bench, rows, at_the_end):
    shutil.copytree(Path(__file__).with_name("experiment_v1"), ".", dirs_exist_ok=True)
    before, lines = rows(), Path("tasks.jsonl").read_text().splitlines()
    lines.insert(len(lines) if at_the_end else 0, json.dumps(json.loads(lines[0]) | {"id": "new"}))
    Path("tasks.jsonl").write_text("\n".join(lines))
    bench("run", "sample.yaml", "-o", "out")
    assert [row for row in rows() if row["task_id"] != "new"] == before != rows()
