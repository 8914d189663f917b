"""Reports and comparisons as Markdown and CSV, in which names stay text."""

from __future__ import annotations

import csv
import dataclasses
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from qitos.bench._analysis.comparison import Comparison, count, mixed_code_note
from qitos.bench._analysis.groups import groups_of
from qitos.bench._analysis.statistics import Interval
from qitos.bench._analysis.summary import ArmSummary, summarize
from qitos.bench._analysis.trials import Results
from qitos.sdk import as_text, printable

_MAX_LISTED = 20
_MAX_KS = 8
_FORMULA = re.compile(r"(^|[;\t\n])(?=[\s\"]*[=+\-@＝＋－＠])")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")


def report_data(results: Results, group_by: str | None = None) -> dict[str, Any]:
    arms = {name: dataclasses.asdict(summarize(arm)) for name, arm in results.arms.items()}
    data: dict[str, Any] = {"name": results.name, "benchmark": results.benchmark, "arms": arms}
    if group_by:
        data["group_by"] = group_by
        for name, arm in results.arms.items():
            groups = groups_of(arm, group_by).items()
            arms[name]["groups"] = {label: dataclasses.asdict(summarize(g)) for label, g in groups}
    return data


def report_markdown(results: Results, group_by: str | None = None) -> str:
    arms = {name: summarize(arm) for name, arm in results.arms.items()}
    if not any(arm.trials for arm in results.arms.values()):
        return "There are no trials."
    is_graded = any(arm.is_graded for arm in results.arms.values())
    parts = _summary_tables(["Arm"], [([name], s) for name, s in arms.items()], is_graded)
    parts += _pass_table(arms)
    if group_by:
        groups = [
            ([name, label], summarize(group))
            for name, arm in results.arms.items()
            for label, group in groups_of(arm, group_by).items()
        ]
        parts += _summary_tables(["Arm", _text(group_by)], groups, is_graded)
    for name, arm in results.arms.items():
        errors = Counter(trial.error for trial in arm.trials if trial.error)
        parts += _caveats(_text(name), arms[name], errors)
        parts += [_text(mixed_code_note(arm))] if arm.mixed_code else []
    return "\n\n".join(parts)


def report_csv(results: Results, group_by: str | None = None) -> str:
    rows = [
        {"arm": name, **({"group": label} if group_by else {}), **_csv_figures(summarize(group))}
        for name, arm in results.arms.items()
        for label, group in (groups_of(arm, group_by) if group_by else {"": arm}).items()
    ]
    output = io.StringIO()
    header = list({key: None for row in rows for key in row} or ["arm"])
    writer = csv.DictWriter(output, header)
    writer.writerow({key: _csv_cell(key) for key in header})
    writer.writerows({key: _csv_cell(value) for key, value in row.items()} for row in rows)
    return output.getvalue()


def _csv_figures(summary: ArmSummary) -> dict[str, Any]:
    figures = dataclasses.asdict(summary)
    for name, score in figures.pop("scores").items():
        figures |= {f"scores.{name}.{key}": value for key, value in score.items()}
    row: dict[str, Any] = {}
    for key, value in figures.items():
        if key.endswith("ci95"):
            row[f"{key}_low"], row[f"{key}_high"] = value or (None, None)
        elif key == "stop_reasons":
            row[key] = _stops(value)
        elif isinstance(value, dict):
            row |= {f"{key.removesuffix('k')}{k}": figure for k, figure in value.items()}
        else:
            row[key] = value
    return row


