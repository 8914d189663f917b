"""The ``math`` scorer, on math-verify."""

from __future__ import annotations

import atexit
import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from decimal import Decimal
from pathlib import Path
from typing import Any

from qitos.bench._contracts import Sample, Score, Scorer, Submission
from qitos.bench._scorers.matching import NO_ANSWER, alternatives, require_expected
from qitos.bench._scorers.numbers import last_box, worked_result
from qitos.sdk import QitosRuntimeError, as_text, shorten

_DELIMITER = re.compile(r"(?<!\\)(?:\$|\\[(\[])|\\boxed")
_COMMAND = re.compile(r"\\(?:text\w*|mbox|begin|end)\{[^{}]*\}|\\[a-zA-Z]+|sqrt|sin|cos|log|pi")
_LEAD_IN = re.compile(r"\A.*(?:\banswer(?: is:?|:)|####)", re.IGNORECASE | re.DOTALL)

_idle: list[subprocess.Popen[str]] = []
_turns = threading.Semaphore(os.cpu_count() or 1)


class MathScorer(Scorer):
    """The answer equals the expected one as mathematics: a number, expression, set or equation.

    Args:
        timeout: Seconds of processor time, after which the answer counts as wrong.
    """

    def __init__(self, timeout: float = 10) -> None:
        if not 0 < timeout < 10**6:
            raise ValueError(f"timeout must be a positive number of seconds, not {timeout}.")
        self.timeout = timeout

    def check(self, sample: Sample) -> None:
        require_expected(sample)
        for expected in alternatives(sample.expected):
            if not _ask(_gold(expected), None, self.timeout):
                text = shorten(as_text(expected), 80)
                raise ValueError(f'math-verify cannot read the expected answer "{text}"')

    def score(self, submission: Submission) -> Score:
        if submission.prediction is None:
            return NO_ANSWER
        answer, note = _delimited(_written(submission.prediction)), ""
        for expected in alternatives(submission.sample.expected):
            if verdict := _ask(_gold(expected), answer, self.timeout):
                return Score(True)
            if verdict is None:
                note = f"Comparing the answer took over {self.timeout:g} seconds."
        return Score(False, note)


def _written(value: Any) -> str:
    """In LaTeX, the e of 1e-07 would be Euler's number."""
    return f"{Decimal(str(value)):f}" if isinstance(value, float) else as_text(value)


def _gold(expected: Any) -> str:
    text = worked_result(expected) or _written(expected)
    has_formulas = text.replace("\\$", "").count("$") > 1 or re.search(r"(?<!\\)\\[(\[]", text)
    return text if last_box(text) or has_formulas else rf"\boxed{{{text}}}"


def _delimited(answer: str) -> str:
    """Of a formula with no $ around it, math-verify would read a piece: the 3 of ``3\\pi``."""
    ending = _LEAD_IN.sub("", answer).strip(" *\n").removesuffix(".").rstrip("*")
    is_prose = re.search(r"[a-zA-Z]{3}|\b(?:is|so|or)\b|\n", _COMMAND.sub("", ending))
    return answer if is_prose or _DELIMITER.search(ending) or not ending else rf"\boxed{{{ending}}}"


def _ask(expected: str, answer: str | None, seconds: float) -> bool | None:
    """Whether the answer is right or, with no answer, ``expected`` can be read. None if slow."""
    with _turns:
        worker = _worker()
        assert worker.stdin and worker.stdout
        reply = ""
        try:
            with suppress(BrokenPipeError):
                print(json.dumps([expected, answer, seconds]), file=worker.stdin, flush=True)
                reply = worker.stdout.readline()
        except BaseException:
            _end(worker)
            raise
        if reply:
            _idle.append(worker)
            return bool(json.loads(reply))
        worker.wait()
        _end(worker)
    if worker.returncode != -signal.SIGPROF:
        raise QitosRuntimeError(f"math-verify ended with the status {worker.returncode}.")
    return None


def _worker() -> subprocess.Popen[str]:
    """Workers are kept, since one takes seconds to start."""
    with suppress(IndexError):
        return _idle.pop()
    command = [sys.executable, "-P", str(Path(__file__).with_name("math_worker.py"))]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, start_new_session=True)


def _end(worker: subprocess.Popen[str]) -> None:
    with suppress(BrokenPipeError), worker:
        worker.kill()


@atexit.register
def _end_idle_workers() -> None:
    while _idle:
        _end(_idle.pop())
