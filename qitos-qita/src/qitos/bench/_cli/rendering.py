"""Reports and comparisons as Markdown and CSV, in which names stay text."""

from __future__ import annotations

import csv
import dataclasses
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

from qitos.bench._analysis.differences import Comparison, comparison_tables
from qitos.bench._analysis.groups import groups_of
from qitos.bench._analysis.messages import by_wording
from qitos.bench._analysis.report import caveats, report_tables, stops_text
from qitos.bench._analysis.results import Results
from qitos.bench._analysis.summary import ArmSummary, summarize
from qitos.bench._analysis.tables import Name, Table, count, percent
from qitos.sdk import as_text, one_line, printable

_MAX_LISTED = 20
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
    if not any(arm.trials for arm in results.arms.values()):
        return "There are no trials."
    parts = [_markdown(table) for table in report_tables(results.arms, group_by)]
    for arm in results.arms.values():
        parts += map(_text, caveats(arm))
        kinds = by_wording(trial.error for trial in arm.trials if trial.error).values()
        for errors in sorted(kinds, key=len, reverse=True)[:5]:
            like = "errors like this: " if len(set(errors)) > 1 else ""
            parts[-1] += f"\n- {len(errors)} × {like}{_text(one_line(errors[0], 300))}"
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
            row[key] = stops_text(value)
        elif isinstance(value, dict):
            row |= {f"{key.removesuffix('k')}{k}": figure for k, figure in value.items()}
        else:
            row[key] = value
    return row


def comparisons_markdown(comparisons: Sequence[Comparison]) -> str:
    parts = [_markdown(table) for table in comparison_tables(comparisons)]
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
        rows = ([_text(f.task_id), percent(f.rate_a), percent(f.rate_b)] for f in flips)
        parts.append(_table(["Task", a, b], rows))
    return parts


def _markdown(table: Table) -> str:
    header, *rows = (
        [_text(cell) if isinstance(cell, Name) else cell for cell in row]
        for row in (table.header, *table.rows)
    )
    return _table(header, rows)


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
    return _text(one_line(as_text(value), 60))
