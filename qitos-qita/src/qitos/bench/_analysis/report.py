"""What a report says of each arm, whatever its format."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence

from qitos.bench._analysis.groups import groups_of
from qitos.bench._analysis.summary import ArmSummary, summarize
from qitos.bench._analysis.tables import (
    Name,
    Table,
    count,
    margin_text,
    percent,
    percent_interval,
    score_interval,
)
from qitos.bench._analysis.trials import Arm

_MAX_KS = 8


def report_tables(arms: Mapping[str, Arm], group_by: str | None = None) -> list[Table]:
    summaries = {name: summarize(arm) for name, arm in arms.items()}
    is_graded = any(arm.is_graded for arm in arms.values())
    tables = _summary_tables(["Arm"], [([name], s) for name, s in summaries.items()], is_graded)
    tables += _pass_table(summaries) + _sharing_table(summaries)
    if group_by:
        groups = [
            ([name, label], summarize(group))
            for name, arm in arms.items()
            for label, group in groups_of(arm, group_by).items()
        ]
        tables += _summary_tables(["Arm", Name(group_by)], groups, is_graded)
    return tables


def caveats(arm: Arm) -> list[str]:
    """What a reader of the arm's figures must know. The note on errors, if any, is the last."""
    summary, name = summarize(arm), arm.name
    notes = [f"{name}: {count(summary.missing, 'trial')} not run yet."] if summary.missing else []
    notes += _stop_notes(arm)
    if summary.scoring_unpriced:
        unpriced = count(summary.scoring_unpriced, "trial")
        notes.append(
            f"{name}: the scorer's model has no price, so {unpriced} cost more than shown."
        )
    if arm.mixed_code:
        notes.append(mixed_code_note(arm))
    if summary.errors:
        notes.append(
            f"{name}: the rate leaves out {count(summary.errors, 'trial')} that ended in error. "
            f"With those as wrong answers, it is {percent(summary.success_rate_worst_case)}."
        )
    return notes


def _stop_notes(arm: Arm) -> list[str]:
    rule, stop, notes = arm.stop_rule, arm.stop, []
    if rule and arm.is_baseline:
        notes.append(
            f"With stop_early, all intervals are anytime-valid. The baseline is {arm.name}."
        )
    if rule and stop and not arm.is_baseline:
        within, total = margin_text(rule.margin, arm.is_graded), count(len(rule.order), "task")
        found = (
            f"equal to the baseline within {within}"
            if stop.verdict == "equal"
            else f"{stop.verdict} than the baseline"
        )
        notes.append(f"{arm.name} stopped after {stop.tasks:,} of {total}: it is {found}.")
    return notes + range_notes(arm)


def range_notes(arm: Arm) -> list[str]:
    """On the scores that the anytime-valid method says nothing of."""
    if (rule := arm.stop_rule) is None:
        return []
    return [
        f"{arm.name}: {name or 'the score'} leaves stop_early's score_range, so it has no "
        "interval and is never significant."
        for name in (None, *arm.score_names)
        if not all(rule.allows(score) for scores in arm.values(name).values() for score in scores)
    ]


def mixed_code_note(arm: Arm) -> str:
    return f"The code of {arm.name} changed between its trials, in {', '.join(arm.mixed_code)}."


def stops_text(reasons: Mapping[str, int]) -> str:
    return ", ".join(f"{reason} {times}" for reason, times in reasons.items())