def comparisons_markdown(comparisons: Sequence[Comparison]) -> str:
    header = ["A", "B", "Tasks", "A's rate", "B's rate", "B minus A", "95% interval", "p"]
    is_corrected = comparisons[0].corrected_for > 1
    rows = [
        [
            *(_text(c.a), _text(c.b), str(c.tasks), _percent(c.rate_a), _percent(c.rate_b)),
            f"{100 * c.difference:+.1f}",
            " to ".join(f"{100 * bound:+.1f}" for bound in c.ci95),
            f"{c.p_value:.2g}",
            *([f"{c.p_adjusted:.2g}"] if is_corrected else []),
        ]
        for c in comparisons
    ]
    parts = [_table(header + (["Corrected p"] if is_corrected else []), rows)]
    parts += _score_differences(comparisons)
    for comparison in comparisons:
        parts += _details(comparison)
    return "\n\n".join(parts)


def _score_differences(comparisons: Sequence[Comparison]) -> list[str]:
    header = ["A", "B", "Score", "Tasks", "A's mean", "B's mean", "B minus A", "95% interval"]
    rows = [
        [
            *(_text(c.a), _text(c.b), _text(name), str(s.tasks)),
            *(f"{s.mean_a:.3f}", f"{s.mean_b:.3f}", f"{s.difference:+.3f}"),
            *(_score_interval(s.ci95, "+"), f"{s.p_adjusted:.2g}"),
        ]
        for c in comparisons
        for name, s in [("score", c.score), *c.scores.items()]
        if s and (s is not c.score or (s.mean_a, s.mean_b) != (c.rate_a, c.rate_b))
    ]
    return [_table([*header, "Corrected p"], rows)] if rows else []


def _details(c: Comparison) -> list[str]:
    parts = [_text(sentence) for sentence in (c.verdict, *c.notes)]
    a, b = _text(c.a), _text(c.b)
    if c.config_diff:
        changes = (
            [_text(key), _setting(sides["a"]), _setting(sides["b"])]
            for key, sides in c.config_diff.items()
        )
        parts.append(_table(["Config key", a, b], changes))
    elif c.config_diff is not None and c.code_diff is None:
        parts.append("The two configs have the same text. The code behind them was not recorded.")
    elif c.config_diff is not None and not c.code_diff:
        parts.append("The two configs are the same.")
    if c.flipped:
        gained = sum(flip.rate_b > flip.rate_a for flip in c.flipped)
        flips = c.flipped[:_MAX_LISTED]
        more = f" The first {len(flips)} follow, and --json has all." if flips != c.flipped else ""
        parts.append(
            f"{count(len(c.flipped), 'task')} flipped: {gained} for the better and "
            f"{len(c.flipped) - gained} for the worse.{more}"
        )
        rows = ([_text(f.task_id), _percent(f.rate_a), _percent(f.rate_b)] for f in flips)
        parts.append(_table(["Task", a, b], rows))
    return parts


def _summary_tables(
    labels: list[str], rows: Sequence[tuple[list[str], ArmSummary]], is_graded: bool
) -> list[str]:
    """The figures, less the columns that would say nothing, and then the named scores."""
    is_judged = any(s.scoring_cost is not None or s.scoring_unpriced for _, s in rows)
    named = [([*map(_text, names)], summary) for names, summary in rows]
    cells = [(names, _figures(summary, is_graded, is_judged)) for names, summary in named]
    header = [*labels, *(title for title, _ in cells[0][1])]
    tables = [_table(header, ([*names, *(cell for _, cell in row)] for names, row in cells))]
    scores = [
        [*names, _text(name), str(score.tasks), f"{score.mean:.3f}", _score_interval(score.ci95)]
        for names, summary in named
        for name, score in summary.scores.items()
    ]
    header = [*labels, "Score", "Tasks", "Mean", "95% interval"]
    return [*tables, _table(header, scores)] if scores else tables


