"""Tables of plain text, which become Markdown, LaTeX or HTML, and how figures are written there."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from qitos.bench._analysis.statistics import Interval
from qitos.sdk import html_table


class Name(str):
    """A cell with somebody's own words, and not a figure."""


class Table(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Sequence[str]]


def as_html(tables: Sequence[Table], notes: Sequence[str]) -> str:
    return "".join(html_table(*table, notes if table is tables[-1] else ()) for table in tables)


def percent(rate: float | None) -> str:
    return "n/a" if rate is None else f"{rate:.1%}"


def percent_interval(bounds: Interval | None) -> str:
    return "n/a" if bounds is None else " to ".join(map(percent, bounds))


def score_interval(bounds: Interval | None, sign: str = "") -> str:
    return "n/a" if bounds is None else " to ".join(f"{bound:{sign}.3f}" for bound in bounds)


def margin_text(margin: float, is_graded: bool) -> str:
    return f"{margin:g}" if is_graded else f"{100 * margin:g} points"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
