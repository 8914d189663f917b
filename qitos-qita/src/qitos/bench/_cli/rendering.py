"""Reports and comparisons as Markdown and CSV, in which names stay text."""

from __future__ import annotations

import csv
import dataclasses
import io
import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from qitos.bench._analysis.comparison import Comparison, count
from qitos.bench._analysis.results import Results
from qitos.bench._analysis.statistics import Interval
from qitos.bench._analysis.summary import ArmSummary, summarize
from qitos.core.data import as_text, printable

_MAX_LISTED = 20
_MAX_KS = 8
_FORMULA = re.compile(r"(^|[;\t\n])(?=[\s\"]*[=+\-@＝＋－＠])")
_MARKUP = re.compile(r"[\\`*\[\]<>|~&$]|(?<![^\W_])_|_(?![^\W_])")


def report_data(results: Results) -> dict[str, Any]:
    arms = {name: dataclasses.asdict(summarize(arm)) for name, arm in results.arms.items()}
    return {"name": results.name, "benchmark": results.benchmark, "arms": arms}


def report_markdown(results: Results) -> str:
    arms = {name: summarize(arm) for name, arm in results.arms.items()}
    if not any(arm.trials for arm in results.arms.values()):
        return "There are no trials."
    header = ["Arm", "Tasks", "Trials", "Errors", "Success", "95% interval"]
    header += ["Mean steps", "Mean tokens", "Total cost", "Stop reasons"]
    parts = [_table(header, ([_text(name), *_figures(s)] for name, s in arms.items()))]
    parts += _pass_table(arms)
    for name, summary in arms.items():
        errors = Counter(trial.error for trial in results.arms[name].trials if trial.error)
        parts += _caveats(_text(name), summary, errors)
    return "\n\n".join(parts)


def report_csv(results: Results) -> str:
    rows = []
    for name, arm in results.arms.items():
        row: dict[str, Any] = {"arm": name}
        for key, value in dataclasses.asdict(summarize(arm)).items():
            if key == "ci95":
                row["ci95_low"], row["ci95_high"] = value or (None, None)
            elif key == "stop_reasons":
                row[key] = _stops(value)
            elif isinstance(value, dict):
                row |= {f"{key.removesuffix('k')}{k}": figure for k, figure in value.items()}
            else:
                row[key] = value
        rows.append(row)
    output = io.StringIO()
    writer = csv.DictWriter(output, list({key: None for row in rows for key in row} or ["arm"]))
    writer.writeheader()
    writer.writerows({key: _csv_cell(value) for key, value in row.items()} for row in rows)
    return output.getvalue()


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
    for comparison in comparisons:
        parts += _details(comparison)
    return "\n\n".join(parts)


def _details(c: Comparison) -> list[str]:
    parts = [_text(sentence) for sentence in (c.verdict, *c.notes)]
    a, b = _text(c.a), _text(c.b)
    if c.config_diff:
        changes = (
            [_text(key), _setting(sides["a"]), _setting(sides["b"])]
            for key, sides in c.config_diff.items()
        )
        parts.append(_table(["Config key", a, b], changes))
    elif c.config_diff is not None:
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


def _figures(s: ArmSummary) -> list[str]:
    cost = (
        "n/a" if s.total_cost is None else f"{'at least ' if s.unpriced else ''}{s.total_cost:.4f}"
    )
    return [
        *map(str, (s.tasks, s.trials, s.errors)),
        _percent(s.success_rate),
        _interval(s.ci95),
        "n/a" if s.mean_steps is None else f"{s.mean_steps:.1f}",
        "n/a" if s.mean_tokens is None else f"{s.mean_tokens:,.0f}",
        cost,
        _text(_stops(s.stop_reasons)),
    ]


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
