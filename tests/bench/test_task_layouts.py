"""Task files as data sets are published: by columns, wrapped, as Parquet, and with choices."""

import json
import re
from collections import Counter
from pathlib import Path

import pandas
import pytest

from qitos.core.errors import ConfigError
from qitos.plugins import create

ROWS = [{"question": f"What is {n}, twice?", "answer": 2 * n} for n in range(12)]
TASKS = [(row["question"], row["answer"]) for row in ROWS]
COLOURS = ["red", "green, dark", "blue"]
ASKED = "Grass?\n\nA) red\nB) green, dark\nC) blue\n\nAnswer with the letter of the right option."


def read(name, content=None, **options):
    if isinstance(content, list | dict):
        content = json.dumps(content)
    if content is not None:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    samples = create("benchmark", {"use": "file", "path": name, **options}).samples()
    return [(sample.task.objective, sample.expected) for sample in samples]


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table"])
def test_every_json_layout_of_a_data_frame(orient):
    assert read("t.json", pandas.DataFrame(ROWS).to_json(orient=orient)) == TASKS


def test_lists_of_columns_and_a_wrapped_list():
    columns = pandas.DataFrame(ROWS).to_dict("list")
    assert read("t.json", {"name": "twice", **columns}) == TASKS
    assert read("t.json", {"id": "v2", "tags": ["sums"], "items": ROWS}) == TASKS


def test_one_task_with_lists_in_it_stays_one():
    assert read("t.jsonl", {"question": "Q", "answer": [1, 2], "shots": ROWS}) == [("Q", [1, 2])]


def test_parquet(bench, experiment, rows):
    pandas.DataFrame(ROWS).to_parquet("t.parquet", row_group_size=5)
    assert read("t.parquet") == TASKS
    bench("run", experiment(benchmark="t.parquet", limit=2), "-o", "out")
    assert [row["success"] for row in rows()] == [True, True]


def test_a_file_with_no_header():
    text = "".join(f"{question}\t{answer}\n" for question, answer in TASKS)
    assert read("t.tsv", text) == [(question, str(answer)) for question, answer in TASKS]
    columns = ["answer", "question"]
    assert read("t.csv", 'Oslo,"Capital; of Norway?"\n', columns=columns) == [
        ("Capital; of Norway?", "Oslo")
    ]


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-16-le", "utf-32-be", "utf-32-le", "utf-8"])
def test_every_byte_order_mark(encoding, caplog):
    assert read("t.csv", "\ufeffquestion,answer\n北京?,é\n".encode(encoding)) == [("北京?", "é")]
    assert not caplog.text


def test_another_encoding_is_never_misread_in_silence(caplog):
    text = "question,answer\n北京?,对\n"
    assert read("t.csv", text.encode("gbk"), encoding="gbk") == [("北京?", "对")]
    assert not caplog.text
    assert read("t.csv", "question,answer\n€?,é\n".encode("cp1252")) == [("€?", "é")]
    assert "t.csv was read as Windows-1252" in caplog.text and "encoding: " in caplog.text
    with pytest.raises(ConfigError, match=r"t\.csv:2: .* encoding: "):
        read("t.csv", "question,answer\n「東京」,はい\n".encode("shift_jis"))
    with pytest.raises(ConfigError, match="unknown encoding"):
        read("t.csv", text, encoding="gbq")


TWICE = json.dumps({"examples": ROWS}).replace('"answer": 16', '"answer": 16, "answer": 1')


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("t.json", TWICE, r'json:1: the key "answer" appears twice \(column \d{3}, in item 9\)'),
        ("t.json", TWICE.replace("},", "},\n"), r"t\.json:9: the key"),
        ("t.json", json.dumps(ROWS).replace("16}", "16 1}"), "not JSON.*in item 9"),
        ("t.json", '[{"task": "a"},\n]', "no comma before a closing bracket"),
        ("t.json", '[\n{"task": "a"} /* one */]', r"json:2: .*no comments"),
        ("t.jsonl", '{"task": "a"},\n{"task": "b"}', "Remove the comma"),
        ("t.jsonl", "{'task': 'a'}", "double quotes"),
        ("t.json", {"train": ROWS, "test": ROWS}, "any of train, test"),
        ("t.json", {"question": ["a", "b"], "answer": [1]}, '"answer" does not have the same'),
        ("t.tsv", "Capital, please?\tOslo\nAnd Peru?\tLima\n", "If there is no header, add one"),
        ("t.csv", "```csv\ntask,answer\na,b\n```", "remove the Markdown fence"),
        ("t.parquet", b"PAR1 and no more", "cannot be read as Parquet"),
        ("t.parquet", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
    ids=lambda value: str(value)[-25:],
)
def test_a_refusal_names_the_place_and_the_cause(name, content, problem):
    with pytest.raises(ConfigError, match=problem):
        read(name, content)


