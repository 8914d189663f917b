"""When each arm stops early. That follows from the scores alone, so it is never stored."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, Literal

from qitos.bench._analysis.anytime import Capital
from qitos.bench._analysis.statistics import ALPHA, Interval

FORMAT_VERSION = 1

Verdict = Literal["better", "worse", "equal", "baseline"]


@dataclass(frozen=True)
class StopRule:
    """An experiment's ``stop_early``. Turned off, it still decides the kind of interval."""

    margin: float
    score_range: Interval
    seed: int
    order: tuple[str, ...]
    active: bool = True

    @classmethod
    def from_record(cls, stored: Mapping[str, Any]) -> StopRule:
        """Raises ``ValueError``, ``TypeError`` or ``KeyError`` if it is not a rule."""
        if stored["format_version"] > FORMAT_VERSION:
            raise ValueError("it is of a later format. Upgrade QitOS")
        margin, (low, high) = float(stored["margin"]), map(float, stored["score_range"])
        if not 0 <= margin < high - low:
            raise ValueError("the margin does not fit the range")
        return cls(margin, (low, high), stored["seed"], tuple(stored["order"]), stored["active"])

    def allows(self, score: float) -> bool:
        return self.score_range[0] <= score <= self.score_range[1]


@dataclass(frozen=True)
class EarlyStop:
    """An arm needs only the first so many ``tasks`` of the order.

    The ``verdict`` is against the baseline, which itself stops when all other arms have.
    """

    verdict: Verdict
    tasks: int


class Watch:
    """Follows the differences between an arm and the baseline, task by task."""

    def __init__(self, rule: StopRule, comparisons: int) -> None:
        width = rule.score_range[1] - rule.score_range[0]
        self._level, self._margin = ALPHA / comparisons, rule.margin
        self._zero = Capital(0, (-width, width))
        edges = (-rule.margin, rule.margin) if rule.margin else ()
        self._edges = [Capital(edge, (-width, width)) for edge in edges]
        self._total, self._count = 0.0, 0
        self.tasks = 0
        self.stop: EarlyStop | None = None

    def see(self, difference: float | None) -> None:
        """None is a task for which errors left one of the arms without a score."""
        self.tasks += 1
        if difference is None:
            return
        self._total, self._count = self._total + difference, self._count + 1
        for capital in (self._zero, *self._edges):
            capital.add(difference)
        if difference and self._zero.rejects(self._level):
            self.stop = EarlyStop("better" if self._total > 0 else "worse", self.tasks)
        elif abs(self._total) < self._margin * self._count and all(
            edge.rejects(self._level) for edge in self._edges
        ):
            self.stop = EarlyStop("equal", self.tasks)


class Stops:
    """Takes scores in any order, and looks at tasks in the rule's. The first arm is the baseline.

    A task counts once all before it do, so that quick trials cannot decide ahead of slow ones.
    """

    def __init__(self, rule: StopRule, arms: Sequence[str], epochs: int) -> None:
        self._rule, self._epochs = rule, epochs
        self._baseline, *self._others = arms
        self._scores: dict[tuple[str, str], dict[int, float | None]] = {}
        self._watches: dict[str, Watch] = {}

    def add(self, arm: str, task_id: str, epoch: int, score: float | None) -> None:
        """None is an error. A score that later takes its place has the tasks looked at anew."""
        scores = self._scores.setdefault((arm, task_id), {})
        if scores.get(epoch, score) != score:
            self._watches.clear()
        scores[epoch] = score

    def of(self, arm: str, among: Sequence[str] | None = None) -> EarlyStop | None:
        """The baseline is needed for as long as any arm ``among`` those named, or any at all."""
        if arm != self._baseline:
            return self._watched(arm).stop
        stops = [self.of(other) for other in self._others if among is None or other in among]
        if not (stops and all(stops)):
            return None
        return EarlyStop("baseline", max(stop.tasks for stop in stops if stop))

    def _watched(self, arm: str) -> Watch:
        if arm not in self._watches:
            self._watches[arm] = Watch(self._rule, len(self._others))
        watch, order = self._watches[arm], self._rule.order
        while not watch.stop and watch.tasks < len(order):
            a, b = (self._settled(side, order[watch.tasks]) for side in (self._baseline, arm))
            if a is None or b is None:
                break
            watch.see(fmean(b) - fmean(a) if a and b else None)
        return watch

    def _settled(self, arm: str, task_id: str) -> list[float] | None:
        """The task's scores, once every epoch has ended, and if they are in the rule's range."""
        ended = self._scores.get((arm, task_id), {})
        scores = [score for score in ended.values() if score is not None]
        return (
            scores if len(ended) >= self._epochs and all(map(self._rule.allows, scores)) else None
        )
