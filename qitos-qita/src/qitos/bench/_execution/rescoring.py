"""Goes back to a finished experiment: scores it again, or re-executes it offline."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qitos.bench._analysis.archive import LEFT_OUT
from qitos.bench._analysis.results import RESULTS, RUNS, Results, read_record
from qitos.bench._analysis.rows import Row
from qitos.bench._analysis.trials import Trial
from qitos.bench._execution.plan import Plan
from qitos.bench._execution.scoring import Scoring, is_error
from qitos.bench._experiment import folder as folders
from qitos.bench._experiment.record import write_record
from qitos.bench._experiment.recorded import reload_experiment
from qitos.sdk import Config, ConfigError, PathLike, TraceError, describe_error, rerun

PREVIOUS_RESULTS = "results.previous.jsonl"

_BATCH = 256


@dataclass
class Rescored:
    """``errors`` are the rows that have no score, for whatever reason, and ``lost`` had one before.

    Of the trials whose scorer wants the live env, ``kept`` have their score from there, and
    ``without_env`` were scored on their workspace alone.
    """

    trials: int = 0
    changed: int = 0
    errors: int = 0
    lost: int = 0
    kept: int = 0
    without_env: int = 0


def score_experiment(
    output: PathLike, experiment: PathLike | None = None, **changes: Any
) -> Rescored:
    """Score each finished run with the experiment file's scorer and answers as they are now."""
    folder = Path(output).absolute()
    if read_record(folder) is None:
        raise TraceError(f"{folder} is not an output folder of qitos bench run.")
    if any(folder.glob(f"{RUNS}/*/{LEFT_OUT}")):
        raise ConfigError(
            f"{folder} cannot be scored again: it was packed without --workspaces, and a scorer "
            "may need the trials' files."
        )
    with folders.locked(folder):
        old = read_record(folder) or {}
        loaded, new = reload_experiment(folder, old, experiment, **changes)
        # As they ran, since the file may no longer have every arm.
        loaded.arms = {name: Config(data, name) for name, data in old["arms"].items()}
        plan, outcome = Plan(loaded, folder, loaded.settings.requests_per_minute), Rescored()
        _count_live_scores(plan, outcome)
        folders.replace_rows(folder, _last_verdicts(folder), PREVIOUS_RESULTS)
        folders.replace_rows(folder, _rescored_rows(plan, outcome))
        renewed = ("source", "scorer", "scorers", "answers_digest")
        write_record(folder, old | {key: new[key] for key in renewed})
    return outcome


def _last_verdicts(folder: Path) -> Iterator[Row]:
    """The rows as they are, except that no error takes the place of a trial's earlier verdict."""
    earlier = folders.stored_rows(folder, PREVIOUS_RESULTS)
    verdicts = {folders.key_of(row): row for row in earlier if not is_error(row)}
    for row in folders.stored_rows(folder):
        verdict = verdicts.pop(folders.key_of(row), row)
        yield verdict if is_error(row) else row
    yield from verdicts.values()


def _scorings(plan: Plan) -> Iterator[tuple[Row, Scoring | None]]:
    """Each row with its scorers, unless its agent has yet to finish."""
    samples = {sample.task.id: sample for sample in plan.experiment.samples}
    for row in folders.stored_rows(plan.folder):
        arm, task_id, epoch = folders.key_of(row)
        if task_id not in samples or arm not in plan.experiment.arms:
            raise TraceError(
                f'{plan.folder / RESULTS}: no trial of "{task_id}" in "{arm}" was run.'
            )
        has_run = not is_error(row) or row["metadata"].get("stage") == "score"
        yield row, Scoring(plan.job(arm, samples[task_id], epoch)) if has_run else None


def _count_live_scores(plan: Plan, outcome: Rescored) -> None:
    """Refuse, before anything is changed, a score that cannot be had without the live env."""
    for row, scoring in _scorings(plan):
        if scoring is None or not scoring.live:
            continue
        lacking = scoring.lacking()
        if needy := [name for name in lacking if not scoring.can_do_without_env(name)]:
            raise ConfigError(
                f'Task "{row["task_id"]}" cannot be scored again: {needy[0]} scores in the '
                "trial's live env, which has gone, and it or its tests are not those that ran "
                "there. Nothing was changed. Run the experiment into another --output."
            )
        outcome.without_env += bool(lacking)
        outcome.kept += len(lacking) < len(scoring.live)


def _rescored_rows(plan: Plan, outcome: Rescored) -> Iterator[Row]:
    def rescore(row: Row, scoring: Scoring | None) -> Row:
        return scoring.scored(row) if scoring else row

    pairs = _scorings(plan)
    with ThreadPoolExecutor(plan.experiment.settings.concurrency) as pool:
        while batch := list(itertools.islice(pairs, _BATCH)):
            rows = pool.map(lambda pair: rescore(*pair), batch)
            for (before, _), after in zip(batch, rows, strict=True):
                outcome.trials += 1
                outcome.errors += is_error(after)
                if is_error(after):
                    outcome.lost += not is_error(before)
                else:
                    outcome.changed += _verdict(before) != _verdict(after)
                yield after


def _verdict(row: Row) -> tuple[Any, Any]:
    score = row.get("score")
    return row.get("success"), row.get("success") if score is None else score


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
