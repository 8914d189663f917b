"""``qitos bench plan``'s forecast, in words."""

from __future__ import annotations

from datetime import timedelta

from qitos.bench._analysis.tables import count
from qitos.bench._execution.forecast import ArmForecast, Forecast


def forecast_text(f: Forecast) -> str:
    sizes = count(len(f.arms), "arm"), count(f.tasks, "task"), count(f.epochs, "epoch")
    lines = [f"{count(f.trials, 'trial')}: {' x '.join(sizes)}."]
    if expenses := _expenses(f.cost, f.seconds, f.tokens):
        lines.append(f"Running them all takes {expenses}.")
    for comparison in f.comparisons:
        lines += ["", f"{comparison.arm} against {f.arms[0]}:"]
        lines += [f"  {line}" for line in _findings(f, comparison)]
    if f.tasks_needed and (expenses := _expenses(f.needed_cost, f.needed_seconds)):
        lines += ["", f"Running {count(f.tasks_needed, 'task')} takes {expenses}."]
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
            f"With it, stop_early runs about {count(round(c.expected_tasks), 'task')} on average."
        )
    return lines


def _expenses(cost: float | None, seconds: float | None, tokens: float | None = None) -> str:
    parts = [] if cost is None else [f"a cost of {cost:.4f}"]
    parts += [] if tokens is None else [count(round(tokens), "token")]
    parts += [] if seconds is None else [f"a time of {timedelta(seconds=round(seconds))}"]
    return ", ".join(parts)
