"""Tests and intervals that stay valid however often they are looked at, and whenever one stops.

This is the hedged grid Kelly method of Waudby-Smith and Ramdas, "Estimating means of bounded random
variables by betting" (2024). Gamblers bet against a supposed mean, half that values lie above it
and half below, each with a fixed share of what they hold. If it is the true mean, the game is fair,
and by Ville's inequality their capital ever grows 20-fold with a chance of at most 1 in 20.
"""

from __future__ import annotations

import functools
import math
import operator
from collections import Counter
from collections.abc import Iterable

from qitos.bench._analysis.statistics import ALPHA, Interval

_GRID = 20
_STAKES = [step / (_GRID + 1) for step in range(1, _GRID + 1)]
_HALVINGS = 24

_Tally = tuple[tuple[float, int], ...]


class Capital:
    """What the bets against ``mean`` have made of 1. It lies strictly inside ``bounds``."""

    def __init__(self, mean: float, bounds: Interval) -> None:
        self._mean, self._bounds = mean, bounds
        self._logs = [0.0] * (2 * _GRID)

    def add(self, value: float, times: float = 1) -> None:
        if value != self._mean:
            gains = _log_gains(value - self._mean, self._mean, self._bounds)
            repeated = gains if times == 1 else [times * gain for gain in gains]
            self._logs = list(map(operator.add, self._logs, repeated))

    def p_value(self) -> float:
        best = max(self._logs)
        share = sum([math.exp(log - best) for log in self._logs]) / len(self._logs)
        return math.exp(-max(best + math.log(share), 0))

    def rejects(self, level: float) -> bool:
        """Whether the supposed mean is ruled out. None is, until some gambler alone would do it."""
        return max(self._logs) > -math.log(level) and self.p_value() < level


@functools.lru_cache(maxsize=256)
def _log_gains(excess: float, mean: float, bounds: Interval) -> list[float]:
    odds = excess / (mean - bounds[0]), -excess / (bounds[1] - mean)
    return [math.log1p(stake * gain) for gain in odds for stake in _STAKES]


def p_value(values: Iterable[float], mean: float, bounds: Interval) -> float:
    """Against the claim that ``values``, which cannot leave ``bounds``, have that ``mean``."""
    return _capital(Counter(values).items(), mean, bounds).p_value()


def interval(values: Iterable[float], bounds: Interval) -> Interval:
    """The means that are not ruled out. The capital is convex, so they lie in one piece."""
    return _interval(tuple(sorted(Counter(values).items())), bounds)


@functools.lru_cache(maxsize=64)
def _interval(tally: _Tally, bounds: Interval) -> Interval:
    average = math.fsum(value * times for value, times in tally) / sum(t for _, t in tally)

    def edge(inside: float, outside: float) -> float:
        for _ in range(_HALVINGS):
            middle = (inside + outside) / 2
            if not bounds[0] < middle < bounds[1]:
                break
            is_out = _capital(tally, middle, bounds).rejects(ALPHA)
            inside, outside = (inside, middle) if is_out else (middle, outside)
        return outside

    return edge(average, bounds[0]), edge(average, bounds[1])


def _capital(tally: Iterable[tuple[float, int]], mean: float, bounds: Interval) -> Capital:
    capital = Capital(mean, bounds)
    for value, times in tally:
        capital.add(value, times)
    return capital
