"""Reads an experiment's folder, or any file of ``BenchmarkRunResult`` rows."""

from __future__ import annotations

import io
import json
import logging
import math
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qitos.sdk import PathLike, TraceError, as_text, shorten

FORMAT_VERSION = 1
RECORD, RESULTS, RUNS, WORKSPACES = "experiment.json", "results.jsonl", "runs", "workspaces"
DEFAULT_ARM = "default"

Row = dict[str, Any]

OUTCOME_KEYS = (
    *("status", "error", "stage", "attempts"),
    *("explanation", "explanations", "scores", "scoring_cost", "scoring_unpriced"),
)
"""The keys of a row's metadata that each scoring writes anew."""

_OWN_KEYS = {*OUTCOME_KEYS, "arm", "epoch", "task", "run_error", "known_cost"}
_VERDICTS = {"true": True, "1": True, "1.0": True, "false": False, "0": False, "0.0": False}

log = logging.getLogger("qitos")


@dataclass(slots=True)
class Trial:
    """``success`` is None for a trial that was not scored, and then ``error`` says why.

    ``scores`` has the numbers of named scorers, and ``metadata`` the fields to group by.
    ``known_cost`` is the priced part of a ``cost`` that is None.
    """

    task_id: str
    epoch: int
    success: bool | None
    error: str | None = None
    stop_reason: str | None = None
    steps: float | None = None
    tokens: float | None = None
    cost: float | None = None
    seconds: float | None = None
    run_dir: str | None = None
    score: float | None = None
    scores: dict[str, float] | None = None
    metadata: dict[str, Any] | None = None
    known_cost: float | None = None
    scoring_cost: float | None = None
    is_scoring_unpriced: bool = False

    def value(self, name: str | None = None) -> float | None:
        """The score of that name, or the main one, which is 1 or 0 if the row gave none."""
        if self.success is None:
            return None
        if name is not None:
            return (self.scores or {}).get(name)
        return float(self.success) if self.score is None else self.score


@dataclass
class Arm:
    """One config's trials. All after ``trials`` is known only from an ``experiment.json``.

    ``build`` has a digest of each part of its code, and ``mixed_code`` names the parts that
    changed between its trials.
    """

    name: str
    trials: list[Trial] = field(default_factory=list)
    config: dict[str, Any] | None = None
    planned: int | None = None
    scorer: Any = None
    build: dict[str, str] | None = None
    mixed_code: list[str] = field(default_factory=list)

    @property
    def is_graded(self) -> bool:
        """Whether its scores say more than success and failure."""
        return any(trial.value() != trial.success for trial in self.trials)

    @property
    def score_names(self) -> list[str]:
        return list({name: None for trial in self.trials for name in trial.scores or ()})

    def values(self, name: str | None = None) -> dict[str, list[float]]:
        """Each task's scores of that name, or its main ones."""
        tasks: dict[str, list[float]] = {}
        for trial in self.trials:
            if (value := trial.value(name)) is not None:
                tasks.setdefault(trial.task_id, []).append(value)
        return tasks

    def by_task(self) -> dict[str, list[Trial]]:
        tasks: dict[str, list[Trial]] = {}
        for trial in self.trials:
            tasks.setdefault(trial.task_id, []).append(trial)
        return {task: sorted(trials, key=lambda t: t.epoch) for task, trials in tasks.items()}

    def outcomes(self) -> dict[str, tuple[int, int]]:
        """Successes and scored trials, for each task that has a scored trial."""
        counts: dict[str, tuple[int, int]] = {}
        for trial in self.trials:
            if trial.success is not None:
                passed, scored = counts.get(trial.task_id, (0, 0))
                counts[trial.task_id] = (passed + trial.success, scored + 1)
        return counts


@dataclass
class Results:
    """The first arm is the baseline."""

    path: Path
    name: str
    benchmark: str | None
    arms: dict[str, Arm]

    @property
    def task_ids(self) -> list[str]:
        ids = {trial.task_id for arm in self.arms.values() for trial in arm.trials}
        return sorted(ids, key=natural_order)


