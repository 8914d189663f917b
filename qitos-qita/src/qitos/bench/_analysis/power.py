"""The chance that an experiment shows a given difference, by the tests that it will use."""

from __future__ import annotations

import bisect
import functools
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, variance

from qitos.bench._analysis.anytime import Capital
from qitos.bench._analysis.statistics import ALPHA

_MAX_TASKS = 10_000_000
_MAX_STEPS = 400
_MAX_SHARE_FOR_COUNTING = 0.25

Pair = tuple[Sequence[float], Sequence[float]]
"""A task's scores in two arms, epoch by epoch."""


@dataclass(frozen=True)
class Flips:
    """On a ``share`` of tasks the arms differ by ``size``, upwards with the chance ``gain``.

    With one epoch of successes, that is exactly so. Other scores have the same mean and variance.
    """

    share: float
    size: float
    gain: float


class Noise:
    """How two arms differ from task to task at so many ``epochs``, by a pilot's ``pairs``."""

    def __init__(self, pairs: Sequence[Pair], epochs: int) -> None:
        if sum(fmean(b) - fmean(a) for a, b in pairs) < 0:
            pairs = [(b, a) for a, b in pairs]
        gaps = [fmean(b) - fmean(a) for a, b in pairs]
        repeats = [[y - x for x, y in zip(a, b, strict=False)] for a, b in pairs]
        self.is_rate = all(score in (0, 1) for pair in pairs for side in pair for score in side)
        self.epochs = epochs if any(len(r) > 1 for r in repeats) else 1
        """One epoch does not show what more of them would gain, so nothing is counted on."""
        self._mean, square = fmean(gaps), fmean(gap**2 for gap in gaps)
        within = [variance(r) * (1 / len(r) - 1 / self.epochs) for r in repeats if len(r) > 1]
        self._square = max(square - (fmean(within) if within else 0), self._mean**2)
        self._size = math.sqrt(square * self._square) / fmean(map(abs, gaps)) if square else 0.0
        if self.is_rate and (self.epochs == 1 or not square):
            self._size = 1.0
        failures = [1 - fmean(b) for _, b in pairs]
        self._moments = [
            fmean(failures),
            fmean(failed**2 for failed in failures),
            fmean(gap * failed for gap, failed in zip(gaps, failures, strict=True)),
        ]

    def flips(self, difference: float) -> Flips:
        """If the true difference were this one.

        For successes, the better arm gets there by mending a share of its failures at random.
        Other scores are shifted.
        """
        failed, failed_squared, together = self._moments
        square = self._square - self._mean**2 + difference**2
        if self.is_rate and failed > max(difference - self._mean, 0):
            mended = (difference - self._mean) / failed
            square = self._square + 2 * mended * together + mended**2 * failed_squared
            square += mended * (1 - mended) * failed / self.epochs
        square = max(square, self._size * difference, difference**2)
        square = min(square, 1) if self.is_rate else square
        size = max(self._size, math.sqrt(square))
        return Flips(min(square / size**2, 1), size, min((1 + difference * size / square) / 2, 1))


@dataclass(frozen=True)
class Design:
    """One of so many ``comparisons``. ``width`` is the range of scores, if it may stop early."""

    noise: Noise
    comparisons: int = 1
    width: float | None = None

    def power(self, tasks: int, difference: float) -> float:
        flips, level = self.noise.flips(difference), ALPHA / self.comparisons
        if self.width:
            return _sequential(flips, tasks, level, self.width)[0]
        is_exact = self.noise.is_rate and self.noise.epochs == 1
        is_smooth = not is_exact and flips.share > _MAX_SHARE_FOR_COUNTING
        if is_smooth or flips.share * tasks > _MAX_STEPS:
            return _as_the_t_test(flips, tasks, level)
        return math.fsum(
            chance * likely
            for flipped, chance in _binomial(tasks, flips.share)
            for gained, likely in _binomial(flipped, flips.gain)
            if gained >= _gains_needed(flipped, level)
        )

    def tasks_used(self, tasks: int, difference: float) -> float:
        """How many of the tasks run on average."""
        if not self.width:
            return tasks
        flips = self.noise.flips(difference)
        return _sequential(flips, tasks, ALPHA / self.comparisons, self.width)[1]

    def tasks_needed(self, difference: float, power: float) -> int | None:
        def is_enough(tasks: int) -> bool:
            return self.power(tasks, difference) >= power

        most = 8
        while not is_enough(most):
            if (most := 2 * most) > _MAX_TASKS:
                return None
        return bisect.bisect_left(range(most), True, lo=2, key=is_enough)

    def detectable(self, tasks: int, power: float, largest: float) -> float | None:
        """The smallest difference with that power. None if even the ``largest`` has less."""
        low, high = 0.0, largest
        if self.power(tasks, high) < power:
            return None
        while high - low > high / 500 and high > largest * 1e-9:
            middle = (low + high) / 2
            low, high = (low, middle) if self.power(tasks, middle) >= power else (middle, high)
        return high


