"""Finds the arms and trials that a command line names."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Sequence
from pathlib import Path

from qitos.bench._analysis.comparison import compare, compare_to_baseline
from qitos.bench._analysis.differences import Comparison
from qitos.bench._analysis.groups import groups_of, has_field
from qitos.bench._analysis.logs import is_log
from qitos.bench._analysis.results import Results, arm_named, read_results, read_source
from qitos.bench._analysis.trials import Arm, Trial
from qitos.sdk import ConfigError, TraceError, did_you_mean

Choice = tuple[str, Results, Arm | None]
"""A path as it was typed, its results, and the arm that was named after it."""


def compare_sources(
    sources: Sequence[str], group_by: str | None = None, scorer: str | None = None
) -> list[Comparison]:
    """Compare each later source with the first. A source is ``PATH`` or ``PATH:ARM``.

    An experiment alone is compared within itself. Two whole experiments are paired arm by arm.
    """

    @functools.cache
    def read(path: str) -> Results:
        return read_grouped(path, group_by, scorer if is_log(Path(path)) else None)

    choices = [read_source(source, read) for source in sources]
    if scorer and not any(is_log(results.path) for _, results, _ in choices):
        raise ConfigError("--scorer is for an Inspect log or a Harbor job, and none was given.")
    (path, first, named), *others = choices
    if not others:
        baseline = named or next(iter(first.arms.values()))
        if len(first.arms) < 2:
            raise ConfigError(f"{path} has only one arm. Give other results to compare it with.")
        return _compare([(baseline, a) for a in first.arms.values() if a is not baseline], group_by)
    is_within_one = all(results.path == first.path for _, results, _ in others)
    pairs = [
        (_labelled(a, choices[0], is_within_one), _labelled(b, other, is_within_one))
        for other in others
        for a, b in _pairs(choices[0], other)
    ]
    # A pair picked out of a sweep, after seeing its results, is one of many possible claims.
    among = max(len(results.arms) - is_within_one for _, results, _ in choices)
    comparisons = _compare(pairs, group_by, among)
    names = {r.benchmark.partition("/")[0] for _, r, _ in choices if r.benchmark}
    for comparison in comparisons if len(names) > 1 else ():
        comparison.notes.append(
            f"These are different benchmarks ({', '.join(sorted(names))}), "
            "so tasks with the same id may not be the same task."
        )
    return comparisons


def comparisons_within(source: str, scorer: str | None = None) -> tuple[Results, list[Comparison]]:
    """The results at ``PATH`` or ``PATH:ARM``, and each arm against the first or the one named."""
    _, results, named = read_source(source, functools.partial(read_results, scorer=scorer))
    return results, compare_to_baseline(results, named.name if named else None)


def read_grouped(path: str, group_by: str | None, scorer: str | None = None) -> Results:
    """The results, with the field to group by. If the rows lack it, a task file may have it."""
    results = read_results(path, scorer)
    trials = [trial for arm in results.arms.values() for trial in arm.trials]
    if not (group_by and trials) or has_field(results.arms.values(), group_by):
        return results
    from qitos.bench._experiment.record import column_of_task_file

    if (column := column_of_task_file(results.path, group_by)) is None:
        known = sorted({key for trial in trials for key in trial.metadata or ()})
        listed = f" They have: {', '.join(known)}." if known else ""
        hint = did_you_mean(group_by, known) or listed
        raise ConfigError(f'No task of {path} has "{group_by}" in its metadata.{hint}')
    for trial in trials:
        trial.metadata = {group_by: column.get(trial.task_id)}
    return results


def _compare(
    pairs: list[tuple[Arm, Arm]], group_by: str | None, among: int = 1
) -> list[Comparison]:
    """Each pair, or each of its groups that has a scored task on both sides."""
    if not group_by:
        return compare(pairs, among=among)
    labels, parts = [], []
    for a, b in pairs:
        groups_a, groups_b = groups_of(a, group_by), groups_of(b, group_by)
        for label in filter(groups_b.__contains__, groups_a):
            sides = groups_a[label], groups_b[label]
            if sides[0].outcomes().keys() & sides[1].outcomes():
                for side in sides:
                    side.name += f" ({group_by}={label})"
                labels.append(label)
                parts.append(sides)
    if not parts:
        raise ConfigError(f'No group by "{group_by}" has a scored task in both arms.')
    comparisons = compare(parts, among=among * len({*labels}))
    for comparison, label in zip(comparisons, labels, strict=True):
        comparison.group = label
    return comparisons


def find_trial(results: Results, task_id: str | None, arm_name: str | None, epoch: int) -> Trial:
    """By default the first arm, and its first task."""
    if not results.task_ids:
        raise TraceError(f"{results.path} has no trials.")
    arm = arm_named(results, arm_name or next(iter(results.arms)))
    task_id, tasks = task_id or results.task_ids[0], arm.by_task()
    if task_id not in tasks:
        raise ConfigError(f'"{arm.name}" has no task "{task_id}".{did_you_mean(task_id, tasks)}')
    for trial in tasks[task_id]:
        if trial.epoch == epoch:
            return trial
    epochs = ", ".join(str(trial.epoch) for trial in tasks[task_id])
    raise ConfigError(f'Task "{task_id}" has no epoch {epoch}. It has: {epochs}.')


def _pairs(first: Choice, second: Choice) -> list[tuple[Arm, Arm]]:
    a, b = ([arm] if arm else list(results.arms.values()) for _, results, arm in (first, second))
    if len(a) == 1:
        return [(a[0], arm) for arm in b if arm is not a[0] or len(b) == 1]
    if len(b) == 1:
        return [(arm, b[0]) for arm in a if arm is not b[0]]
    if {arm.name for arm in a} != {arm.name for arm in b}:
        raise ConfigError(
            f"{first[0]} and {second[0]} have different arms. "
            f"Choose a baseline, as in {first[0]}:{a[0].name}"
        )
    return [(arm, second[1].arms[arm.name]) for arm in a]


def _labelled(arm: Arm, choice: Choice, is_within_one: bool) -> Arm:
    path, results, _ = choice
    name = path if len(results.arms) == 1 else f"{path}:{arm.name}"
    return arm if is_within_one else dataclasses.replace(arm, name=name)
