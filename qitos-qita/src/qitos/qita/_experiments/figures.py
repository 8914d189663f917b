"""An experiment's figures. Their text is that of the command line's tables, so the two agree."""

from __future__ import annotations

from qitos import bench
from qitos.bench._analysis.differences import comparison_tables
from qitos.bench._analysis.report import caveats, report_tables
from qitos.bench._analysis.tables import Table, percent
from qitos.qita.reading import Json
from qitos.sdk import as_text, shorten

_FIRST_OF_EFFORT = "Mean steps"
_SETTING_CHARS = 80
_STOPS = {
    "better": "Stopped early, as better than the first arm",
    "worse": "Stopped early, as worse than the first arm",
    "equal": "Stopped early, as equal to the first arm",
    "baseline": "Stopped early, as no other arm needs it any more",
}


def arm_figures(results: bench.Results, summaries: dict[str, bench.ArmSummary]) -> Json:
    """The report's first table is cut in two: how well each arm did, and what that took."""
    if not results.arms:
        return {"arms": [], "success": None, "tables": [], "caveats": []}
    first, *others = report_tables(results.arms)
    cut = list(first.header).index(_FIRST_OF_EFFORT)
    shares = [_cost_shares(summary) for summary in summaries.values()]
    effort = Table(
        [first.header[0], *first.header[cut:-1], *shares[0], first.header[-1]],
        [
            [row[0], *row[cut:-1], *own.values(), row[-1]]
            for row, own in zip(first.rows, shares, strict=True)
        ],
    )
    return {
        "arms": [
            {"name": name, "success_rate": s.success_rate, "ci95": s.ci95}
            | {"stopped_early": s.stopped_early and _STOPS[s.stopped_early]}
            for name, s in summaries.items()
        ],
        "success": _shown(Table(first.header[:cut], [row[:cut] for row in first.rows])),
        "tables": [_shown(table) for table in (effort, *others)],
        "caveats": [note for arm in results.arms.values() if arm.trials for note in caveats(arm)],
    }


def _cost_shares(summary: bench.ArmSummary) -> dict[str, str]:
    """A share is known only if every call had a price."""
    parts = {"Judge's share": summary.scoring_cost, "User's share": summary.user_cost}
    total = sum(filter(None, [summary.total_cost, *parts.values()]))
    is_known = total and not (summary.unpriced or summary.scoring_unpriced or summary.user_unpriced)
    return {
        title: percent(cost / total if is_known and cost is not None else None)
        for title, cost in parts.items()
    }


def _shown(table: Table) -> Json:
    """Without the columns that have no figure."""
    columns = zip(table.header, *table.rows, strict=True)
    kept = [c for n, c in enumerate(columns) if n == 0 or set(c[1:]) != {"n/a"}]
    header, *rows = zip(*kept, strict=True)
    return {"header": header, "rows": rows}


def comparison_figures(comparisons: list[bench.Comparison]) -> Json:
    if not comparisons:
        return {"comparisons": [], "comparison_tables": []}
    first, *others = comparison_tables(comparisons)
    texts = (dict(zip(first.header, row, strict=True)) for row in first.rows)
    return {
        "comparisons": [_comparison(c, text) for c, text in zip(comparisons, texts, strict=True)],
        "comparison_tables": [_shown(table) for table in others],
    }


def _comparison(c: bench.Comparison, text: dict[str, str]) -> Json:
    gained = sum(flip.rate_b > flip.rate_a for flip in c.flipped)
    return {
        **{key: getattr(c, key) for key in ("b", "difference", "ci95", "significant", "notes")},
        "verdict": c.verdict,
        "points": text["B minus A"],
        "interval": text["95% interval"],
        "p": text.get("Corrected p") or text["p"],
        "gained": gained,
        "lost": len(c.flipped) - gained,
        "settings": [
            [key, *(_setting(sides[side]) for side in "ab")]
            for key, sides in (c.config_diff or {}).items()
        ],
    }


def _setting(value: object) -> str:
    return "unset" if value is None else shorten(as_text(value), _SETTING_CHARS)


def trial_figures(trial: bench.Trial) -> Json:
    costs = {
        "agent": _cost(trial.known_cost, True) if trial.cost is None else _cost(trial.cost),
        "judge": _cost(trial.scoring_cost, trial.is_scoring_unpriced),
        "user": _cost(trial.user_cost, trial.is_user_unpriced),
    }
    return {
        "score": score_text(trial.value()),
        "scores": {name: score_text(score) for name, score in (trial.scores or {}).items()},
        "steps": trial.steps,
        "tokens": trial.tokens,
        "seconds": trial.seconds,
        "costs": {payer: cost for payer, cost in costs.items() if cost},
        "shared": shared_text(trial),
    }


def _cost(known: float | None, is_partial: bool = False) -> str | None:
    return None if known is None else f"{'at least ' if is_partial else ''}{known:.4f}"


def score_text(score: float | None) -> str | None:
    return None if score is None else f"{score:.0f}" if score in (0, 1) else f"{score:.3f}"


def shared_text(trial: bench.Trial) -> str | None:
    if not (trial.sharing and trial.sharing.shared_calls):
        return None
    return f"{trial.sharing.shared_calls:,.0f} of {trial.sharing.calls:,.0f} replies shared"
