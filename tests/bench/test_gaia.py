import json
from pathlib import Path

import pandas
import pytest

from qitos import Task
from qitos.bench import Sample, Submission
from qitos.core.errors import ConfigError
from qitos.plugins import create

NOTES = {"Steps": "Open the file, and find Lima.", "Number of steps": "1"}
ROWS = [
    {"task_id": "a", "Question": "Which city?", "Level": "2", "Final answer": "Lima"},
    {"task_id": "b", "Question": "How many?", "Level": "1", "Final answer": "17"},
]
ROWS[0] |= {"file_name": "a.txt", "Annotator Metadata": NOTES}
ROWS[1] |= {"file_name": "", "Annotator Metadata": NOTES}


def write(name="metadata.jsonl", **changes):
    Path("a.txt").write_text("The city is in Peru.")
    frame = pandas.DataFrame([ROWS[0] | changes, ROWS[1]])
    if name.endswith(".parquet"):
        frame.to_parquet(name)
    else:
        frame.to_json(name, orient="records", lines=True)
    return {"use": "gaia", "path": name}


@pytest.mark.parametrize("name", ["metadata.jsonl", "metadata.parquet"])
def test_a_task_gets_its_attachment_and_a_row_its_level(bench, rows, name):
    replies = ['Action: read_file(path="a.txt")', "Final Answer: lima."]
    config = {"model": {"use": "scripted", "replies": replies}, "toolsets": ["coding"]}
    Path("e.json").write_text(json.dumps({"config": config, "benchmark": write(name)}))
    bench("run", "e.json", "-o", "out")
    assert [(r["success"], r["metadata"]["task"]["level"]) for r in rows()] == [(1, 2), (0, 1)]
    events = [Path("out", row["trace_run_dir"], "events.jsonl").read_text() for row in rows()]
    assert ["in Peru" in text for text in events] == [True, False]
    assert "find Lima" not in events[0]
    assert [s.task.id for s in create("benchmark", write(name) | {"level": 1}).samples()] == ["b"]


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"Final answer": "?"}, "answers are withheld"),
        ({"Question": ""}, 'metadata.jsonl:1: a GAIA task has a "question"'),
        ({"file_name": "b.pdf"}, '"b.pdf" is not beside'),
        ({"file_name": "./a.txt"}, "is not beside"),
        ({"file_name": "metadata.jsonl"}, "is not beside"),
    ],
)
def test_a_task_that_cannot_be_run_is_refused(changes, problem):
    with pytest.raises(ConfigError, match=problem):
        list(create("benchmark", write(**changes)).samples())


@pytest.mark.parametrize(
    ("expected", "right", "wrong"),
    [
        ("1200", ["$1,200", "1200.0%", 1200, "So. FINAL ANSWER: 1.2e3"], ["1200 m", "1 200"]),
        ("St. Kitts", ["st kitts", "StKitts!"], ["Saint Kitts", "The St. Kitts"]),
        ("b; 2.5, c-d", ["B,$2.50;c - d", ["b", 2.5, "c-d"]], ["b,2.5,cd", "2.5,b,c-d", "b,2.5"]),
        ("3,000", ["3, 0"], ["3000"]),
    ],
)
def test_the_leaderboards_rules(expected, right, wrong):
    scorer, sample = create("scorer", "gaia"), Sample(Task("t", "Well?"), expected)
    assert [a for a in right + wrong if scorer.score(Submission(sample, a))] == right
