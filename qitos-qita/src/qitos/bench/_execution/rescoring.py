"""Goes back to a finished experiment: scores it again, or re-executes it offline."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qitos.bench._analysis.results import RESULTS, Results, Row, Trial, read_record
from qitos.bench._execution.plan import Plan
from qitos.bench._execution.trial import is_error, scored
from qitos.bench._experiment import folder as folders
from qitos.bench._experiment.file import load_experiment
from qitos.config import Config
from qitos.config.replay import rerun
from qitos.core.errors import ConfigError, TraceError, describe_error
from qitos.tracing.files import PathLike

PREVIOUS_RESULTS = "results.previous.jsonl"

_BATCH = 256


@dataclass
class Rescored:
    """``errors`` are the rows that have no score, for whatever reason."""

    trials: int = 0
    changed: int = 0
    errors: int = 0


def score_experiment(
    output: PathLike, experiment: PathLike | None = None, **changes: Any
) -> Rescored:
    """Score each finished run with the experiment file's scorer and answers as they are now."""
    folder = Path(output).absolute()
    if read_record(folder) is None:
        raise TraceError(f"{folder} is not an output folder of qitos bench run.")
    with folders.locked(folder):
        old = read_record(folder) or {}
        source = Path(experiment) if experiment else (folder.resolve() / old["source"]).resolve()
        if not source.exists():
            raise ConfigError(f"{source} is not there. Give the experiment file with --experiment.")
        loaded = load_experiment(source, **changes)
        new = folders.describe(loaded, folder, {})
        if differences := folders.task_changes(old, new):
            raise ConfigError(f"{source} is not what ran in {folder}: {'; '.join(differences)}.")
        # As they ran, since the file may no longer have every arm.
        loaded.arms = {name: Config(data, name) for name, data in old["arms"].items()}
        plan, outcome = Plan(loaded, folder, loaded.settings.requests_per_minute), Rescored()
        if (folder / RESULTS).exists():
            shutil.copyfile(folder / RESULTS, folder / PREVIOUS_RESULTS)
        folders.replace_rows(folder, _rescored_rows(plan, outcome))
        folders.write_record(
            folder, old | {k: new[k] for k in ("source", "scorer", "answers_digest")}
        )
    return outcome


def _rescored_rows(plan: Plan, outcome: Rescored) -> Iterator[Row]:
    samples = {sample.task.id: sample for sample in plan.experiment.samples}

    def rescore(row: Row) -> Row:
        arm, task_id, epoch = folders.key_of(row)
        if task_id not in samples or arm not in plan.experiment.arms:
            raise TraceError(
                f'{plan.folder / RESULTS}: no trial of "{task_id}" in "{arm}" was run.'
            )
        if is_error(row) and row["metadata"].get("stage") != "score":
            return row
        return scored(row, plan.job(arm, samples[task_id], epoch))

    rows = folders.stored_rows(plan.folder)
    with ThreadPoolExecutor(plan.experiment.settings.concurrency) as pool:
        while batch := list(itertools.islice(rows, _BATCH)):
            for before, after in zip(batch, pool.map(rescore, batch), strict=True):
                outcome.trials += 1
                outcome.errors += is_error(after)
                outcome.changed += before.get("success") != after["success"]
                yield after


def rerun_trials(results: Results) -> Iterator[tuple[str, Trial, str | None]]:
    """Each trial with its arm, and why it does not match its record, or None if it does."""
    for arm in results.arms.values():
        for trial in arm.trials:
            yield arm.name, trial, _mismatch(trial)


def _mismatch(trial: Trial) -> str | None:
    if trial.run_dir is None:
        return "There is no trace."
    try:
        report = rerun(trial.run_dir)
    except Exception as error:  # today's code may raise anything, and the other trials still count
        return describe_error(error)
    return None if report.matched else str(report.divergence)