def natural_order(text: str) -> tuple[str, str]:
    """A sort key that puts ``t2`` before ``t10``."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), text


def is_experiment(folder: PathLike) -> bool:
    return Path(folder, RESULTS).is_file() or Path(folder, RECORD).is_file()


def read_results(path: PathLike) -> Results:
    """Read a folder or a results file. It is safe while a run is writing, and imports no plugin."""
    path = Path(path).absolute()
    file = path / RESULTS if path.is_dir() else path
    record = (read_record(file.parent) if file.name == RESULTS else None) or {}
    arms = {
        name: Arm(name, [], config, record["planned_tasks"] * record["epochs"], record["scorer"])
        for name, config in record.get("arms", {}).items()
    }
    for arm in arms.values():
        arm.scorer = record.get("scorers") or arm.scorer
        arm.build = record.get("builds", {}).get(arm.name)
        arm.mixed_code = record.get("mixed_code", {}).get(arm.name, [])
    benchmarks = _add_trials(file, arms) if file.exists() or not record else []
    name = record.get("name") or (file.parent.name if file.name == RESULTS else file.stem)
    return Results(path, name, record.get("benchmark_name") or ", ".join(benchmarks) or None, arms)


def read_record(folder: Path) -> dict[str, Any] | None:
    """What ``qitos bench run`` recorded of the experiment in ``folder``, if it made that folder."""
    path = folder / RECORD
    if not path.is_file():
        return None
    try:
        record = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        raise TraceError(f"{path}: damaged: {error}") from error
    if not isinstance(record, dict) or not isinstance(record.get("format_version"), int):
        return None  # another tool's file of the same name
    if record["format_version"] > FORMAT_VERSION:
        raise TraceError(
            f"{path}: the format version is {record['format_version']}, and this QitOS reads up "
            f"to {FORMAT_VERSION}. Upgrade QitOS."
        )
    required = {"arms": dict, "epochs": int, "planned_tasks": int, "scorer": str | dict}
    for key, kind in required.items():
        if not isinstance(record.get(key), kind):
            raise TraceError(f'{path}: damaged: "{key}" is missing or of the wrong type.')
    return record


def read_rows(file: Path) -> Iterator[tuple[int, Row]]:
    """Each row with its line number. A last line that a crash has torn is dropped with a notice."""
    try:
        stream = file.open("rb")
    except OSError as error:
        raise TraceError(f"{file}: {error.strerror}. Give a results file or folder.") from error
    encoding = json.detect_encoding(stream.peek(4))
    with io.TextIOWrapper(stream, encoding, "backslashreplace") as text:
        for number, line in enumerate(text, 1):
            if not line.strip():
                continue
            try:
                row = json.loads(line)
            except (ValueError, RecursionError) as error:
                if line.endswith("\n") or not line.startswith("{"):
                    raise TraceError(f"{file}:{number}: the line is not JSON.") from error
                log.warning("%s:%d: the last line is incomplete and was dropped.", file, number)
                return
            if not isinstance(row, dict):
                raise TraceError(f"{file}:{number}: expected one JSON object on each line.")
            yield number, row


def _add_trials(file: Path, arms: dict[str, Arm]) -> list[str]:
    """Put each row in its arm, and return the names of the benchmarks seen."""
    lines: dict[tuple[str, str, str, int], int] = {}
    repeats: Counter[tuple[str, str, str]] = Counter()
    sources: dict[str, list[Trial]] = {}
    for number, row in read_rows(file):
        try:
            arm, trial = _trial_of(row, file.parent)
        except ValueError as error:
            raise TraceError(f"{file}:{number}: {error}") from None
        source = sys.intern("/".join(str(row[k]) for k in ("benchmark", "split") if row.get(k)))
        if trial.epoch < 0:
            trial.epoch = repeats[arm, source, trial.task_id]
            repeats[arm, source, trial.task_id] += 1
        elif (
            first := lines.setdefault((arm, source, trial.task_id, trial.epoch), number)
        ) < number:
            raise TraceError(
                f'{file}:{number}: task "{trial.task_id}", arm "{arm}", epoch {trial.epoch} is '
                f"already on line {first}. Remove one of them, or number the epochs apart."
            )
        arms.setdefault(arm, Arm(arm)).trials.append(trial)
        sources.setdefault(source, []).append(trial)
    sources.pop("", None)
    _tell_namesakes_apart(sources)
    return list(sources)


def _tell_namesakes_apart(sources: dict[str, list[Trial]]) -> None:
    """Two benchmarks in one file may both have a task "1", and those are not one task."""
    uses = Counter(task for trials in sources.values() for task in {t.task_id for t in trials})
    for source, trials in sources.items():
        for trial in trials:
            if uses[trial.task_id] > 1:
                trial.task_id = f"{source}/{trial.task_id}"


def _trial_of(row: Row, folder: Path) -> tuple[str, Trial]:
    """The arm's name and the trial, whose epoch is -1 if the row gives none."""
    metadata = row.get("metadata") or {}
    if not isinstance(metadata, dict):
        raise ValueError('"metadata" must be an object.')
    if row.get("task_id") in (None, ""):
        raise ValueError('the row has no "task_id".')
    success, score, error = _success(row.get("success")), _score(row), None
    success = score >= 1 if success is None and score is not None else success
    if metadata.get("status") == "error":
        success, error = None, as_text(metadata.get("error") or "an infrastructure failure")
    elif success is None:
        error = 'the row has no "success"'
    epoch, tokens = _number(metadata, "epoch"), row.get("token_usage")
    run_dir, stop_reason = row.get("trace_run_dir"), row.get("stop_reason")
    arm = DEFAULT_ARM if metadata.get("arm") in (None, "") else as_text(metadata["arm"])
    return sys.intern(arm), Trial(
        task_id=as_text(row["task_id"]),
        epoch=-1 if epoch is None else int(epoch),
        success=success,
        error=error,
        stop_reason=sys.intern(as_text(stop_reason)) if stop_reason else None,
        steps=_number(row, "steps"),
        tokens=_total_tokens(tokens) if isinstance(tokens, dict) else _number(row, "token_usage"),
        cost=_number(row, "cost"),
        seconds=_number(row, "latency_seconds"),
        run_dir=os.path.normpath(os.path.join(folder, str(run_dir))) if run_dir else None,
        score=score,
        scores=_named_scores(metadata.get("scores")),
        metadata=_fields(metadata) or None,
        known_cost=_number(metadata, "known_cost"),
        scoring_cost=_number(metadata, "scoring_cost"),
        is_scoring_unpriced=bool(metadata.get("scoring_unpriced")),
    )