def _summary_tables(
    labels: list[str], rows: Sequence[tuple[list[str], ArmSummary]], is_graded: bool
) -> list[Table]:
    """The figures, less the columns that would say nothing, and then the named scores."""
    is_judged = any(s.scoring_cost is not None or s.scoring_unpriced for _, s in rows)
    is_shared = any(s.calls is not None for _, s in rows)
    has_user = any(s.user_tokens is not None for _, s in rows)
    named = [([*map(Name, names)], summary) for names, summary in rows]
    cells = [
        (names, _figures(summary, is_graded, is_judged, is_shared, has_user))
        for names, summary in named
    ]
    header = [*labels, *(title for title, _ in cells[0][1])]
    tables = [Table(header, [[*names, *(cell for _, cell in row)] for names, row in cells])]
    scores = [
        [*names, Name(name), str(score.tasks), f"{score.mean:.3f}", score_interval(score.ci95)]
        for names, summary in named
        for name, score in summary.scores.items()
    ]
    header = [*labels, "Score", "Tasks", "Mean", "95% interval"]
    return [*tables, Table(header, scores)] if scores else tables


def _figures(
    s: ArmSummary, is_graded: bool, is_judged: bool, is_shared: bool, has_user: bool
) -> list[tuple[str, str]]:
    is_part = is_judged or has_user
    cost_title = "Cost alone" if is_shared else "Agent's cost" if is_part else "Total cost"
    user = [
        ("User's tokens", "n/a" if s.user_tokens is None else f"{s.user_tokens:,.0f}"),
        ("User's cost", _cost(s.user_cost, s.user_unpriced)),
    ]
    score = [
        ("Mean score", "n/a" if s.mean_score is None else f"{s.mean_score:.3f}"),
        ("95% interval", score_interval(s.score_ci95)),
    ]
    return [
        *(("Tasks", str(s.tasks)), ("Trials", str(s.trials)), ("Errors", str(s.errors))),
        *(("Success", percent(s.success_rate)), ("95% interval", percent_interval(s.ci95))),
        *(score if is_graded else ()),
        ("Mean steps", "n/a" if s.mean_steps is None else f"{s.mean_steps:.1f}"),
        ("Mean tokens", "n/a" if s.mean_tokens is None else f"{s.mean_tokens:,.0f}"),
        (cost_title, _cost(s.total_cost, s.unpriced)),
        *(user if has_user else ()),
        *([("Scoring cost", _cost(s.scoring_cost, s.scoring_unpriced))] if is_judged else ()),
        ("Stop reasons", Name(stops_text(s.stop_reasons))),
    ]


def _cost(known: float | None, unpriced: int) -> str:
    return "n/a" if known is None else f"{'at least ' if unpriced else ''}{known:.4f}"


def _sharing_table(arms: Mapping[str, ArmSummary]) -> list[Table]:
    """What each arm would take alone, beside what it did take."""
    if all(s.calls is None for s in arms.values()):
        return []

    def totals(group: Collection[ArmSummary]) -> list[str]:
        def total(name: str) -> float | None:
            known = [value for s in group if (value := getattr(s, name)) is not None]
            return sum(known) if known else None

        counts = map(total, ("calls", "spent_calls", "total_tokens", "spent_tokens"))
        unpriced = sum(s.unpriced for s in group)
        costs = (_cost(total(name), unpriced) for name in ("total_cost", "spent_cost"))
        return [*("n/a" if n is None else f"{n:,.0f}" for n in counts), *costs]

    header = [f"{what} {how}" for what in ("Calls", "Tokens", "Cost") for how in ("alone", "spent")]
    rows = [[Name(name), *totals([s])] for name, s in arms.items()]
    return [Table(["Arm", *header], [*rows, ["All arms", *totals(arms.values())]])]


def _pass_table(arms: Mapping[str, ArmSummary]) -> list[Table]:
    most = max(len(summary.pass_at_k) for summary in arms.values())
    ks = [k for k in range(1, most + 1) if most <= _MAX_KS or k in (1, 2, 5, 10, 100, most)]
    rows = [
        [
            *(Name(name), str(k), str(s.tasks_at_k[k])),
            *(f"{s.pass_at_k[k]:.3f}", f"{s.pass_hat_k[k]:.3f}"),
        ]
        for name, s in arms.items()
        for k in ks
        if k in s.pass_at_k
    ]
    return [Table(["Arm", "k", "Tasks", "pass@k", "pass^k"], rows)] if most > 1 else []
