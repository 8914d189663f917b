"""GAIA (Mialon et al., 2023), from its metadata file, and its scorer."""

from __future__ import annotations

import re
import string
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qitos.bench._benchmarks.tables import is_blank, read_table
from qitos.bench._contracts import Benchmark, Files, Sample, Score, Scorer, Submission
from qitos.bench._scorers.matching import NO_ANSWER, require_expected
from qitos.sdk import ConfigError, Task, as_text

_COLUMNS = ("task_id", "question", "level", "final_answer")
_FORMAT = (
    "Your final answer is compared with the right one letter by letter, so give nothing else: "
    "one number, a few words, or a list of those with commas between them. Unless the question "
    "asks otherwise, leave units and thousands separators out of a number, and articles and "
    "abbreviations out of words, where you also spell out any digits."
)
_LEAD_IN = re.compile(r"\A.*final answer\**:(?:\*\*)?", re.IGNORECASE | re.DOTALL)


class GAIA(Benchmark):
    """Questions for general assistants. A task's attachment is put in its workspace.

    Args:
        path: The metadata.jsonl or metadata.parquet of a split, with the attachments beside it.
        level: Only the tasks of this level, which is 1, 2 or 3.
        split: The split's name in results.
        base_dir: The folder that path is relative to.
    """

    name = "gaia"
    scorer = "gaia"

    def __init__(
        self, path: str, level: int | None = None, split: str = "validation", base_dir: str = "."
    ) -> None:
        if level not in (None, 1, 2, 3):
            raise ValueError(f"level is 1, 2 or 3, not {level}.")
        self.path = Path(base_dir, Path(path).expanduser())
        self.level, self.split = level, split

    def samples(self) -> Iterator[Sample]:
        for origin, row in read_table(self.path, _COLUMNS):
            for column in _COLUMNS:
                if is_blank(row.get(column)):
                    raise ConfigError(f'{origin}: a GAIA task has a "{column}", and this has none.')
            task_id, question, level, answer = (as_text(row[column]) for column in _COLUMNS)
            if answer == "?":
                raise ConfigError(
                    f"{origin}: the test split's answers are withheld. Use the validation split."
                )
            if not level.strip().isdecimal():
                raise ConfigError(f'{origin}: the level "{level}" is not a whole number.')
            if self.level in (None, int(level)):
                files = self._attachment(row.get("file_name"), origin)
                notes = [f"The attached file is {name}, in your working folder." for name in files]
                task = Task(task_id, "\n\n".join([question, *notes, _FORMAT]))
                yield Sample(task, answer, files, origin, metadata={"level": int(level)})

    def _attachment(self, name: Any, origin: str) -> Files:
        if is_blank(name):
            return Files()
        path = self.path.parent / as_text(name)
        if path.name != name or not path.is_file() or path.samefile(self.path):
            raise ConfigError(f'{origin}: the attachment "{name}" is not beside {self.path.name}.')
        files = Files.read(path)
        if files[name].startswith(b"version https://git-lfs"):
            raise ConfigError(f'{origin}: "{name}" is a Git LFS pointer. Run: git lfs pull')
        return files


class GAIAScorer(Scorer):
    """The answer matches the expected number, list or text by the rules of GAIA's leaderboard."""

    def check(self, sample: Sample) -> None:
        require_expected(sample)

    def score(self, submission: Submission) -> Score | bool:
        if submission.prediction is None:
            return NO_ANSWER
        answer = _LEAD_IN.sub("", _written(submission.prediction))
        expected = _written(submission.sample.expected)
        wanted, given = re.split("[,;]", expected), re.split("[,;]", answer)
        if len(wanted) > 1:
            return len(given) == len(wanted) and all(map(_matches, given, wanted))
        return _matches(answer, expected, ignored=string.punctuation)


def _written(value: Any) -> str:
    return ", ".join(map(as_text, value)) if isinstance(value, list) else as_text(value)


def _matches(answer: str, expected: str, ignored: str = "") -> bool:
    if (number := _as_number(expected)) is not None:
        return _as_number(re.sub("[$%,]", "", answer)) == number
    given, wanted = (
        [char for char in text.lower() if not (char.isspace() or char in ignored)]
        for text in (answer, expected)
    )
    return given == wanted


def _as_number(text: str) -> float | None:
    try:
        return float(text)
    except ValueError:
        return None
