"""HumanEval (Chen et al., 2021), from the ``human-eval`` package, and its scorer."""

from __future__ import annotations

import ast
import json
import re
import secrets
import sys
import textwrap
from collections.abc import Iterator
from typing import Any

from qitos.bench._contracts import Benchmark, Sample, Score, Scorer, Solution, Submission, hiding
from qitos.bench._scorers.command import code_blocks, scratch_env
from qitos.bench._scorers.matching import NO_ANSWER
from qitos.sdk import EnvError, Task, as_text, create

_REQUEST = "Complete this Python function. Answer with its code.\n\n"
_PARTS = ("prompt", "test", "entry_point")
_DEFINITIONS = (ast.FunctionDef, ast.ClassDef)

# A pass is a one-time word, written after the last test. An exit status of 0 proves nothing.
_HARNESS = """
import json, os, sys

def first_that_compiles(programs):
    for program in programs:
        try:
            return compile(program, "solution.py", "exec")
        except SyntaxError:
            if program is programs[-1]:
                raise

def main(case, out=os.dup(1), write=os.write, leave=os._exit):
    write(out, b"started\\n")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
    names = {"__name__": "solution"}
    try:
        exec(first_that_compiles(case["programs"]), names)
        exec(case["test"], names)
        names["check"](names[case["entry_point"]])
        write(out, case["passed"].encode())
    except BaseException as error:
        write(out, type(error).__name__.encode())
    leave(0)

main(json.load(sys.stdin))
"""


class HumanEval(Benchmark):
    """164 Python functions to complete. The agent gets the signature and the docstring."""

    name = "humaneval"
    scorer = "humaneval"
    answer_packages = ("human_eval",)

    def samples(self) -> Iterator[Sample]:
        from human_eval.data import read_problems

        for task_id, problem in read_problems().items():
            expected = {part: problem[part] for part in _PARTS}
            task = Task(task_id, _REQUEST + problem["prompt"].lstrip("\n"))
            yield Sample(task, expected, solution=Solution(problem["canonical_solution"]))


class HumanEvalScorer(Scorer):
    """All of the task's tests run to their end. The answer is a function, or only its body.

    Args:
        timeout: Seconds after which the answer counts as wrong.
        env: Where the code runs. Choose host to run it unconfined.
        python: The interpreter there. Defaults to this one.
    """

    expects_answer = False

    def __init__(
        self, timeout: float = 20, env: Any = "sandbox", python: str | None = None
    ) -> None:
        if not timeout > 0:
            raise ValueError(f"timeout must be positive, not {timeout}.")
        self.timeout, self.env, self.python = timeout, env, python or sys.executable
        create("env", env)  # a misspelt one is refused before any trial

    def check(self, sample: Sample) -> None:
        if not (isinstance(sample.expected, dict) and sample.expected.keys() >= set(_PARTS)):
            raise ValueError(f"the expected answer must be an object with {', '.join(_PARTS)}")

    def score(self, submission: Submission) -> Score:
        if submission.prediction is None:
            return NO_ANSWER
        problem, passed = submission.sample.expected, secrets.token_hex(16)
        programs = _programs(problem, as_text(submission.prediction))
        case = json.dumps({**problem, "programs": programs, "passed": passed})
        with scratch_env(hiding(HumanEval.answer_packages, self.env)) as env:
            command = [self.python, "-I", "-c", _HARNESS]
            done = env.get_ops("process").run(command, timeout=self.timeout, stdin=case.encode())
        started, _, outcome = done.stdout.partition("\n")
        if started != "started":
            raise EnvError(f"{self.python} did not start, to run the tests. {done.stderr}".strip())
        if outcome == passed:
            return Score(True)
        if done.timed_out:
            return Score(False, f"The tests took over {self.timeout:g} seconds.")
        return Score(False, outcome[:100] or "The program exited before its tests had ended.")


def _programs(problem: dict[str, str], answer: str) -> list[str]:
    """The readings of an answer, likeliest first. A reply often loses its first indent."""
    blocks, prompt = code_blocks(answer), problem["prompt"]
    defines = re.compile(rf"^\s*def {re.escape(problem['entry_point'])}\(", re.MULTILINE)
    whole = [block for block in blocks if defines.search(block)]
    if whole:
        code = textwrap.dedent(whole[-1])
        helpers = _helpers(code, blocks, problem["entry_point"])
        # The prompt has imports and helpers that the code may need.
        return [f"{prompt}\n{helpers}\n{code}", f"{helpers}\n{code}", f"{code}\n{helpers}"]
    body = next((block for block in blocks if re.search(r"\breturn\b", _loose(block))), blocks[0])
    indented = textwrap.indent(textwrap.dedent(body), "    ")
    helpers = _helpers(body, blocks, problem["entry_point"])
    return [f"{prompt}{one}\n{helpers}" for one in (body, indented, f"    {body.lstrip()}")]


def _helpers(code: str, blocks: list[str], entry_point: str) -> str:
    """The definitions in the other blocks that ``code`` needs, and none of their examples."""
    others = [block for block in blocks if textwrap.dedent(block) != textwrap.dedent(code)]
    statements = [statement for block in others for statement in _statements(block)]
    # An assignment that calls the function is an example. A helper may call it back.
    usable = [
        s
        for s in statements
        if entry_point not in (_bound(s) if isinstance(s, _DEFINITIONS) else _words(ast.unparse(s)))
    ]
    own = {name for statement in _statements(code) for name in _bound(statement)}
    needed, chosen = _words(code) - own | {"*"}, list[ast.stmt]()
    while more := [s for s in usable if s not in chosen and _bound(s) & needed]:
        chosen += more
        needed |= _words("\n".join(map(ast.unparse, more)))
    return "\n".join(ast.unparse(statement) for statement in usable if statement in chosen)


def _statements(block: str) -> list[ast.stmt]:
    try:
        return ast.parse(textwrap.dedent(block)).body
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # a shell command, or output
        return []


def _loose(block: str) -> str:
    """The block less the functions and classes that it defines."""
    statements = _statements(block)
    loose = [s for s in statements if not isinstance(s, _DEFINITIONS)]
    return "\n".join(map(ast.unparse, loose)) if statements else block


def _bound(statement: ast.stmt) -> set[str]:
    match statement:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            return {name}
        case ast.Import(names=names) | ast.ImportFrom(names=names):
            return {alias.asname or alias.name.partition(".")[0] for alias in names}
        case ast.Assign(targets=targets):
            return _words(" ".join(map(ast.unparse, targets)))
        case ast.AnnAssign(target=target):
            return _words(ast.unparse(target))
    return set()


def _words(code: str) -> set[str]:
    return set(re.findall(r"\w+", code))