def _score(row: Row) -> float | None:
    """Beside a ``success``, another tool's ``score`` may be anything, such as a letter."""
    try:
        return _number(row, "score")
    except ValueError:
        if row.get("success") is None:
            raise
        return None


def _named_scores(scores: Any) -> dict[str, float] | None:
    items = scores.items() if isinstance(scores, dict) else ()
    return {n: v for n, v in items if isinstance(v, int | float) and math.isfinite(v)} or None


def _fields(metadata: Row) -> Row:
    """The task's metadata, and in another tool's rows whatever else is there."""
    task = metadata.get("task")
    others = {key: value for key, value in metadata.items() if key not in _OWN_KEYS}
    return others | task if isinstance(task, dict) else others | ({"task": task} if task else {})


def _success(value: Any) -> bool | None:
    verdict = _VERDICTS.get(str(value).lower())
    if verdict is None and value is not None:
        raise ValueError(f'"success" must be true or false, not {shorten(repr(value), 60)}.')
    return verdict


def _total_tokens(usage: Row) -> float | None:
    if total := _number(usage, "total_tokens"):
        return total
    parts = [_number(usage, f"{part}_tokens") for part in ("prompt", "completion")]
    return sum(filter(None, parts)) or None


def _number(fields: Row, name: str) -> float | None:
    value = fields.get(name)
    if value in (None, ""):
        return None
    try:
        number = float(value)
    except (TypeError, ValueError, OverflowError):
        raise ValueError(f'"{name}" must be a number, not {shorten(repr(value), 60)}.') from None
    if not math.isfinite(number):  # how data frames write a missing value
        return None
    return value if type(value) is int else number
