"""Draws an experiment for a paper: each arm's interval, paired differences, and score by cost."""

from __future__ import annotations

import io
import re
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from qitos.bench._analysis.differences import Comparison
from qitos.bench._analysis.results import Results
from qitos.bench._analysis.statistics import Interval
from qitos.bench._analysis.summary import summarize
from qitos.bench._analysis.trials import Arm
from qitos.sdk import ConfigError, did_you_mean, install_command, printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

KINDS = ("intervals", "differences", "cost")

# Without a date, the same results give the same bytes.
_METADATA: dict[str, dict[str, None]] = {
    "pdf": {"CreationDate": None},
    "svg": {"Date": None},
    "png": {},
}
_INK, _MARKERS = "#1f5fa8", "osD^vPX"
_ROW_INCHES, _WIDTH_INCHES, _LABEL_WIDTH = 0.17, 6.0, 30


@dataclass
class _Estimate:
    label: str
    value: float
    ci95: Interval | None
    is_filled: bool = True


@dataclass
class _Measure:
    """Success, the main score if it says more than that, or the score of a ``name``."""

    name: str | None
    is_rate: bool

    @property
    def title(self) -> str:
        return "Success (%)" if self.is_rate else f"Mean {_label(self.name or 'score')}"

    def of_arm(self, arm: Arm) -> _Estimate | None:
        s = summarize(arm)
        if self.name is None:
            return (
                None if s.mean_score is None else self._scaled(arm.name, s.mean_score, s.score_ci95)
            )
        named = s.scores.get(self.name)
        return self._scaled(arm.name, named.mean, named.ci95) if named else None

    def of_comparison(self, c: Comparison, label: str) -> _Estimate | None:
        s = c.score if self.name is None else c.scores.get(self.name)
        return self._scaled(label, s.difference, s.ci95, s.significant) if s else None

    def _scaled(
        self, label: str, value: float, ci95: Interval | None, is_filled: bool = True
    ) -> _Estimate:
        scale = 100 if self.is_rate else 1
        bounds = ci95 and (scale * ci95[0], scale * ci95[1])
        return _Estimate(_label(label), scale * value, bounds, is_filled)


