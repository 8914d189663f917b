"""What a comparison of two arms found, and its tables."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from qitos.bench._analysis import statistics
from qitos.bench._analysis.tables import Name, Table, as_html, percent, score_interval


@dataclass
class Flip:
    """A task on which the arms differ, and the runs of two trials that disagree on it."""

    task_id: str
    rate_a: float
    rate_b: float
    run_a: str | None
    run_b: str | None


@dataclass
class ScoreDifference:
    """B's mean score less A's, over the ``tasks`` that both arms have that score for."""

    tasks: int
    mean_a: float
    mean_b: float
    difference: float
    ci95: statistics.Interval | None
    p_value: float
    p_adjusted: float
    significant: bool = False


@dataclass
class Comparison:
    """The paired comparison of two arms.

    All figures are over the ``tasks`` that both arms have a scored trial of.

    ``p_adjusted`` is ``p_value`` corrected for ``corrected_for`` comparisons, and decides
    ``significant``. ``config_diff`` is None unless both configs are known, and ``code_diff``
    unless the code of both is. Those figures are of success. ``score`` has them for the first
    scorer's numbers, and ``scores`` for those that have names. With ``stop_early`` the figures
    are ``anytime_valid``, and ``stopped_early`` is what B was found to be: better, worse or equal.
    """

    a: str
    b: str
    tasks: int
    rate_a: float
    rate_b: float
    difference: float
    ci95: statistics.Interval
    p_value: float
    p_adjusted: float
    corrected_for: int
    significant: bool
    verdict: str
    notes: list[str]
    flipped: list[Flip]
    config_diff: dict[str, dict[str, Any]] | None
    code_diff: list[str] | None = None
    score: ScoreDifference | None = None
    scores: dict[str, ScoreDifference] = field(default_factory=dict)
    group: str | None = None
    stopped_early: str | None = None
    anytime_valid: bool = False

    def _repr_html_(self) -> str:
        return as_html(comparison_tables([self]), [self.verdict, *self.notes])


class Comparisons(list[Comparison]):
    """A list that a notebook shows as one table."""

    def _repr_html_(self) -> str:
        notes = [note for c in self for note in (c.verdict, *c.notes)]
        return as_html(comparison_tables(self), notes)


def comparison_tables(comparisons: Sequence[Comparison]) -> list[Table]:
    """One of success, and one of the scores if they say more."""
    header = ["A", "B", "Tasks", "A's rate", "B's rate", "B minus A", "95% interval", "p"]
    is_corrected = any(c.corrected_for > 1 for c in comparisons)
    rows = [
        [
            *(Name(c.a), Name(c.b), str(c.tasks), percent(c.rate_a), percent(c.rate_b)),
            f"{100 * c.difference:+.1f}",
            " to ".join(f"{100 * bound:+.1f}" for bound in c.ci95),
            f"{c.p_value:.2g}",
            *([f"{c.p_adjusted:.2g}"] if is_corrected else []),
        ]
        for c in comparisons
    ]
    header += ["Corrected p"] if is_corrected else []
    return [Table(header, rows), *_score_table(comparisons)]


def _score_table(comparisons: Sequence[Comparison]) -> list[Table]:
    header = ["A", "B", "Score", "Tasks", "A's mean", "B's mean", "B minus A", "95% interval"]
    rows = [
        [
            *(Name(c.a), Name(c.b), Name(name), str(s.tasks)),
            *(f"{s.mean_a:.3f}", f"{s.mean_b:.3f}", f"{s.difference:+.3f}"),
            *(score_interval(s.ci95, "+"), f"{s.p_adjusted:.2g}"),
        ]
        for c in comparisons
        for name, s in [("score", c.score), *c.scores.items()]
        if s and (s is not c.score or (s.mean_a, s.mean_b) != (c.rate_a, c.rate_b))
    ]
    return [Table([*header, "Corrected p"], rows)] if rows else []
