"""Reads an experiment's folder, or any file of ``BenchmarkRunResult`` rows."""

from __future__ import annotations

import io
import json
import logging
import os
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qitos.bench._analysis.archive import as_unpacked
from qitos.bench._analysis.logs import is_log, read_log, refuse_near_miss
from qitos.bench._analysis.report import caveats, report_tables
from qitos.bench._analysis.rows import Row, trial_of
from qitos.bench._analysis.stopping import StopRule, Stops
from qitos.bench._analysis.tables import as_html
from qitos.bench._analysis.trials import Arm, Trial, natural_order
from qitos.sdk import ConfigError, PathLike, TraceError, did_you_mean

FORMAT_VERSION = 1
RECORD, RESULTS, RUNS, WORKSPACES = "experiment.json", "results.jsonl", "runs", "workspaces"
SNAPSHOTS, GIT_SNAPSHOTS = "files", "files.git"  # in a run's folder
log = logging.getLogger("qitos")


@dataclass
class Results:
    """The trials of an experiment, by arm. The first arm is the baseline."""

    path: Path
    name: str
    benchmark: str | None
    arms: dict[str, Arm]

    @property
    def task_ids(self) -> list[str]:
        ids = {trial.task_id for arm in self.arms.values() for trial in arm.trials}
        return sorted(ids, key=natural_order)

    def _repr_html_(self) -> str:
        if not self.task_ids:
            return "<p>There are no trials.</p>"
        notes = [note for arm in self.arms.values() for note in caveats(arm)]
        return as_html(report_tables(self.arms), notes)


def is_experiment(folder: PathLike) -> bool:
    """Whether a folder holds the results of an experiment."""
    return Path(folder, RESULTS).is_file() or Path(folder, RECORD).is_file()


def read_results(path: PathLike, scorer: str | None = None) -> Results:
    """Read a folder, an archive or a results file, even while a run writes. No plugin is loaded.

    It also reads an Inspect log or a Harbor job, in which ``scorer`` chooses the main score.
    """
    path = as_unpacked(path).absolute()
    if is_log(path):
        return Results(path, *read_log(path, scorer))
    if not is_experiment(path):
        refuse_near_miss(path)
    if scorer is not None:
        raise ConfigError(f"--scorer is for an Inspect log or a Harbor job, and {path} is neither.")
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
    if record.get("stop_early"):
        _find_stops(arms, record)
    name = record.get("name") or (file.parent.name if file.name == RESULTS else file.stem)
    return Results(path, name, record.get("benchmark_name") or ", ".join(benchmarks) or None, arms)


def read_source(
    source: str, read: Callable[[str], Results] = read_results
) -> tuple[str, Results, Arm | None]:
    """For ``PATH`` or ``PATH:ARM``: the path, its results, and the arm if one is named."""
    path, name = source, None
    for index in reversed(range(1, len(source))):  # a path and an arm may both hold a colon
        if source[index] == ":" and not os.path.exists(path) and os.path.exists(source[:index]):
            path, name = source[:index], source[index + 1 :]
    if not os.path.exists(path):
        raise ConfigError(f"{source} is not there. Give a results file or folder, or PATH:ARM.")
    results = read(os.path.normpath(path))
    if not results.arms:
        raise ConfigError(f"{path} has no trials.")
    return path, results, None if name is None else arm_named(results, name)


def arm_named(results: Results, name: str) -> Arm:
    if name not in results.arms:
        hint = did_you_mean(name, results.arms) or f" It has: {', '.join(results.arms)}."
        raise ConfigError(f'{results.path} has no arm named "{name}".{hint}')
    return results.arms[name]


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
    try:
        if record.get("stop_early"):
            StopRule.from_record(record["stop_early"])
    except (ValueError, TypeError, KeyError) as error:
        raise TraceError(f'{path}: "stop_early" cannot be read: {error}.') from error
    return record


def read_rows(file: Path) -> Iterator[tuple[int, Row]]:
    """Each row with its line number. A last line that a crash has torn is dropped with a notice."""
    try:
        stream = file.open("rb")
    except OSError as error:
        raise TraceError(f"{file}: {error.strerror}. Give a results file or folder.") from error
    if file.suffix.lower() in (".yaml", ".yml", ".toml"):
        stream.close()
        raise TraceError(f"{file} holds no results. Give the folder that was its --output.")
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


def _find_stops(arms: dict[str, Arm], record: dict[str, Any]) -> None:
    rule = StopRule.from_record(record["stop_early"])
    stops = Stops(rule, list(record["arms"]), record["epochs"])
    for arm in arms.values():
        for trial in arm.trials:
            stops.add(arm.name, trial.task_id, trial.epoch, trial.value())
    for place, name in enumerate(record["arms"]):
        arm = arms[name]
        arm.stop_rule, arm.is_baseline = rule, place == 0
        if rule.active and (stop := stops.of(name)):
            arm.stop, arm.planned = stop, stop.tasks * record["epochs"]


def _add_trials(file: Path, arms: dict[str, Arm]) -> list[str]:
    """Put each row in its arm, and return the names of the benchmarks seen."""
    lines: dict[tuple[str, str, str, int], int] = {}
    repeats: Counter[tuple[str, str, str]] = Counter()
    sources: dict[str, list[Trial]] = {}
    for number, row in read_rows(file):
        try:
            arm, trial = trial_of(row, file.parent)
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
