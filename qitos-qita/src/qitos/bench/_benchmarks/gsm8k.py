"""GSM8K (Cobbe et al., 2021), from its own JSONL files, and its scorer."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from qitos.bench._benchmarks.tables import read_table
from qitos.bench._contracts import Benchmark, Sample, Score, Scorer, Solution, Submission
from qitos.bench._scorers.matching import NumericScorer
from qitos.sdk import ConfigError, Task, as_text

_REQUEST = 'Solve the problem step by step. End with a line of the form "#### NUMBER".'
# Only a number that ends its line, since "#### 1. Add the eggs" is a Markdown heading.
_MARKED = re.compile(r"####[ \t*$]*(-?\$?\d[\d,]*(?:\.\d+)?)[ \t\r*$%.]*$", re.MULTILINE)


class _Problem(NamedTuple):
    origin: str
    question: str
    worked_answer: str
    number: str


class GSM8K(Benchmark):
    """Grade-school word problems, numbered from 1 in the file's order.

    Args:
        path: The authors' test.jsonl, or any file of questions whose answers end in #### NUMBER.
        examples: A file of the same kind, such as train.jsonl. Its first problems are shown,
            with their worked answers, before each task.
        shots: How many examples are shown. Defaults to 5.
        split: The split's name in results.
        base_dir: The folder that the paths are relative to.
    """

    name = "gsm8k"
    scorer = "gsm8k"

    def __init__(
        self,
        path: str,
        examples: str | None = None,
        shots: int | None = None,
        split: str = "test",
        base_dir: str = ".",
    ) -> None:
        if shots is not None and shots < 0:
            raise ValueError(f"shots must be zero or more, not {shots}.")
        if shots and not examples:
            raise ValueError("shots needs examples, the path of a file such as train.jsonl.")
        self.path = Path(base_dir, Path(path).expanduser())
        self.examples = Path(base_dir, Path(examples).expanduser()) if examples else None
        self.shots, self.split = 5 if shots is None else shots, split

    def samples(self) -> Iterator[Sample]:
        examples = self._examples()
        shown = [f"Question: {e.question}\nAnswer: {e.worked_answer}" for e in examples]
        for number, problem in enumerate(_read_problems(self.path), 1):
            if any(problem.question == example.question for example in examples):
                raise ConfigError(
                    f"{problem.origin}: this task is also an example, which gives its answer "
                    "away. Take the examples from the train file."
                )
            objective = "\n\n".join([_REQUEST, *shown, f"Question: {problem.question}\nAnswer:"])
            task, solution = Task(str(number), objective), Solution(problem.worked_answer)
            yield Sample(task, problem.number, origin=problem.origin, solution=solution)

    def _examples(self) -> list[_Problem]:
        if self.examples is None:
            return []
        problems = list(_read_problems(self.examples))
        if len(problems) < self.shots:
            raise ConfigError(
                f"{self.examples} has {len(problems)} problems, too few for {self.shots} shots."
            )
        return problems[: self.shots]


class GSM8KScorer(Scorer):
    """The number after the first ####, or else the answer's last number, is the expected one."""

    def __init__(self) -> None:
        self._numeric = NumericScorer(decimal=".")

    def check(self, sample: Sample) -> None:
        self._numeric.check(sample)

    def score(self, submission: Submission) -> Score | bool:
        if marked := _MARKED.search(as_text(submission.prediction)):
            submission = dataclasses.replace(submission, prediction=marked[1])
        return self._numeric.score(submission)


def _read_problems(path: Path) -> Iterator[_Problem]:
    for origin, row in read_table(path, ("question", "answer")):
        question, answer = row.get("question"), row.get("answer")
        if not (isinstance(question, str) and question.strip() and isinstance(answer, str)):
            raise ConfigError(f'{origin}: a GSM8K problem has a "question" and an "answer".')
        if not (marked := _MARKED.search(answer)):
            raise ConfigError(f'{origin}: the answer does not end in "#### NUMBER".')
        yield _Problem(origin, question, answer, marked[1].replace(",", ""))
