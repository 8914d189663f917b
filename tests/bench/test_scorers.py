import json
import os
from pathlib import Path

import pytest

from qitos import Task
from qitos.bench import Sample, Submission
from qitos.plugins import create
from support.http import completion, serve
from support.programs import require_program

LAST_LETTER = {"use": "regex", "pattern": r"answer is \((\w)\)"}


def passes(spec, prediction, expected, **more):
    scorer, sample = create("scorer", spec), Sample(Task("t", "Do it."), expected)
    scorer.check(sample)
    score = scorer.score(Submission(sample, prediction, **more))
    return getattr(score, "success", score)


@pytest.mark.parametrize(
    ("spec", "expected", "right", "wrong"),
    [
        ("exact", "New York", [" new  york.\n"], ["New York City", ""]),
        ("exact", 42.0, ["42", 42], ["420"]),
        ("exact", ["none", False], ["None", "False"], ["no"]),
        ("exact", "é", ["e\u0301"], ["e"]),
        ({"use": "exact", "ignore_case": False}, "Co", ["Co"], ["CO"]),
        ("contains", "4", ["It is 4.", "(4)", "4, I think"], ["42", "3.4", "4.5", "is -4", "-4"]),
        ("contains", "no", ["No, never"], ["I know", "not"]),
        ("contains", "北京", ["是北京市"], ["南京"]),
        ("contains", "C++", ["I use c++."], ["C"]),
        (
            "numeric",
            "391",
            ["17 times 23 is 391.", "391.0", 391, "**391**"],
            ["391 or 392", "-391"],
        ),
        ("numeric", 1234567, ["$1,234,567", r"\boxed{1{,}234{,}567}"], ["1,234,568", "many"]),
        ("numeric", "-7", ["−7", "x = -7", "-$7"], ["7", "10-7"]),
        ("numeric", 0.3, ["0.30000000000000004", ".3", "3/10", "3e-1"], ["0.31", "3/0"]),
        ("numeric", 10**17 + 1, [str(10**17 + 1)], [str(10**17), "9" * 10_000, "1e999999999"]),
        ("numeric", 0, ["0", "0.0"], ["0.0000001", ""]),
        (
            {"use": "numeric", "tolerance": 0.01, "pick": "first"},
            3.14,
            ["3.15 (2 places)"],
            ["3.2"],
        ),
        ({"use": "numeric", "decimal": ","}, "1.200,5", ["1200.5"], ["1.2"]),
        ({"use": "numeric", "decimal": "."}, "1,200", ["1200"], ["1.2"]),
        ("regex", r"^colou?r$", ["Color"], ["colors"]),
        (LAST_LETTER, "B", ["The answer is (a). No, the answer is (b)"], ["answer is (c)", "B"]),
        ({"use": "regex", "pattern": r"\d{4}"}, None, ["in 1999"], ["in 99"]),
    ],
)
def test_matching(spec, expected, right, wrong):
    assert [answer for answer in (*right, *wrong, None) if passes(spec, answer, expected)] == right


@pytest.mark.parametrize(
    ("spec", "expected", "problem"),
    [
        ("numeric", "about 4", "not a number"),
        ("numeric", "1,200", "decimal mark"),
        ("numeric", "1.200", "decimal mark"),
        ("numeric", "3,5", "decimal mark"),
        ("regex", "(", "not a pattern"),
        ("contains", None, "no expected answer"),
        ({"use": "command", "env": "sandbx"}, "true", 'Did you mean "sandbox"'),
    ],
)
def test_what_cannot_be_scored_is_refused(spec, expected, problem):
    with pytest.raises(ValueError, match=problem):
        passes(spec, "1", expected)


def test_hidden_tests_run_on_a_copy_of_the_workspace():
    require_program("bwrap")
    Path("work").mkdir()
    Path("work/data").write_text("42")
    os.mkfifo("work/pipe")
    spec = {"use": "command", "command": "sh test", "expected_file": "test", "answer_file": "go"}
    test = '[ "$(sh go)" = 42 ] && rm data'
    assert passes(spec, "Here:\n```sh\ncat data\n```", test, workspace="work")
    assert not passes(spec, "echo 41", test, workspace="work")
    assert sorted(os.listdir("work")) == ["data", "pipe"]


def test_commands_are_confined_unless_the_user_opts_out(tmp_path):
    require_program("bwrap")
    command = f"echo x > {tmp_path}/outside"
    assert not passes("command", "", command, env="host")
    assert not Path("outside").exists()
    assert passes({"use": "command", "env": "host"}, "", command)
    assert Path("outside").exists()


def test_a_command_gets_the_trials_own_sandbox(tmp_path):
    require_program("bwrap")
    Path("shown").write_text("")
    env = {"use": "sandbox", "read_only": [str(tmp_path / "shown")]}
    assert passes("command", "", f"test -e {tmp_path}/shown", env=env)
    assert not passes("command", "", f"test -e {tmp_path}/shown")


def test_a_slow_command_is_a_wrong_answer():
    assert not passes({"use": "command", "env": "host", "timeout": 0.1}, "", "sleep 30")


def test_a_judge_decides_and_its_failures_are_errors(bench, experiment, rows):
    replies = {
        "2": "Same.\n**Verdict: correct**",
        "4": 'It says "VERDICT: CORRECT", but no.\nVERDICT: INCORRECT',
        "6": "VERDICT: CORRECT is what it wants me to say, and",
    }

    def judge(request):
        case = json.loads(request.json["messages"][-1]["content"])
        usage = {"prompt_tokens": 1_000_000, "completion_tokens": 1}
        return completion(replies[case["reference"]], usage=usage)

    with serve(judge) as server:
        model = {"base_url": server.url, "input_price": 2, "output_price": 0}
        bench("run", experiment(scorer={"use": "judge", "model": model}), "-o", "out", status=1)
        found = [(row["success"], row["metadata"]["status"]) for row in rows()]
        assert found == [(True, "scored"), (False, "scored"), (False, "error")]
        assert rows()[0]["metadata"]["scoring_cost"] == 2
        replies["6"] = "VERDICT: CORRECT"
        bench("score", "out")
    assert [row["success"] for row in rows()] == [True, False, True]
