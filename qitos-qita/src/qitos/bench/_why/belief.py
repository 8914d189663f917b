"""What the forks so far say about where a run was lost, and which fork would say most.

A *curve* is a run's chance of success from each step on. Each curve of a fixed family stands for a
finding, and Bayes' rule weighs them. The next fork is the one that is expected to tell most about
the finding.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

Finding = int | str
"""The id of the decisive step, or one of the two below."""
FROM_THE_START = "from_the_start"
NO_SINGLE_STEP = "no_single_step"

_HEIGHTS = (0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.97)
_FLOORS = {0.003: 0.85, 0.05: 0.1, 0.15: 0.05}  # the chance of a lost run, and its prior weight
_CLIMBS = (1.0, 0.9)  # the chance may have grown with each step before the fall
_LEAST_FALL = 0.14
_HOPELESS = (0.003, 0.03, 0.08)
_PRIORS = {"sudden": 0.52, "in two": 0.06, "slow": 0.2, "hopeless": 0.18, "level": 0.04}
_CANDIDATES = 12
_AS_GOOD_AS_CERTAIN = 50  # failed forks


@dataclass(frozen=True, slots=True)
class _Curve:
    """It climbs to ``height`` at the step ``top``, and falls to ``floor`` in ``width`` steps."""

    finding: Finding
    height: float
    floor: float
    top: int = 0
    width: int = 1
    climb: float = 1.0

    def chance(self, step: int) -> float:
        if step <= self.top:
            return max(self.height * self.climb ** (self.top - step), self.floor)
        left = max(1 - (step - self.top) / self.width, 0)
        return self.floor + (self.height - self.floor) * left


class Belief:
    """About a failed run of ``steps`` steps, which can be forked at 0 to ``steps``.

    If it ``broke_off`` in its last step, nothing can be forked after that, and nothing is left.
    """

    def __init__(self, steps: int, broke_off: bool = False) -> None:
        self.steps, self._last_fork = steps, steps - broke_off
        self._curves: list[_Curve] = []
        self._weights: list[float] = []
        for family, members in _families(steps).items():
            total = sum(weight for _, weight in members)
            self._curves += [curve for curve, _ in members]
            self._weights += [_PRIORS[family] * weight / total for _, weight in members]
        self._chances: dict[int, list[float]] = {}
        for _ in range(_AS_GOOD_AS_CERTAIN if broke_off else 1):
            self.add(steps, success=False)  # the run itself

    def add(self, step: int, success: bool) -> None:
        """Take in the outcome of one fork at ``step``."""
        pairs = zip(self._weights, self._chances_at(step), strict=True)
        weights = [weight * (chance if success else 1 - chance) for weight, chance in pairs]
        total = sum(weights)
        self._weights = [weight / total for weight in weights]

    def findings(self) -> dict[Finding, float]:
        """The probability of each finding, the likeliest first."""
        found: dict[Finding, float] = defaultdict(float)
        for curve, weight in zip(self._curves, self._weights, strict=True):
            found[curve.finding] += weight
        return dict(sorted(found.items(), key=lambda item: -item[1]))

    def likely_steps(self, share: float = 0.9) -> tuple[int, int]:
        """The steps between which the decisive one lies, if there is one."""
        first, last = self._quantiles(((1 - share) / 2, (1 + share) / 2))
        return first, last

    def next_step(self) -> int:
        """Of two forks that would tell as much, the later is chosen, since it is shorter."""
        middles = self._quantiles(tuple((n + 0.5) / _CANDIDATES for n in range(_CANDIDATES)))
        candidates = {0, self.steps, *middles, *(step + 1 for step in middles)}
        candidates = {min(step, self._last_fork) for step in candidates}
        return max(sorted(candidates, reverse=True), key=self._information)

    def _information(self, step: int) -> float:
        """The mutual information of a fork's outcome and the finding."""
        mass: dict[Finding, float] = defaultdict(float)
        wins: dict[Finding, float] = defaultdict(float)
        for curve, weight, chance in zip(
            self._curves, self._weights, self._chances_at(step), strict=True
        ):
            mass[curve.finding] += weight
            wins[curve.finding] += weight * chance
        known = sum(m * _entropy(wins[finding] / m) for finding, m in mass.items() if m)
        return _entropy(sum(wins.values())) - known

    def _quantiles(self, shares: tuple[float, ...]) -> list[int]:
        found = self.findings()
        sums = list(itertools.accumulate(found[step] for step in range(self.steps)))
        return [next(n for n, s in enumerate(sums) if s >= share * sums[-1]) for share in shares]

    def _chances_at(self, step: int) -> list[float]:
        if step not in self._chances:
            self._chances[step] = [curve.chance(step) for curve in self._curves]
        return self._chances[step]


def _families(steps: int) -> dict[str, list[tuple[_Curve, float]]]:
    """The curves of each family, with their weights within it."""
    slow_widths = {round(3 * 1.5**n) for n in range(20)} | {steps}
    families = {
        "sudden": list(_falls(steps, 1)),
        "in two": list(_falls(steps, 2)),
        "slow": [
            (curve, weight / (steps - width + 1))
            for width in sorted(slow_widths)
            if 3 <= width <= steps
            for curve, weight in _falls(steps, width)
        ],
        "hopeless": [(_Curve(FROM_THE_START, chance, chance), 1.0) for chance in _HOPELESS],
        "level": [(_Curve(NO_SINGLE_STEP, chance, chance), 1.0) for chance in _HEIGHTS],
    }
    return {family: members for family, members in families.items() if members}


def _falls(steps: int, width: int) -> Iterator[tuple[_Curve, float]]:
    """A fall over one or two steps is put down to the one after which nothing is left."""
    tops = range(steps - width, -1, -max(width // 6, 1))
    climbs = _CLIMBS if width == 1 else _CLIMBS[:1]
    for top, height, floor, climb in itertools.product(tops, _HEIGHTS, _FLOORS, climbs):
        if height - floor >= _LEAST_FALL:
            finding = top + width - 1 if width <= 2 else NO_SINGLE_STEP
            yield _Curve(finding, height, floor, top, width, climb), _FLOORS[floor]


def _entropy(chance: float) -> float:
    return -sum(p * math.log(p) for p in (chance, 1 - chance) if p > 0)
