"""Intervals and tests in which the task, not the trial, is the unit of evidence."""

from __future__ import annotations

import functools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from fractions import Fraction
from statistics import NormalDist, fmean

ALPHA = 0.05

Interval = tuple[float, float]
Outcome = tuple[int, int]
"""A task's successes and trials."""

_Z = NormalDist().inv_cdf(1 - ALPHA / 2)
_DIGITS = 14  # hides the noise of floating point
_MAX_EXACT_WORK = 500_000


def pass_at_k(outcomes: Sequence[Outcome]) -> dict[int, float]:
    """For each k, the chance that at least one of k trials of a task succeeds."""
    all_fail = pass_hat_k([(trials - passed, trials) for passed, trials in outcomes])
    return {k: round(1 - chance, _DIGITS) for k, chance in all_fail.items()}


def pass_hat_k(outcomes: Sequence[Outcome]) -> dict[int, float]:
    """For each k, the chance that all of k trials succeed, over the tasks that have k trials."""
    totals: defaultdict[int, float] = defaultdict(float)
    for (passed, trials), tasks in sorted(Counter(outcomes).items()):
        chance = 1.0
        for drawn in range(trials):
            chance *= max(passed - drawn, 0) / (trials - drawn)
            totals[drawn + 1] += chance * tasks
    return {k: round(totals[k] / tasks, _DIGITS) for k, tasks in tasks_at_k(outcomes).items()}


def tasks_at_k(outcomes: Sequence[Outcome]) -> dict[int, int]:
    """For each k, how many tasks have at least k trials."""
    return dict(Counter(k for _, trials in outcomes for k in range(1, trials + 1)))


def rate_interval(outcomes: Sequence[Outcome]) -> Interval:
    """Wilson's interval for the mean of the tasks' rates, at their effective sample size.

    That size is the number of tasks if a task's trials always agree, and grows towards the number
    of trials as they become independent. The ratio of z to t pays for estimating it.
    """
    rates = [passed / trials for passed, trials in outcomes]
    tasks, rate = len(rates), fmean(rates)
    size: float = tasks
    if tasks > 1 and 0 < rate < 1:
        error = _standard_error(rates) * t_critical(tasks - 1) / _Z
        estimate = rate * (1 - rate) / error**2 if error else math.inf
        size = min(max(estimate, tasks), tasks**2 / sum(1 / trials for _, trials in outcomes))
    return _wilson(rate, size)


def mean_interval(tasks: Sequence[Sequence[float]]) -> Interval | None:
    """For the mean of the tasks' mean scores. None where a single task bounds nothing.

    Scores from 0 to 1 get Wilson's interval at the size that their variance implies, which follows
    their skew near either end. Others get Student's.
    """
    values = {value for scores in tasks for value in scores}
    if values <= {0, 1}:
        return rate_interval([(int(sum(scores)), len(scores)) for scores in tasks])
    means, is_share = [fmean(scores) for scores in tasks], min(values) >= 0 and max(values) <= 1
    if len(means) < 2:
        return (0.0, 1.0) if is_share else None
    mean, spread = fmean(means), max(values) - min(values) or max(1.0, *map(abs, values))
    reach = max(_t_reach(means), spread * _unseen_share(sum(map(len, tasks))))
    if is_share:
        return _wilson(mean, mean * (1 - mean) * (_Z / reach) ** 2)
    return mean - reach, mean + reach


def _wilson(rate: float, size: float) -> Interval:
    shrink = 1 / (1 + _Z**2 / size)
    centre = shrink * (rate + _Z**2 / (2 * size))
    reach = shrink * _Z * math.sqrt(rate * (1 - rate) / size + (_Z / (2 * size)) ** 2)
    return centre - reach if rate > 0 else 0.0, centre + reach if rate < 1 else 1.0


def difference_interval(differences: Sequence[Fraction], trials: int, p_value: float) -> Interval:
    """The paired t interval, widened where few or uniform differences make it too sure.

    It leaves room for what ``trials`` trials can miss altogether, and holds zero unless
    ``p_value`` rules zero out.
    """
    if len(differences) < 2:
        return -1.0, 1.0
    low, high = _paired_bounds([float(d) for d in differences], _unseen_share(trials))
    return _agreeing((max(low, -1.0), min(high, 1.0)), p_value)


