"""Chooses the tasks to run: by id, by metadata, by earlier failure, and as a seeded sample."""

from __future__ import annotations

import hashlib
from collections.abc import Collection, Iterable
from typing import Any

from qitos.bench._analysis.groups import groups_of, has_field
from qitos.bench._analysis.results import read_source
from qitos.bench._analysis.trials import Arm, Trial
from qitos.bench._contracts import Sample
from qitos.bench._experiment.file import Experiment, task_file_samples
from qitos.sdk import ConfigError, as_list, as_text, did_you_mean

_MAX_LISTED = 20


def chosen_samples(experiment: Experiment) -> list[Sample]:
    """Those that meet every condition, in the benchmark's order. ``limit`` comes last."""
    settings, samples = experiment.settings, experiment.samples
    everything = {sample.task.id for sample in samples}
    try:
        ids = everything if settings.task_ids is None else _named(settings.task_ids, everything)
        for field, values in settings.where.items():
            ids = ids & _matching(experiment, field, as_list(values))
        if settings.failed_in is not None:
            ids = ids & _failed(str(experiment.path.parent / settings.failed_in), everything)
        if not ids:
            raise ConfigError("no task meets all of task_ids, where and failed_in.")
        if settings.sample is not None:
            ids = _drawn(ids, settings.sample, settings.sample_seed)
    except ConfigError as error:
        raise ConfigError(f"{experiment.path}: {error}") from None
    return [sample for sample in samples if sample.task.id in ids][: settings.limit]


def _named(given: Iterable[str], known: set[str]) -> set[str]:
    """A text that is no id may be several, with commas between them."""
    parts = ([text] if text in known else text.split(",") for text in given)
    ids = {part if part in known else part.strip() for texts in parts for part in texts} - {""}
    for unknown in sorted(ids - known):
        raise ConfigError(f'task_ids: there is no task "{unknown}".{did_you_mean(unknown, known)}')
    return ids


def _matching(experiment: Experiment, field: str, values: list[Any]) -> set[str]:
    """Fields and values are those that ``--group-by`` shows, in any letter case."""
    tasks = _as_arm(experiment.samples)
    if not has_field([tasks], field):
        fields = {key for trial in tasks.trials for key in trial.metadata or ()}
        try:
            tasks = _as_arm(task_file_samples(experiment.path, field) or [])
        except ConfigError:  # it is no column either
            if not did_you_mean(field, fields):
                raise
        if not has_field([tasks], field):
            raise ConfigError(f'where: no task has "{field}".{_hint(field, sorted(fields))}')
    groups, ids = groups_of(tasks, field), set[str]()
    for value in map(as_text, values):
        found = [group for label, group in groups.items() if _plain(label) == _plain(value)]
        if not found:
            raise ConfigError(f'where: no task has the {field} "{value}".{_hint(value, groups)}')
        ids.update(trial.task_id for group in found for trial in group.trials)
    return ids


def _as_arm(samples: list[Sample]) -> Arm:
    trials = [
        Trial(s.task.id, 0, None, metadata={**s.task.metadata, **s.metadata}) for s in samples
    ]
    return Arm("tasks", trials)


def _plain(text: str) -> str:
    return text.strip().casefold()


def _hint(text: str, choices: Collection[str]) -> str:
    listed = ", ".join([*choices][:_MAX_LISTED]) + (", ..." if len(choices) > _MAX_LISTED else "")
    return did_you_mean(text, choices) or (f" They have: {listed}." if choices else "")


def _failed(source: str, known: set[str]) -> set[str]:
    """The tasks with a wrong answer in any trial. An error is no wrong answer."""
    path, results, named = read_source(source)
    arms = [named] if named else results.arms.values()
    ids = {trial.task_id for arm in arms for trial in arm.trials if trial.success is False}
    if not ids:
        raise ConfigError(f"failed_in: no task failed in {source}.")
    for unknown in sorted(ids - known):
        raise ConfigError(
            f'failed_in: {path} has the task "{unknown}", and this benchmark does not.'
        )
    return ids


def _drawn(ids: set[str], size: int, seed: int) -> set[str]:
    """Each task has its own lot, so a larger sample holds a smaller one, on any Python."""
    if size > len(ids):
        raise ConfigError(f"sample: {size} is more than the {len(ids)} to choose from.")

    def lot(task_id: str) -> bytes:
        return hashlib.sha256(ascii(["sample", seed, task_id]).encode()).digest()

    return set(sorted(ids, key=lot)[:size])
