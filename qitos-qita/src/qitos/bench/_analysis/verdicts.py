"""A comparison's outcome, in words."""

from __future__ import annotations

from qitos.bench._analysis.differences import Comparison, ScoreDifference
from qitos.bench._analysis.stopping import StopRule
from qitos.bench._analysis.tables import count, margin_text

_NARROWLY = "That is a close call: the interval, which is more cautious than the test, reaches 0."


def verdict(c: Comparison, is_graded: bool, rule: StopRule | None) -> str:
    """Of the scores first, if they say more than success does."""
    within = margin_text(rule.margin, is_graded) if rule and c.stopped_early == "equal" else None
    if c.score and is_graded:
        return f"{_of_score(c, c.score, within)} By success alone: {_of_success(c, None)}"
    return _of_success(c, within)


def _of_score(c: Comparison, s: ScoreDifference, within: str | None) -> str:
    evidence = f"{_interval(c)} {s.ci95[0]:+.3g} to {s.ci95[1]:+.3g}, " if s.ci95 else ""
    evidence += f"p = {s.p_adjusted:.2g}{' after correction' if s.p_adjusted != s.p_value else ''}"
    if s.significant:
        way = "higher" if s.difference > 0 else "lower"
        gap = f"{abs(s.difference):.3g}"
        return f"The mean score of {c.b} is {way} than that of {c.a} by {gap} ({evidence})."
    if within:
        return f"The mean score of {c.b} is equal to that of {c.a} within {within} ({evidence})."
    return (
        f"The data cannot tell the mean score of {c.b} from that of {c.a}: on "
        f"{count(s.tasks, 'task')}, the difference of {s.difference:+.3g} is not significant "
        f"({evidence})."
    )


def _of_success(c: Comparison, within: str | None) -> str:
    low, high = (f"{100 * bound:+.1f}" for bound in c.ci95)
    evidence = f"{_interval(c)} {low} to {high}, p = {c.p_adjusted:.2g}"
    if c.corrected_for > 1:
        evidence += f" after correcting for {c.corrected_for} comparisons"
    if c.significant:
        way, points = "better" if c.difference > 0 else "worse", abs(100 * c.difference)
        said = f"{c.b} is {way} than {c.a} by {points:.1f} points ({evidence})."
        return f"{said} {_NARROWLY}" if c.ci95[0] <= 0 <= c.ci95[1] else said
    if within:
        return f"{c.b} is equal to {c.a} within {within} ({evidence})."
    return (
        f"The data cannot tell {c.b} from {c.a}: on {count(c.tasks, 'task')}, the difference of "
        f"{100 * c.difference:+.1f} points is not significant ({evidence})."
    )


def _interval(c: Comparison) -> str:
    return "anytime-valid 95% interval" if c.anytime_valid else "95% interval"
