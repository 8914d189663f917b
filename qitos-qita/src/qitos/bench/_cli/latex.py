"""Reports and comparisons as LaTeX tables, in which names stay text."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from qitos.bench._analysis.differences import Comparison, comparison_tables
from qitos.bench._analysis.report import caveats, report_tables
from qitos.bench._analysis.results import Results
from qitos.bench._analysis.tables import Name, Table
from qitos.sdk import printable

_NOT_FOR_A_PAPER = ("Stop reasons",)
_ESCAPES = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "&%$#_{}"},
        **{mark: f"{{{mark}}}" for mark in "[]*"},  # at a row's start, options of the \\ before
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "`": r"\textasciigrave{}",
        '"': r"\texttt{\char34}",
    }
)
_LIGATURE = re.compile(r"([-',])(?=\1)")


def report_latex(results: Results, group_by: str | None = None) -> str:
    if not results.task_ids:
        return "% There are no trials."
    notes = [note for arm in results.arms.values() for note in caveats(arm)]
    return _document(report_tables(results.arms, group_by), notes)


def comparisons_latex(comparisons: Sequence[Comparison]) -> str:
    notes = [note for c in comparisons for note in (c.verdict, *c.notes)]
    return _document(comparison_tables(comparisons), notes)


def _document(tables: Iterable[Table], notes: Iterable[str]) -> str:
    comments = [f"% {_one_line(note)}" for note in (r"Needs \usepackage{booktabs}.", *notes)]
    return "\n".join(comments) + "\n" + "\n\n".join(map(_tabular, tables))


def _tabular(table: Table) -> str:
    shown = [i for i, title in enumerate(table.header) if title not in _NOT_FOR_A_PAPER]
    columns = "".join("l" if isinstance(table.rows[0][i], Name) else "r" for i in shown)
    header, *rows = (
        " & ".join(_cell(row[i]) for i in shown) + r" \\" for row in (table.header, *table.rows)
    )
    body = [r"\toprule", header, r"\midrule", *rows, r"\bottomrule"]
    return "\n".join([rf"\begin{{tabular}}{{{columns}}}", *body, r"\end{tabular}"])


def _cell(text: str) -> str:
    escaped = _LIGATURE.sub(r"\1{}", _one_line(text).translate(_ESCAPES))
    return escaped if isinstance(text, Name) else re.sub(r"(?<!\w)-(?=\d)", "$-$", escaped)


def _one_line(text: str) -> str:
    return " ".join(printable(text).split())