def plot(
    results: Results,
    comparisons: Sequence[Comparison],
    output: Path,
    kinds: Sequence[str] = (),
    score: str | None = None,
) -> None:
    """One panel for each of ``kinds``, or else for each kind that the results have data for."""
    form = output.suffix.lower().removeprefix(".")
    if form not in _METADATA:
        raise ConfigError(f"{output}: the name must end in .pdf, .svg or .png.")
    try:
        from matplotlib import rc_context
        from matplotlib.figure import Figure
    except ImportError:
        install = install_command("qitos-qita", "plot")
        raise ConfigError(f"Plots need matplotlib. Install it with: {install}") from None
    panels = _Panels(results, comparisons, _measure(results, score))
    kinds = panels.chosen(kinds)
    heights = [panels.inches(kind) for kind in kinds]
    picture = io.BytesIO()
    with rc_context(
        {
            "text.parse_math": False,  # a name with two dollar signs stays text
            "text.usetex": False,
            "font.size": 9,
            "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
            "svg.fonttype": "none",
            "svg.hashsalt": "qitos",
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    ):
        figure = Figure((_WIDTH_INCHES, sum(heights)), layout="constrained")
        parts = figure.subfigures(len(kinds), squeeze=False, height_ratios=heights)
        draw = {
            "intervals": panels.intervals,
            "differences": panels.differences,
            "cost": panels.cost,
        }
        for kind, (part,) in zip(kinds, parts, strict=True):
            draw[kind](part.subplots())
        figure.savefig(picture, format=form, dpi=200, metadata=_METADATA[form])
    try:
        output.parent.mkdir(parents=True, exist_ok=True)
        output.write_bytes(picture.getvalue())
    except OSError as error:
        raise ConfigError(f"{output} cannot be written: {error.strerror}.") from error


def _measure(results: Results, name: str | None) -> _Measure:
    names = [*dict.fromkeys(n for arm in results.arms.values() for n in arm.score_names)]
    if name is not None and name not in names:
        hint = did_you_mean(name, names) or f" It has: {', '.join(names) or 'only the main one'}."
        raise ConfigError(f'{results.path} has no score named "{name}".{hint}')
    return _Measure(name, name is None and not any(a.is_graded for a in results.arms.values()))


class _Panels:
    def __init__(
        self, results: Results, comparisons: Sequence[Comparison], measure: _Measure
    ) -> None:
        self._path, self._measure = results.path, measure
        scored = [(a, found) for a in results.arms.values() if (found := measure.of_arm(a))]
        self._arms = [estimate for _, estimate in scored]
        self._baseline = _label(comparisons[0].a) if comparisons else ""
        self._differences = [d for c in comparisons if (d := measure.of_comparison(c, c.b))]
        self._costs = _costs([arm for arm, _ in scored])
        is_sequential = any(arm.stop_rule for arm in results.arms.values())
        self._interval = "anytime-valid 95% interval" if is_sequential else "95% interval"

    def chosen(self, kinds: Sequence[str]) -> list[str]:
        if not self._arms:
            raise ConfigError(f"{self._path} has no scored trials.")
        lacking = {
            "differences": None if self._differences else "two arms with a scored task in common",
            "cost": None if self._costs else "the cost or the tokens of every scored trial",
        }
        for kind in filter(lacking.get, kinds):
            raise ConfigError(f'{self._path}: the plot "{kind}" needs {lacking[kind]}.')
        return [*dict.fromkeys(kinds)] or [kind for kind in KINDS if not lacking.get(kind)]

    def inches(self, kind: str) -> float:
        rows = self._differences if kind == "differences" else self._arms
        lines = max(row.label.count("\n") for row in rows) + 1
        if kind == "cost":
            return max(2.8, 0.8 + _ROW_INCHES * lines * len(rows))
        return 0.9 + _ROW_INCHES * (lines + 0.4) * len(rows)

    def intervals(self, axes: Axes) -> None:
        _forest(axes, self._arms)
        axes.set_xlabel(f"{self._measure.title}, with {self._interval}")
        if self._measure.is_rate:
            axes.set_xlim(0, 100)

    def differences(self, axes: Axes) -> None:
        axes.axvline(0, color="0.35", linewidth=0.8)
        _forest(axes, self._differences)
        unit = (
            "points" if self._measure.is_rate else f"mean {_label(self._measure.name or 'score')}"
        )
        axes.set_xlabel(
            f"Paired difference from {self._baseline}, in {unit}\n"
            f"with {self._interval}; a filled mark is significant"
        )

    def cost(self, axes: Axes) -> None:
        assert self._costs
        title, costs = self._costs
        marks = []
        for n, (arm, cost) in enumerate(zip(self._arms, costs, strict=True)):
            color, marker = f"C{n}", _MARKERS[n % len(_MARKERS)]
            if arm.ci95:
                axes.plot([cost, cost], arm.ci95, color=color, linewidth=1.2)
            marks += axes.plot(cost, arm.value, marker, color=color)
        labels = [arm.label for arm in self._arms]
        axes.legend(marks, labels, loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        axes.set(xlabel=title, ylabel=self._measure.title, xlim=(0, 1.1 * max(costs)))
        axes.locator_params("x", nbins=5)
        axes.grid(color="0.92")


def _costs(arms: Sequence[Arm]) -> tuple[str, list[float]] | None:
    """What a trial of each arm costs alone: in money if all have a price, or else in tokens."""
    for unit in ("cost", "tokens"):
        known = [[getattr(t, unit) for t in a.trials if t.success is not None] for a in arms]
        if all(None not in values for values in known) and any(map(any, known)):
            return f"Mean {unit} of a trial", [sum(values) / len(values) for values in known]
    return None


def _forest(axes: Axes, rows: Sequence[_Estimate]) -> None:
    for place, row in enumerate(rows):
        if row.ci95:
            axes.plot(row.ci95, [place, place], "|-", color=_INK, clip_on=False)
        fill = _INK if row.is_filled else "white"
        axes.plot(row.value, place, "o", color=_INK, markerfacecolor=fill, clip_on=False)
    axes.set_yticks(range(len(rows)), [row.label for row in rows])
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.grid(axis="x", color="0.92")


def _label(name: str) -> str:
    """On several lines if it is long. The names that a grid makes break after their commas."""
    text = printable(name)
    parts = re.split("(?<=,)", text) if len(text) > _LABEL_WIDTH else [text]
    return "\n".join(line for part in parts for line in textwrap.wrap(part.strip(), _LABEL_WIDTH))
