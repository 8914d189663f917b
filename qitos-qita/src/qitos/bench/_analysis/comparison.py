"""Is B better than A? Paired by task, and corrected for the number of comparisons."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

from qitos.bench._analysis import anytime, statistics
from qitos.bench._analysis.differences import Comparison, Comparisons, Flip, ScoreDifference
from qitos.bench._analysis.report import mixed_code_note, range_notes
from qitos.bench._analysis.results import Results, arm_named
from qitos.bench._analysis.tables import count
from qitos.bench._analysis.trials import Arm, Trial, natural_order
from qitos.bench._analysis.verdicts import verdict
from qitos.sdk import ConfigError

_FROM_THE_OTHER_SIDE = {"better": "worse", "worse": "better", "equal": "equal"}


def compare(pairs: Sequence[tuple[Arm, Arm]], *, among: int = 1) -> list[Comparison]:
    """Compare each pair, with Holm's correction over all of them.

    ``among`` is the number of comparisons that these were picked from, if that is more.
    """
    comparisons = [_compare_pair(a, b) for a, b in pairs]
    p_values = [c.p_value for c in comparisons] + [1.0] * (among - len(comparisons))
    for comparison, adjusted in zip(comparisons, statistics.holm(p_values), strict=False):
        comparison.p_adjusted, comparison.corrected_for = adjusted, len(p_values)
        comparison.significant = adjusted < statistics.ALPHA
    _correct([c.score for c in comparisons if c.score], len(p_values))
    named = [score for c in comparisons for score in c.scores.values()]
    _correct(named, len(p_values) * max((len(c.scores) for c in comparisons), default=0))
    for comparison, (a, b) in zip(comparisons, pairs, strict=True):
        comparison.verdict = verdict(comparison, a.is_graded or b.is_graded, a.stop_rule)
    return Comparisons(comparisons)


def compare_to_baseline(results: Results, baseline: str | None = None) -> list[Comparison]:
    """Each other arm that shares a scored task with ``baseline``, by default the first arm."""
    if not results.arms:
        return []
    base = arm_named(results, baseline or next(iter(results.arms)))
    tasks = base.outcomes().keys()
    others = [arm for arm in results.arms.values() if arm is not base]
    return compare([(base, arm) for arm in others if tasks & arm.outcomes()], among=len(others))


def config_difference(a: Any, b: Any, key: str = "") -> dict[str, dict[str, Any]]:
    """What differs, by dotted key. A key that one side lacks is None there."""
    if not (isinstance(a, Mapping) and isinstance(b, Mapping)):
        return {} if a == b else {key: {"a": a, "b": b}}
    found: dict[str, dict[str, Any]] = {}
    for name in {**a, **b}:
        inner = f"{key}.{name}" if key else str(name)
        found |= config_difference(a.get(name), b.get(name), inner)
    return found


def _compare_pair(a: Arm, b: Arm) -> Comparison:
    stopped_early, (a, b, stop_notes) = _stop_verdict(a, b), _up_to_the_stop(a, b)
    is_sequential = bool(a.stop_rule or b.stop_rule)
    outcomes_a, outcomes_b = a.outcomes(), b.outcomes()
    shared = sorted(outcomes_a.keys() & outcomes_b.keys(), key=natural_order)
    if not shared:
        raise ConfigError(f'"{a.name}" and "{b.name}" have no scored task in common.')
    rates = {task: (Fraction(*outcomes_a[task]), Fraction(*outcomes_b[task])) for task in shared}
    differences = [rate_b - rate_a for rate_a, rate_b in rates.values()]
    trials = sum(min(outcomes_a[task][1], outcomes_b[task][1]) for task in shared)
    if is_sequential:
        p_value, ci95 = _anytime_valid(differences, 1)
    else:
        p_value = statistics.paired_p_value(differences)
        ci95 = statistics.difference_interval(differences, trials, p_value)
    trials_a, trials_b = a.by_task(), b.by_task()
    is_known = a.config is not None and b.config is not None
    names = filter(b.score_names.__contains__, a.score_names)
    c = Comparison(
        a=a.name,
        b=b.name,
        tasks=len(shared),
        rate_a=float(sum(rate for rate, _ in rates.values()) / len(shared)),
        rate_b=float(sum(rate for _, rate in rates.values()) / len(shared)),
        difference=float(sum(differences) / len(shared)),
        ci95=ci95,
        p_value=p_value,
        p_adjusted=p_value,
        corrected_for=1,
        significant=False,
        verdict="",
        notes=stop_notes + _pairing_notes(a, b) + _notes(a, b, len(shared)),
        flipped=[
            _flip(task, rate_a, rate_b, trials_a[task], trials_b[task])
            for task, (rate_a, rate_b) in rates.items()
            if rate_a != rate_b
        ],
        config_diff=config_difference(a.config, b.config) if is_known else None,
        code_diff=_code_difference(a, b),
        scores={name: found for name in names if (found := _score_difference(a, b, name))},
        stopped_early=stopped_early,
        anytime_valid=is_sequential,
    )
    if c.code_diff:
        c.notes.append(f"The arms' code differs, in {', '.join(c.code_diff)}.")
    if a.is_graded or b.is_graded:
        c.score = _score_difference(a, b)
    else:
        c.score = ScoreDifference(
            c.tasks, c.rate_a, c.rate_b, c.difference, c.ci95, p_value, p_value
        )
    return c


def _stop_verdict(a: Arm, b: Arm) -> str | None:
    if a.stop_rule is not b.stop_rule or a.is_baseline == b.is_baseline:
        return None
    if a.is_baseline:
        return b.stop.verdict if b.stop else None
    return _FROM_THE_OTHER_SIDE[a.stop.verdict] if a.stop else None


def _up_to_the_stop(a: Arm, b: Arm) -> tuple[Arm, Arm, list[str]]:
    """Without the trials that were under way then, so that the concurrency changes no figure."""
    stops = [arm.stop.tasks for arm in (a, b) if arm.stop]
    if not (stops and a.stop_rule and a.stop_rule is b.stop_rule):
        return a, b, []
    tasks, total = set(a.stop_rule.order[: min(stops)]), count(len(a.stop_rule.order), "task")
    a, b = (
        dataclasses.replace(arm, trials=[t for t in arm.trials if t.task_id in tasks], planned=None)
        for arm in (a, b)
    )
    note = (
        f"Stopped after {len(tasks):,} of {total}, and later trials are left out. "
        "A stop tends to come on a lucky streak, so go by the interval for the difference's size."
    )
    return a, b, [note]


def _anytime_valid(
    differences: Sequence[Fraction], width: float
) -> tuple[float, statistics.Interval]:
    values, bounds = list(map(float, differences)), (-width, width)
    return anytime.p_value(values, 0, bounds), anytime.interval(values, bounds)


def _score_difference(a: Arm, b: Arm, name: str | None = None) -> ScoreDifference | None:
    values_a, values_b = a.values(name), b.values(name)
    pairs = [(values_a[task], values_b[task]) for task in values_a if task in values_b]
    if not pairs:
        return None
    means = [(_exact_mean(of_a), _exact_mean(of_b)) for of_a, of_b in pairs]
    differences = [mean_b - mean_a for mean_a, mean_b in means]
    mean_a, mean_b = (sum(side) / len(means) for side in zip(*means, strict=True))
    figures = float(mean_a), float(mean_b), float(mean_b - mean_a)
    if ends := [end for arm in (a, b) if arm.stop_rule for end in arm.stop_rule.score_range]:
        low, high = min(ends), max(ends)
        fits = all(low <= value <= high for pair in pairs for side in pair for value in side)
        p_value, ci95 = _anytime_valid(differences, high - low) if fits else (1.0, None)
        return ScoreDifference(len(pairs), *figures, ci95, p_value, p_value)
    trials = sum(min(map(len, pair)) for pair in pairs)
    p_value = statistics.paired_p_value(differences)
    is_binary = all(value in (0, 1) for pair in pairs for side in pair for value in side)
    interval = statistics.difference_interval if is_binary else statistics.score_difference_interval
    return ScoreDifference(
        len(pairs), *figures, interval(differences, trials, p_value), p_value, p_value
    )


def _exact_mean(values: Sequence[float]) -> Fraction:
    """Of the numbers as they are written, so that 0.3 - 0.1 ties with 0.2."""
    return sum((Fraction(repr(float(value))) for value in values), Fraction()) / len(values)


def _correct(scores: Sequence[ScoreDifference], claims: int) -> None:
    p_values = [score.p_value for score in scores] + [1.0] * (claims - len(scores))
    for score, adjusted in zip(scores, statistics.holm(p_values), strict=False):
        score.p_adjusted, score.significant = adjusted, adjusted < statistics.ALPHA


def _code_difference(a: Arm, b: Arm) -> list[str] | None:
    """Where the configs differ, so may all that they build. Then only shared files are news."""
    if a.build is None or b.build is None:
        return None
    parts = [*config_difference(a.build, b.build)]
    shared_files = {part for part in a.build.keys() & b.build.keys() if part.endswith(".py")}
    return parts if a.config == b.config else [part for part in parts if part in shared_files]


def _flip(task: str, rate_a: Fraction, rate_b: Fraction, a: list[Trial], b: list[Trial]) -> Flip:
    b_wins = rate_b > rate_a
    run_a = next(trial.run_dir for trial in a if trial.success is (not b_wins))
    run_b = next(trial.run_dir for trial in b if trial.success is b_wins)
    return Flip(task, float(rate_a), float(rate_b), run_a, run_b)


def _pairing_notes(a: Arm, b: Arm) -> list[str]:
    """Inspect numbers the samples that have no id by their place, even after a shuffle."""
    in_b = b.task_digests
    changed = {task: own for task, own in a.task_digests.items() if in_b.get(task, own) != own}
    id_in_b = {digest: task for task, digest in in_b.items() if digest != a.task_digests.get(task)}
    for task, digest in changed.items():
        if digest in id_in_b:
            raise ConfigError(
                f'The task "{task}" of {a.name} is "{id_in_b[digest]}" in {b.name}, so the two '
                "cannot be paired by id. Give each sample an id of its own, or shuffle both by "
                "one seed, and run them again."
            )
    if not changed:
        return []
    return [
        f'The content of {count(len(changed), "task")} differs, as that of "{next(iter(changed))}" '
        "does. If the same id stands for another task, these figures are wrong."
    ]


def _notes(a: Arm, b: Arm, shared: int) -> list[str]:
    notes = []
    for arm in (a, b):
        if alone := len(arm.outcomes()) - shared:
            notes.append(f"Left out: {count(alone, 'task')} that only {arm.name} has a score for.")
        if errors := sum(trial.success is None for trial in arm.trials):
            notes.append(f"Left out: {count(errors, 'trial')} of {arm.name} that ended in error.")
        if (missing := (arm.planned or 0) - len(arm.trials)) > 0:
            notes.append(f"Not run yet: {count(missing, 'trial')} of {arm.name}.")
        if arm.mixed_code:
            notes.append(mixed_code_note(arm))
        notes += range_notes(arm)
    if None not in (a.scorer, b.scorer) and a.scorer != b.scorer:
        notes.append("The arms were scored by different scorers, which may explain a difference.")
    return notes
