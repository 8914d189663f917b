import itertools
import random
from fractions import Fraction
from math import comb
from statistics import fmean

import numpy
import pytest
from scipy import stats

from qitos.bench import Arm, Trial, compare, summarize
from qitos.bench._analysis import statistics


def arm(outcomes, name="arm"):
    trials = (
        Trial(f"t{task}", epoch, bool(success))
        for task, successes in enumerate(outcomes)
        for epoch, success in enumerate(successes)
    )
    return Arm(name, list(trials))


def draw(rng, chances, epochs):
    return [[rng.random() < chance for _ in range(epochs)] for chance in chances]


@pytest.mark.parametrize("degrees", [1, 2, 3, 4, 9, 49, 163, 5000])
def test_t_points_agree_with_scipy(degrees):
    assert statistics.t_critical(degrees) == pytest.approx(stats.t.ppf(0.975, degrees), abs=1e-8)


@pytest.mark.parametrize(("passed", "tasks"), [(0, 20), (1, 1), (1, 2), (7, 20), (164, 164)])
@pytest.mark.parametrize("copies", [1, 10])
def test_the_interval_is_wilsons_and_copied_trials_do_not_narrow_it(passed, tasks, copies):
    summary = summarize(arm([[task < passed] * copies for task in range(tasks)]))
    assert summary.ci95 == pytest.approx(
        stats.binomtest(passed, tasks).proportion_ci(method="wilson")
    )


def test_independent_trials_narrow_the_interval():
    outcomes = draw(random.Random(0), [0.5] * 30, 8)
    low, high = summarize(arm(outcomes)).ci95
    first_low, first_high = summarize(arm([row[:1] for row in outcomes])).ci95
    assert high - low < (first_high - first_low) / 2


def test_pass_at_k_and_pass_hat_k_agree_with_counting_subsets():
    outcomes = [[1, 0, 0, 1, 1], [0, 0, 0], [1, 1, 1, 1], [0, 1]]
    summary = summarize(arm(outcomes))
    assert summary.tasks_at_k == {1: 4, 2: 4, 3: 3, 4: 2, 5: 1}
    for k in range(1, 6):
        subsets = [list(itertools.combinations(row, k)) for row in outcomes if len(row) >= k]
        assert summary.pass_at_k[k] == pytest.approx(fmean(fmean(map(any, s)) for s in subsets))
        assert summary.pass_hat_k[k] == pytest.approx(fmean(fmean(map(all, s)) for s in subsets))
    assert summary.success_rate == pytest.approx(summary.pass_at_k[1])


def test_many_trials_of_one_task_stay_exact():
    assert statistics.pass_hat_k([(1500, 2000)])[10] == pytest.approx(
        comb(1500, 10) / comb(2000, 10)
    )


@pytest.mark.parametrize(("gained", "lost"), [(3, 0), (10, 2), (4, 9), (300, 260), (2600, 2450)])
def test_one_epoch_gives_mcnemars_mid_p(gained, lost):
    differences = [Fraction(1)] * gained + [Fraction(-1)] * lost + [Fraction(0)] * 5
    exact = stats.binomtest(gained, gained + lost).pvalue
    mid_p = exact - stats.binom.pmf(gained, gained + lost, 0.5)
    assert statistics.paired_p_value(differences) == pytest.approx(mid_p, rel=1e-3)


def test_several_epochs_agree_with_scipys_permutation_test_and_t_interval():
    rng = random.Random(3)
    a, b = draw(rng, [0.3] * 12, 4), draw(rng, [0.6] * 12, 4)
    rates_a, rates_b = (numpy.mean(side, axis=1) for side in (a, b))
    (comparison,) = compare([(arm(a), arm(b))])
    test = stats.permutation_test([rates_b - rates_a], numpy.sum, permutation_type="samples")
    ties = numpy.mean(test.null_distribution == test.statistic)
    assert comparison.p_value == pytest.approx(test.pvalue - ties)
    assert comparison.ci95 == pytest.approx(stats.ttest_rel(rates_b, rates_a).confidence_interval())
    assert comparison.difference == pytest.approx(numpy.mean(rates_b - rates_a))


@pytest.mark.parametrize("tasks", [1, 2, 3, 4])
def test_a_few_tasks_prove_nothing_however_many_epochs(tasks):
    (comparison,) = compare([(arm([[0] * 50] * tasks), arm([[1] * 50] * tasks))])
    assert comparison.difference == 1 and not comparison.significant
    assert comparison.ci95[0] <= 0
    assert "cannot tell" in comparison.verdict


def test_a_verdict_says_so_where_the_test_and_the_interval_disagree():
    pairs = [
        (arm([[1]] * lost + [[0]] * (20 - lost)), arm([[0]] * lost + [[1]] + [[0]] * (19 - lost)))
        for lost in range(5, 12)
    ]
    found = [c for pair in pairs for c in compare([pair]) if c.significant]
    close_calls = ["close call" in c.verdict for c in found]
    assert close_calls == [c.ci95[1] >= 0 for c in found] and set(close_calls) == {True, False}


def test_identical_arms_leave_room_for_an_unseen_difference():
    same = arm([[task % 2] for task in range(30)])
    (comparison,) = compare([(same, same)])
    assert (comparison.difference, comparison.p_value, comparison.flipped) == (0, 1, [])
    assert comparison.ci95 == pytest.approx((-0.095, 0.095), abs=0.001)


def test_holm_keeps_the_order_of_the_p_values():
    assert statistics.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])


@pytest.mark.parametrize(("tasks", "epochs"), [(100, 1), (30, 4)])
def test_intervals_cover_and_equal_arms_differ_as_often_as_stated(tasks, epochs):
    rng, repeats = random.Random(1), 1200
    covered = difference_covered = false_alarms = 0
    for _ in range(repeats):
        chances = [rng.random() for _ in range(tasks)]
        a, equal = (arm(draw(rng, chances, epochs)) for _ in range(2))
        worse = arm(draw(rng, [0.8 * chance for chance in chances], epochs))
        low, high = statistics.rate_interval(list(a.outcomes().values()))
        covered += low <= 0.5 <= high
        low, high = compare([(a, worse)])[0].ci95
        difference_covered += low <= -0.1 <= high
        false_alarms += compare([(a, equal)])[0].significant
    assert 0.925 <= covered / repeats <= 0.975
    assert 0.925 <= difference_covered / repeats <= 0.975
    assert 0.025 <= false_alarms / repeats <= 0.075
