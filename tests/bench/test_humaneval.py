import json
from pathlib import Path

import pytest

from qitos.bench import Submission
from qitos.core.errors import EnvError
from qitos.plugins import create
from qitos.qita import read_steps
from support.programs import require_program

human_eval = pytest.importorskip("human_eval")

SOLVER = """
from human_eval.data import read_problems

PROBLEMS = read_problems().values()

def solve(messages):
    task = messages[-1]["content"]
    (solution,) = [p["canonical_solution"] for p in PROBLEMS if p["prompt"].strip() in task]
    return f"Final Answer: {solution}"
"""


@pytest.fixture(autouse=True)
def _needs_the_sandbox():
    require_program("bwrap")


def passes(answer, task_id="HumanEval/53", **options):
    """Task 53 is add(x, y)."""
    (sample,) = [s for s in create("benchmark", "humaneval").samples() if s.task.id == task_id]
    scorer = create("scorer", {"use": "humaneval", **options})
    return scorer.score(Submission(sample, answer)).success


def test_the_reference_solutions_pass_through_the_whole_pipeline(bench):
    Path("reference_solver.py").write_text(SOLVER)
    Path("e.yaml").write_text("config: {model: 'reference_solver:solve'}\nbenchmark: humaneval\n")
    arm = json.loads(bench("run", "e.yaml", "-o", "out", "--json").stdout)["arms"]["default"]
    assert (arm["trials"], arm["success_rate"]) == (164, 1)
    assert not any(
        b"assert candidate" in path.read_bytes() for path in Path("out").rglob("*.json*")
    )


def test_empty_solutions_all_fail():
    scorer, samples = create("scorer", "humaneval"), create("benchmark", "humaneval").samples()
    assert [scorer.score(Submission(s, "")).success for s in samples] == [False] * 164


@pytest.mark.parametrize(
    "answer",
    [
        "    import sys; sys.exit(0)",
        "    import os; os._exit(0)",
        "    pass\nraise SystemExit",
        "    pass\nimport os; print('passed', flush=True); os._exit(0)",
        "    pass\nimport atexit, os; atexit.register(os._exit, 0)",
        "    pass\ndef check(candidate): pass",
        "    return x +",
        "    return x + y\0",
    ],
)
def test_exiting_early_and_the_like_do_not_pass(answer):
    assert not passes(answer)


@pytest.mark.parametrize(
    "answer",
    [
        "total = x + y\nreturn total",
        "total = x + y\n    print('.' * 100_000)\n    return total",
        "Try:\n```python\ndef add(x, y):\n    return x + y\n```\nas in\n```python\nadd(1)\n```",
        "from __future__ import annotations\ndef add(x, y): return x + y",
        "def add(x, y): return x + y\nif __name__ == '__main__': input()",
    ],
)
def test_an_answer_may_be_a_body_or_a_function(answer):
    assert passes(answer)


def test_an_endless_loop_is_a_wrong_answer():
    assert not passes("    while True: pass", timeout=2)


def test_generated_code_cannot_write_outside_the_sandbox(tmp_path):
    assert not passes(f"    open('{tmp_path}/escaped', 'w')\n    return x + y")
    assert not Path("escaped").exists()


def test_the_solutions_are_hidden_from_the_code_that_is_scored():
    assert not passes("    import human_eval.data\n    return x + y")


def test_the_solutions_are_hidden_from_an_agent_with_a_shell(bench, rows):
    folder = Path(human_eval.__file__).parent
    look = f"ls {folder.parent} | grep -x human_eval; ls -R {folder}"
    model = {
        "use": "scripted",
        "replies": [f'Action: run_command(command="{look}")', "Final Answer: ?"],
    }
    config = {"model": model, "toolsets": ["shell"], "env": "sandbox"}
    Path("e.json").write_text(json.dumps({"config": config, "benchmark": "humaneval", "limit": 1}))
    bench("run", "e.json", "-o", "out")
    (seen,) = read_steps(Path("out", rows()[0]["trace_run_dir"]))[0]["results"]
    assert seen["stdout"].split() == ["human_eval", f"{folder}:"]
    bench("rerun", "out")


def test_a_missing_interpreter_is_an_error_and_no_wrong_answer():
    with pytest.raises(EnvError, match="did not start"):
        passes("    return x + y", python="no-such-python")
