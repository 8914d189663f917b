"""Finds the arms and trials that a command line names."""

from __future__ import annotations

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence

from qitos.bench._analysis.comparison import Comparison, arm_named, compare
from qitos.bench._analysis.results import Arm, Results, Trial, read_results
from qitos.core.errors import ConfigError, TraceError, did_you_mean

Choice = tuple[str, Results, Arm | None]
"""A path as it was typed, its results, and the arm that was named after it."""


def compare_sources(sources: Sequence[str]) -> list[Comparison]:
    """Compare each later source with the first. A source is ``PATH`` or ``PATH:ARM``.

    An experiment alone is compared within itself. Two whole experiments are paired arm by arm.
    """
    read = functools.cache(read_results)
    choices = [_choose(source, read) for source in sources]
    (path, first, named), *others = choices
    if not others:
        baseline = named or next(iter(first.arms.values()))
        if len(first.arms) < 2:
            raise ConfigError(f"{path} has only one arm. Give other results to compare it with.")
        return compare([(baseline, arm) for arm in first.arms.values() if arm is not baseline])
    is_within_one = all(results.path == first.path for _, results, _ in others)
    pairs = [
        (_labelled(a, choices[0], is_within_one), _labelled(b, other, is_within_one))
        for other in others
        for a, b in _pairs(choices[0], other)
    ]
    # A pair picked out of a sweep, after seeing its results, is one of many possible claims.
    among = max(len(results.arms) - is_within_one for _, results, _ in choices)
    comparisons = compare(pairs, among=among)
    names = {r.benchmark.partition("/")[0] for _, r, _ in choices if r.benchmark}
    for comparison in comparisons if len(names) > 1 else ():
        comparison.notes.append(
            f"These are different benchmarks ({', '.join(sorted(names))}), "
            "so tasks with the same id may not be the same task."
        )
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


def _choose(source: str, read: Callable[[str], Results]) -> Choice:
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
