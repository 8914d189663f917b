"""The anytime-valid statistics, against their definition and by exact counting."""

import math
import random
from collections import Counter

import numpy
import pytest
from scipy import stats

from qitos.bench import Arm, Trial, compare
from qitos.bench._analysis import anytime
from qitos.bench._analysis.stopping import StopRule, Watch


def capital(values, mean):
    """As the method defines it, for values from 0 to 1."""
    shares = numpy.arange(1, 21) / 21
    bets = numpy.concatenate([shares / mean, -shares / (1 - mean)])
    return numpy.prod(1 + numpy.outer(bets, numpy.array(values) - mean), axis=1).mean()


def test_the_interval_ends_where_the_capital_is_twenty():
    rng = random.Random(0)
    values = [rng.betavariate(2, 5) for _ in range(80)]
    low, high = anytime.interval(values, (0, 1))
    assert [capital(values, low), capital(values, high)] == pytest.approx([20, 20], rel=1e-4)
    assert anytime.p_value(values, 0.4, (0, 1)) == pytest.approx(1 / capital(values, 0.4))
    scaled = anytime.interval([10 * value - 3 for value in values], (-3, 7))
    assert scaled == pytest.approx((10 * low - 3, 10 * high - 3), abs=1e-5)


def test_values_at_a_bound_and_very_many_values():
    assert anytime.interval([0] * 30, (0, 1))[0] == 0 and anytime.interval([1], (0, 1))[1] == 1
    assert anytime.p_value([1] * 100_000, 0, (-1, 1)) == 0


def test_looking_after_each_of_150_flips_keeps_the_error_rate():
    walks, called = Counter({0: 1.0}), 0.0
    for flips in range(1, 151):
        walks = Counter({wins: (walks[wins] + walks[wins - 1]) / 2 for wins in range(flips + 1)})
        for wins in [wins for wins, chance in walks.items() if chance]:
            if anytime.p_value([1] * wins + [-1] * (flips - wins), 0, (-1, 1)) < 0.05:
                called += walks.pop(wins)
    assert 0.02 < called < 0.05


def test_a_difference_of_15_points_takes_a_fraction_of_1000_tasks():
    rng, stops = random.Random(0), []
    for _ in range(20):
        watch = Watch(StopRule(0.05, (0, 1), 0, ()), 1)
        while not watch.stop:
            watch.see((rng.random() < 0.6) - (rng.random() < 0.45))
        stops.append(watch.stop)
    assert {stop.verdict for stop in stops} == {"better"}
    assert sum(stop.tasks for stop in stops) / 20 < 300


@pytest.mark.parametrize(("tasks", "gain"), [(50, 0.1), (100, 0.05)])
def test_the_fixed_interval_covers_when_few_tasks_flip(tasks, gain):
    def covers(gained):
        a, b = (Arm("", [Trial(str(n), 0, n < k) for n in range(tasks)]) for k in (0, gained))
        low, high = compare([(a, b)])[0].ci95
        return low <= gain <= high

    assert math.fsum(stats.binom.pmf(k, tasks, gain) for k in range(20) if covers(k)) > 0.94