def _as_the_t_test(flips: Flips, tasks: int, level: float) -> float:
    """With many possible sums, the sign-flip test has about the t test's power."""
    if tasks < 2 or 0.5**tasks >= level:  # not even a gain on every task would do
        return 0.0
    normal, effect = NormalDist(), math.sqrt(flips.share) * (2 * flips.gain - 1)
    z = normal.inv_cdf(1 - level / 2)
    t = z + (z**3 + z) / (4 * (tasks - 1))
    shift = effect * math.sqrt(tasks / max(1 - effect**2, 1e-12))
    return normal.cdf((shift - t) / math.sqrt(1 + t**2 / (2 * (tasks - 1))))


@functools.lru_cache(maxsize=2048)
def _gains_needed(flipped: int, level: float) -> int:
    """For McNemar's mid-p to be under the level."""
    beyond = 0.0
    for gained, chance in reversed([*_binomial(flipped, 0.5)]):
        if 2 * beyond + chance >= level:
            return gained + 1
        beyond += chance
    return flipped + 1


def _binomial(trials: int, chance: float) -> Iterator[tuple[int, float]]:
    """Each count that is at all likely, with its probability."""
    if chance >= 1:
        yield trials, 1.0
        return
    mean, reach = trials * chance, 6 * math.sqrt(trials * chance * (1 - chance)) + 6
    for k in range(max(math.ceil(mean - reach), 0), min(int(mean + reach), trials) + 1):
        ways = math.lgamma(trials + 1) - math.lgamma(k + 1) - math.lgamma(trials - k + 1)
        yield k, math.exp(ways + k * math.log(chance) + (trials - k) * math.log1p(-chance))


def _sequential(flips: Flips, tasks: int, level: float, width: float) -> tuple[float, float]:
    """The power and the mean number of tasks, by following every walk of gains and losses.

    In a long walk, a step stands for many flips, and has their mean and variance.
    """
    stride = max(flips.share * tasks / _MAX_STEPS, 1)
    ends = dict(_binomial(tasks, flips.share)) if stride == 1 else {_MAX_STEPS: 1.0}
    up = min(0.5 + (flips.gain - 0.5) * math.sqrt(stride), 1)
    needed = _boundary(min(flips.size / width, 1), stride, level)
    walks, stopped, goes_on, power, steps = [1.0], 0.0, 1.0, 0.0, 0.0
    for step in range(1, max(ends) + 1):
        goes_on -= ends.get(step - 1, 0)
        steps += goes_on * (1 - stopped)
        walks = [fewer * up + same * (1 - up) for fewer, same in itertools.pairwise([0, *walks, 0])]
        stopped += sum(walks[needed(step) :])
        del walks[needed(step) :]
        if stopped > 1 - 1e-6:
            power += goes_on
            break
        power += stopped * ends.get(step, 0)
    return min(power, 1), steps * stride / flips.share


@functools.lru_cache(maxsize=32)
def _boundary(size: float, stride: float, level: float) -> Callable[[int], int]:
    """How many of so many steps must be gains for a stop."""

    @functools.cache
    def needed(steps: int) -> int:
        gains = needed(steps - 1) if steps > 1 else 1
        while gains <= steps and not rejects(steps, gains):
            gains += 1
        return gains

    def rejects(steps: int, gains: int) -> bool:
        lead, capital = (2 * gains - steps) * math.sqrt(stride), Capital(0, (-1, 1))
        capital.add(size, (steps * stride + lead) / 2)
        capital.add(-size, (steps * stride - lead) / 2)
        return lead > 0 and capital.rejects(level)

    return needed
