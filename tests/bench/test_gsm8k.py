import json
from pathlib import Path

import pytest

from qitos import Task, plugins
from qitos.bench import Sample, Submission
from qitos.core.errors import ConfigError


def write(name, *problems):
    lines = (json.dumps({"question": q, "answer": a}) + "\n" for q, a in problems)
    Path(name).write_text("".join(lines))


def samples(**options):
    return list(plugins.create("benchmark", {"use": "gsm8k", **options}).samples())


def test_each_published_solution_gets_its_authors_label(test_data):
    tasks = samples(path=str(test_data / "gsm8k" / "test.jsonl"))
    lines = (test_data / "gsm8k" / "solutions-175b-verification.jsonl").read_text().splitlines()
    solutions, scorer = [json.loads(line) for line in lines], plugins.create("scorer", "gsm8k")
    ours = [
        scorer.score(Submission(t, s["solution"])) for t, s in zip(tasks, solutions, strict=True)
    ]
    assert ours == [solution["is_correct"] for solution in solutions]
    assert (sum(ours), len(ours)) == (742, 1319)


@pytest.mark.parametrize(
    ("answer", "is_right"),
    [
        ("3 * 400 = 1200\n#### 1,200", True),
        ("#### $1200.00\nThat took 3 steps.", True),
        ("#### 1200\n\nQuestion: And 2 + 2?\nAnswer: #### 4", True),
        ("#### 1. Multiply\nShe has 1200 eggs.", True),
        ("It may be 1200.\n#### 12", False),
        ("#### -1200", False),
    ],
)
def test_the_marked_number_counts_and_else_the_last(answer, is_right):
    submission = Submission(Sample(Task("1", "How many?"), "1200"), answer)
    assert plugins.create("scorer", "gsm8k").score(submission) is is_right


def test_an_experiment_shows_the_examples_and_not_the_answer(bench, rows):
    write("test.jsonl", ("How many eggs?", "Secret working.\n#### 2,125"))
    write("train.jsonl", *((f"Example {n}?", f"So.\n#### {n}") for n in range(3)))
    benchmark = {"use": "gsm8k", "path": "test.jsonl", "examples": "train.jsonl", "shots": 2}
    config = {"model": {"use": "scripted", "replies": ["Final Answer: #### 2125"]}}
    Path("e.json").write_text(json.dumps({"config": config, "benchmark": benchmark}))
    bench("run", "e.json", "-o", "out")
    (row,) = rows()
    trace = Path("out", row["trace_run_dir"], "events.jsonl").read_text()
    assert row["success"] and "Example 1?" in trace
    assert "Example 2?" not in trace and "Secret" not in trace


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"path": "bad.jsonl"}, "bad.jsonl:2: the answer does not end in"),
        ({"path": "test.jsonl", "examples": "test.jsonl", "shots": 1}, "also an example"),
        ({"path": "test.jsonl", "examples": "test.jsonl"}, "too few for 5 shots"),
        ({"path": "test.jsonl", "shots": 3}, "shots needs examples"),
    ],
)
def test_bad_input_is_named(options, message):
    write("test.jsonl", ("How many?", "#### 4"))
    write("bad.jsonl", ("How many?", "#### 4"), ("And now?", "Five."))
    with pytest.raises(ConfigError, match=message):
        samples(**options)
