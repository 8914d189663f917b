"""``qitos bench plan``, and its forecast in words."""

from __future__ import annotations

from datetime import timedelta
from typing import TYPE_CHECKING, Any

import click

from qitos.bench._analysis.tables import count
from qitos.bench._cli import options
from qitos.sdk import printable

if TYPE_CHECKING:
    from qitos.bench._execution.forecast import ArmForecast, Forecast


@click.command()
@click.argument("experiment")
@click.option("--pilot", "--from", metavar="DIR", help="Results of a pilot, or of an earlier run.")
@click.option("--difference", type=float, help="The difference to look for: 0.05 is 5 points.")
@click.option("--power", type=float, default=0.8, help="The chance of seeing it. Default: 0.8.")
@options.task_options
@options.epochs_option
@options.concurrency_option
@options.share_option
@options.stop_option
@options.json_option
def plan(experiment: str, as_json: bool, **settings: Any) -> None:
    """Say what EXPERIMENT would take and could show, without calling a model."""
    from qitos.bench._execution.forecast import forecast_experiment

    forecast = forecast_experiment(experiment, **settings)
    if as_json:
        options.print_json(forecast)
    else:
        click.echo(printable(_text(forecast)))


def _text(f: Forecast) -> str:
    sizes = count(len(f.arms), "arm"), count(f.tasks, "task"), count(f.epochs, "epoch")
    lines = [f"{count(f.trials, 'trial')}: {' x '.join(sizes)}."]
    if expenses := _expenses(f.cost, f.seconds, f.tokens):
        lines.append(f"To run them all: {expenses}.")
    for comparison in f.comparisons:
        lines += ["", f"{comparison.arm} against {f.arms[0]}:"]
        lines += [f"  {line}" for line in _findings(f, comparison)]
    if f.tasks_needed and (expenses := _expenses(f.needed_cost, f.needed_seconds)):
        lines += ["", f"To run {count(f.tasks_needed, 'task')}: {expenses}."]
    return "\n".join([*lines, *([""] if f.notes else []), *f.notes])


def _findings(f: Forecast, c: ArmForecast) -> list[str]:
    def size(difference: float) -> str:
        return f"{100 * difference:.1f} points" if f.is_rate else f"{difference:.3g}"

    target = f"{f.target_power:.0%} power"
    lines = [f"With so few tasks, no difference could be seen with {target}."]
    if c.detectable_difference:
        smallest = size(c.detectable_difference)
        lines = [f"The smallest difference that could be seen with {target} is {smallest}."]
    if f.difference:
        needed = count(c.tasks_needed, "task") if c.tasks_needed else "more tasks than can be run"
        lines.append(
            f"A difference of {size(f.difference)} has {c.power:.0%} power, "
            f"and needs {needed} for {target}."
        )
    if c.expected_tasks and c.expected_tasks < f.tasks - 0.5:
        lines.append(
            f"stop_early would then end after {count(round(c.expected_tasks), 'task')} on average."
        )
    return lines


def _expenses(cost: float | None, seconds: float | None, tokens: float | None = None) -> str:
    parts = [] if cost is None else [f"cost {cost:.4f}"]
    parts += [] if tokens is None else [count(round(tokens), "token")]
    parts += [] if seconds is None else [f"time {timedelta(seconds=round(seconds))}"]
    return ", ".join(parts)