def score_difference_interval(
    differences: Sequence[Fraction], trials: int, p_value: float
) -> Interval | None:
    """The same for scores of any size. What was missed may be as large as any that was seen."""
    if len(differences) < 2:
        return None
    values = [float(d) for d in differences]
    unseen = (max(map(abs, values)) or 1) * _unseen_share(trials)
    return _agreeing(_paired_bounds(values, unseen), p_value)


def _paired_bounds(values: Sequence[float], least_reach: float) -> Interval:
    """Where most tasks tie, or all flips have one size, the plain t interval covers too little.

    A typical flip is then added each way, after Bonett and Price (2012). The interval reaches as
    far as that implies, both from the mean and from the mean with those flips.
    """
    mean, reach = fmean(values), max(_t_reach(values), least_reach)
    squares = [value**2 for value in values if value]
    if (len(squares) >= len(values) / 2 and len(set(squares)) > 1) or not squares:
        return mean - reach, mean + reach
    padded = [*values, *(sign * math.sqrt(fmean(squares)) for sign in (1, -1))]
    centres, reach = (mean, fmean(padded)), max(reach, _t_reach(padded))
    return min(centres) - reach, max(centres) + reach


def _agreeing(bounds: Interval, p_value: float) -> Interval:
    return bounds if p_value < ALPHA else (min(bounds[0], 0.0), max(bounds[1], 0.0))


def _t_reach(values: Sequence[float]) -> float:
    return t_critical(len(values) - 1) * _standard_error(values)


def _unseen_share(trials: int) -> float:
    """How common something may be that so many trials have not shown."""
    return float(1 - ALPHA ** (1 / trials))


def paired_p_value(differences: Sequence[Fraction]) -> float:
    """The two-sided mid-p value of the sign-flip permutation test.

    With one trial a task, this is McNemar's mid-p test. It is exact until there are so many
    possible sums that the normal curve describes them.
    """
    scale = math.lcm(*(d.denominator for d in differences))
    steps = sorted((int(d * scale) for d in differences if d), key=abs)
    observed, work = abs(sum(steps)), 0
    if observed == 0:
        return 1.0
    chances = {0: 1.0}
    for step in steps:
        if (work := work + len(chances)) > _MAX_EXACT_WORK:
            return math.erfc(math.sqrt(observed**2 / (2 * sum(s * s for s in steps))))
        spread: defaultdict[int, float] = defaultdict(float)
        for total, chance in chances.items():
            spread[total - step] += chance / 2
            spread[total + step] += chance / 2
        chances = spread
    beyond = math.fsum(chance for total, chance in chances.items() if total > observed)
    return min(2 * beyond + chances[observed], 1.0)


def holm(p_values: Sequence[float]) -> list[float]:
    """Adjust p-values so that the chance of any false claim among them stays under the level."""
    adjusted, floor = list(p_values), 0.0
    for rank, index in enumerate(sorted(range(len(p_values)), key=p_values.__getitem__)):
        floor = adjusted[index] = max(floor, min((len(p_values) - rank) * p_values[index], 1.0))
    return adjusted


@functools.lru_cache(maxsize=256)
def t_critical(degrees: int) -> float:
    """The two-sided 95% point of Student's t, by bisection."""
    low, high = _Z, 13.0
    while high - low > 1e-11:
        middle = (low + high) / 2
        low, high = (middle, high) if _t_within(middle, degrees) < 1 - ALPHA else (low, middle)
    return high


def _t_within(t: float, degrees: int) -> float:
    """P(|T| < t), which for whole degrees of freedom is a finite series in cos(angle)."""
    angle, is_odd = math.atan(t / math.sqrt(degrees)), degrees % 2
    cosine = math.cos(angle)
    term, series = cosine if is_odd else 1.0, 0.0
    for power in range(is_odd, degrees - 1, 2):
        series += term
        term *= cosine**2 * (power + 1) / (power + 2)
    series *= math.sin(angle)
    return 2 / math.pi * (angle + series) if is_odd else series


def _standard_error(values: Sequence[float]) -> float:
    mean = fmean(values)
    return math.sqrt(math.fsum((v - mean) ** 2 for v in values) / (len(values) - 1) / len(values))