@pytest.mark.parametrize(
    ("choices", "answer", "options"),
    [
        (COLOURS, 1, {}),
        (COLOURS, "1", {}),
        (COLOURS, "(b)", {}),
        (COLOURS, 2, {"answer_form": "number"}),
        (json.dumps(COLOURS), "B", {}),
        (repr(COLOURS), 1.0, {}),
        ("['red' 'green, dark'\n 'blue']", "B", {}),
        ("red | green, dark | blue", "B", {}),
        ("A. red\nB. green, dark\nC. blue", "B", {}),
        (["A)red", "B)green, dark", "C)blue"], "B", {}),
        (dict(zip("ABC", COLOURS, strict=True)), "B", {}),
        ({"text": COLOURS, "label": ["1", "2", "3"]}, "2", {"answer_form": "letter"}),
    ],
)
def test_choices_are_lettered(choices, answer, options):
    row = {"question": "Grass?", "choices": choices, "answer": answer}
    assert read("t.json", [row], **options) == [(ASKED, "B")]


def test_choices_in_columns_or_a_template():
    text = 'question,x,y,z,w,answer\nGrass?,red,"green, dark",blue,,Green\n'
    fields = {"choices": ["x", "y", "z", "w"]}
    with pytest.raises(ConfigError, match=r't\.csv:2: the expected answer "Green" is not'):
        read("t.csv", text, fields=fields)
    found = read("t.csv", text.replace("Green", "Red"), fields=fields, template="{choices}!")
    assert found == [("A) red\nB) green, dark\nC) blue!", ["A", "Red"])]
    row = {"question": "Grass?", "choices": 3, "answer": 1}
    assert read("t.json", [row], fields={"choices": None}) == [("Grass?", 1)]


def test_a_number_that_is_both_a_choice_and_an_index():
    row = {"question": "1 + 1?", "choices": ["2", "3", "4"], "answer": "2"}
    with pytest.raises(ConfigError, match="could be a choice's text or its index"):
        read("t.json", [row])
    assert read("t.json", [row | {"answer": 2}])[0][1] == "C"
    assert read("t.json", [row, row | {"answer": "4"}])[0][1] == ["A", "2"]


def test_shuffling_follows_the_seed_and_moves_the_answer_along():
    rows = [{"question": f"Grass {n}?", "choices": COLOURS, "answer": "B"} for n in range(60)]
    tasks = read("t.json", rows, shuffle=0)
    assert all(f"{letter}) green" in objective for objective, letter in tasks)
    assert min(Counter(letter for _, letter in tasks)[letter] for letter in "ABC") > 10
    assert read("t.json", rows[30:], shuffle=0) == tasks[30:] != read("t.json", shuffle=5)
    fixed = [row | {"choices": [*COLOURS, "None of the above"]} for row in rows]
    assert {letter for _, letter in read("t.json", fixed, shuffle=True)} == {"B"}


def test_a_multiple_choice_experiment_needs_no_scorer(bench, rows):
    tasks = [{"question": "Grass?", "choices": COLOURS, "answer": a} for a in (1, 2)]
    pandas.DataFrame(tasks).to_parquet("t.parquet")
    model = {"use": "scripted", "replies": ["Final Answer: A lawn is green, so (B)."]}
    Path("e.json").write_text(json.dumps({"config": {"model": model}, "benchmark": "t.parquet"}))
    bench("run", "e.json", "-o", "out")
    assert [row["success"] for row in rows()] == [True, False]
    assert re.search("picks B", rows()[1]["metadata"]["explanation"])
    bench("check", "e.json")
