import json
from pathlib import Path

import pytest

from qitos.bench._benchmarks import tables
from qitos.bench._benchmarks.task_file import TaskFile
from qitos.core.errors import ConfigError

TASKS = [("1", "Café, or tea?", "café"), ("2", 'Say "hi"\nto me; now', "hi")]
CSV = 'id,question,answer\n1,"Café, or tea?",café\n2,"Say ""hi""\nto me; now",hi\n'
SEMICOLONS = 'id;question;answer\n1;Café, or tea?;café\n2;"Say ""hi""\nto me; now";hi\n'
OBJECTS = [{"ID": int(i), "Question": q, "Answer": a} for i, q, a in TASKS]
JSONL = "".join(json.dumps(row, ensure_ascii=False) + "\n\n" for row in OBJECTS)
SPELLINGS = {
    "plain.csv": CSV,
    "semicolons.csv": SEMICOLONS,
    "excel.csv": "sep=;\n" + SEMICOLONS,
    "tabs.tsv": SEMICOLONS.replace(";", "\t").replace("me\t", "me;"),
    "title.csv": 'Question\nExported, "today\n,,\n\n' + CSV,
    "blank.csv": CSV.replace("café\n", "café,,\n\n , ,\n") + ",,\n",
    "header.csv": CSV.replace("id,question,answer", 'Task ID, "QUESTION", Answer ,'),
    "joined.csv": CSV.replace("café\n", "café\nid,question,answer\n"),
    "lines.jsonl": JSONL,
    "lines.json": JSONL,
    "list.json": json.dumps(OBJECTS, indent=2),
    "wrapped.json": json.dumps({"version": 1, "tasks": OBJECTS}),
}


def read(name, content, **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [(s.task.id, s.task.objective, s.expected) for s in TaskFile(name, **options).samples()]


@pytest.mark.parametrize("name", SPELLINGS)
def test_every_way_of_saving_gives_the_same_tasks(name):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-16-le", "cp1252"):
        for ending in ("\n", "\r\n", "\r"):
            assert read(name, SPELLINGS[name].replace("\n", ending).encode(encoding)) == TASKS


def test_fields_and_a_template_choose_the_columns():
    text = "Nr,Stem,Choices,Key\n7,Pick {one},a or b,b\n"
    options = {"fields": {"id": "nr", "expected": "KEY"}, "template": "{Stem} {{{choices}}}"}
    assert read("t.csv", text, **options) == [("7", "Pick {one} {a or b}", "b")]


def test_tasks_without_ids_are_numbered_and_falsy_answers_are_kept():
    text = '{"prompt": "a", "target": 0}\n{"prompt": "b", "target": false}\n'
    assert read("t.jsonl", text) == [("1", "a", 0), ("2", "b", False)]


def test_a_long_cell():
    assert read("t.csv", f"task,answer\n{'x' * 300_000},y\n") == [("1", "x" * 300_000, "y")]


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("t.csv", CSV + "2,Again,x\n", 't.csv:5: the id "2" is a duplicate of the one at t.csv:3'),
        ("t.csv", "Title\n\n" + CSV + "3,a, b,c\n", "t.csv:7: the row has more cells"),
        ("t.csv", CSV + '3,"open,x\n4,b,y\n', "t.csv:5: a quote is not closed"),
        ("t.csv", CSV + "Total,,2\n", 't.csv:5: "question" is empty'),
        ("t.csv", CSV + "3,No answer\n", "t.csv:5: there is no expected answer"),
        ("t.csv", "id,question\n1,a\n", "t.csv:2: there is no expected answer"),
        ("t.csv", "id,words,answer\n1,a,b\n", "no column is the objective. The columns are: id, w"),
        ("t.csv", "prompt,input,answer\na,b,c\n", 'both "prompt" and "input"'),
        ("t.csv", "task,answer,Answer\na,b,c\n", 't.csv:1: the column "answer" appears twice'),
        ("t.csv", CSV.encode() + b"3,caf\xe9,x\n", "t.csv:5: this is not UTF-8"),
        ("t.csv", b"PK\x03\x04", "a workbook"),
        ("t.csv", "", "no tasks"),
        ("t.jsonl", JSONL + "{oops}\n", "t.jsonl:5: not JSON"),
        ("t.jsonl", JSONL + "7\n", "t.jsonl:5: a task must be a JSON object"),
        ("t.jsonl", JSONL + '{"id": "1", "question": "a", "answer": "b"}', "a duplicate"),
        ("t.jsonl", '{"task": "a", "task": "b"}', 't.jsonl:1: the key "task" appears twice'),
        ("t.jsonl", '{"task": "a", "answer": "b", "files": {"../x": ""}}', "not inside"),
        ("t.jsonl", '{"task": "a", "answer": "b", "files": "."}', "holds the task file"),
        ("t.json", "[" * 100_000, "t.json:1: maximum recursion"),
    ],
    ids=lambda value: str(value)[-30:],
)
def test_a_bad_file_is_refused_before_any_model_call(
    bench, experiment, server, name, content, problem
):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    path = experiment(benchmark=name, scorer="exact")
    assert problem in bench("run", path, "--output", "out", status=2).stderr
    assert server.requests == [] and not Path("out").exists()


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"fields": {"objective": "questoin"}}, 'Did you mean "question"'),
        ({"fields": {"goal": "question"}}, "takes only id, objective"),
        ({"template": "{question} {answer}"}, "holds the expected answers"),
        ({"fields": {"objective": "answer", "expected": "answer"}}, "holds the expected answers"),
    ],
)
def test_a_bad_mapping_is_refused(options, problem):
    with pytest.raises(ConfigError, match=problem):
        read("t.csv", CSV, **options)


def test_a_file_past_the_limit_is_refused_unread():
    with open("t.csv", "wb") as sparse:
        sparse.truncate(tables.MAX_BYTES + 1)
    with pytest.raises(ConfigError, match="over 200 MB"):
        list(TaskFile("t.csv").samples())


def test_a_set_up_column_that_is_not_used_is_pointed_out(caplog):
    Path("t.csv").write_text("question,answer,setup\nGo.,1,touch a\n")
    [sample] = TaskFile("t.csv", fields={"setup": "setup"}).samples()
    assert sample.setup and not caplog.text
    [sample] = TaskFile("t.csv").samples()
    assert not sample.setup and "add fields: {setup: setup}" in caplog.text