def _figures(s: ArmSummary, is_graded: bool, is_judged: bool) -> list[tuple[str, str]]:
    score = [
        ("Mean score", "n/a" if s.mean_score is None else f"{s.mean_score:.3f}"),
        ("95% interval", _score_interval(s.score_ci95)),
    ]
    return [
        *(("Tasks", str(s.tasks)), ("Trials", str(s.trials)), ("Errors", str(s.errors))),
        *(("Success", _percent(s.success_rate)), ("95% interval", _interval(s.ci95))),
        *(score if is_graded else ()),
        ("Mean steps", "n/a" if s.mean_steps is None else f"{s.mean_steps:.1f}"),
        ("Mean tokens", "n/a" if s.mean_tokens is None else f"{s.mean_tokens:,.0f}"),
        ("Agent's cost" if is_judged else "Total cost", _cost(s.total_cost, s.unpriced)),
        *([("Scoring cost", _cost(s.scoring_cost, s.scoring_unpriced))] if is_judged else ()),
        ("Stop reasons", _text(_stops(s.stop_reasons))),
    ]


def _cost(known: float | None, unpriced: int) -> str:
    return "n/a" if known is None else f"{'at least ' if unpriced else ''}{known:.4f}"


def _pass_table(arms: Mapping[str, ArmSummary]) -> list[str]:
    most = max(len(summary.pass_at_k) for summary in arms.values())
    ks = [k for k in range(1, most + 1) if most <= _MAX_KS or k in (1, 2, 5, 10, 100, most)]
    rows = (
        [
            *(_text(name), str(k), str(s.tasks_at_k[k])),
            *(f"{s.pass_at_k[k]:.3f}", f"{s.pass_hat_k[k]:.3f}"),
        ]
        for name, s in arms.items()
        for k in ks
        if k in s.pass_at_k
    )
    return [_table(["Arm", "k", "Tasks", "pass@k", "pass^k"], rows)] if most > 1 else []


def _caveats(name: str, summary: ArmSummary, errors: Counter[str]) -> list[str]:
    caveats = [f"{name}: {count(summary.missing, 'trial')} not run yet."] if summary.missing else []
    if summary.scoring_unpriced:
        unpriced = count(summary.scoring_unpriced, "trial")
        caveats.append(
            f"{name}: the scorer's model has no price, so {unpriced} cost more than shown."
        )
    if errors:
        causes = (f"- {times} × {_text(_brief(e, 300))}" for e, times in errors.most_common(5))
        caveats.append(
            f"{name}: the rate leaves out {count(summary.errors, 'trial')} that ended in error. "
            f"With those as wrong answers, it is {_percent(summary.success_rate_worst_case)}.\n"
            + "\n".join(causes)
        )
    return caveats


def _table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    cells = [header, *rows]
    widths = [min(max(len(row[i]) for row in cells), 60) for i in range(len(header))]
    cells.insert(1, ["-" * width for width in widths])
    lines = (" | ".join(map(str.ljust, row, widths)) for row in cells)
    return "\n".join(f"| {line} |" for line in lines)


def _text(text: str) -> str:
    """Somebody's own words as a Markdown cell, which may be pasted into a spreadsheet."""
    escaped = _MARKUP.sub(r"\\\g<0>", " ".join(printable(text).split()))
    return _FORMULA.sub(r"\1'", escaped)


def _csv_cell(value: Any) -> Any:
    """A spreadsheet may also split a cell at a semicolon, a tab or a line break."""
    return _FORMULA.sub(r"\1'", printable(value)) if isinstance(value, str) else value


def _setting(value: Any) -> str:
    if value is None or isinstance(value, int | float):
        return "unset" if value is None else as_text(value)
    return _text(_brief(as_text(value), 60))


def _brief(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"{text[: limit - 3]}..."


def _stops(reasons: Mapping[str, int]) -> str:
    return ", ".join(f"{reason} {times}" for reason, times in reasons.items())


def _percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"


def _interval(bounds: Interval | None) -> str:
    return "n/a" if bounds is None else " to ".join(map(_percent, bounds))


def _score_interval(bounds: Interval | None, sign: str = "") -> str:
    return "n/a" if bounds is None else " to ".join(f"{bound:{sign}.3f}" for bound in bounds)
