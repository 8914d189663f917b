"""What an experiment would take and could show, worked out before any of it runs."""

from __future__ import annotations

import dataclasses
import itertools
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import Any

from qitos.bench._analysis.power import Design, Noise, Pair
from qitos.bench._analysis.results import read_results
from qitos.bench._analysis.tables import count
from qitos.bench._analysis.trials import Arm, Sharing, Trial
from qitos.bench._execution.plan import Plan
from qitos.bench._experiment.file import Experiment, load_experiment
from qitos.sdk import ConfigError, PathLike, to_data

_FEW_FLIPS = 20
_QUANTILES = 50
_NOTHING_SHARED = Sharing(0, 0, 0, 0)


@dataclass
class ArmForecast:
    """Of one arm against the baseline. All after ``detectable_difference`` is for a given one."""

    arm: str
    detectable_difference: float | None
    power: float | None = None
    expected_tasks: float | None = None
    tasks_needed: int | None = None


@dataclass
class Forecast:
    """Figures are for running every trial, and for the hardest of the ``comparisons``.

    ``power`` is the chance of showing ``difference``, and ``tasks_needed`` raises it to
    ``target_power``. ``needed_cost`` and ``needed_seconds`` are for that many tasks.
    """

    arms: list[str]
    tasks: int
    epochs: int
    trials: int
    target_power: float
    difference: float | None
    is_rate: bool = True
    detectable_difference: float | None = None
    power: float | None = None
    tasks_needed: int | None = None
    cost: float | None = None
    tokens: float | None = None
    seconds: float | None = None
    needed_cost: float | None = None
    needed_seconds: float | None = None
    comparisons: list[ArmForecast] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def forecast_experiment(
    path: PathLike, pilot: PathLike | None, difference: float | None, power: float, **settings: Any
) -> Forecast:
    """It builds no model, so it needs no key and no server."""
    if not 0 < power < 1:
        raise ConfigError(f"The power is a chance between 0 and 1, such as 0.8, not {power:g}.")
    if difference is not None and not 1e-9 < (difference := abs(difference)) < math.inf:
        raise ConfigError(f"The difference must be a number such as 0.05, not {difference:g}.")
    experiment = load_experiment(path, **settings)
    plan = Plan(experiment, Path())
    sizes = len(plan.samples), experiment.settings.epochs, len(plan)
    forecast = Forecast(list(experiment.arms), *sizes, power, difference)
    known = _pilot_arms(pilot) if pilot else {}
    forecast.is_rate = not any(arm.is_graded for arm in known.values())
    if difference and forecast.is_rate and difference > 1:
        raise ConfigError(
            f"Success rates cannot differ by {difference:g}. For 5 points, write 0.05. "
            "For other scores, give a --pilot."
        )
    for name in forecast.arms[1:] or ["another arm"]:
        forecast.comparisons.append(_compared(experiment, name, known, forecast))
    forecast.detectable_difference = _worst(
        max, (c.detectable_difference for c in forecast.comparisons)
    )
    forecast.power = _worst(min, (c.power for c in forecast.comparisons))
    forecast.tasks_needed = _worst(max, (c.tasks_needed for c in forecast.comparisons))
    if known:
        _add_expenses(experiment, known, forecast)
    forecast.notes = list(dict.fromkeys(forecast.notes))
    return forecast


def _pilot_arms(path: PathLike) -> dict[str, Arm]:
    arms = {name: arm for name, arm in read_results(path).arms.items() if arm.outcomes()}
    if not arms:
        raise ConfigError(f"{path} has no scored trials, so it cannot be a pilot.")
    return arms


def _worst(pick: Callable[[list[Any]], Any], figures: Iterable[float | None]) -> Any:
    listed = list(figures)
    return None if None in listed else pick(listed)


def _compared(experiment: Experiment, name: str, known: dict[str, Arm], f: Forecast) -> ArmForecast:
    pairs, rule = _pairs(experiment, name, known, f), experiment.settings.stop_early
    width = rule.score_range[1] - rule.score_range[0] if rule else None
    design = Design(Noise(pairs, f.epochs), max(len(f.arms) - 1, 1), width)
    if design.noise.epochs < f.epochs:
        f.notes.append("Further epochs are counted as no gain. A pilot with two would measure it.")
    scores = [score for pair in pairs for side in pair for score in side]
    if rule and not all(rule.score_range[0] <= score <= rule.score_range[1] for score in scores):
        raise ConfigError("The pilot's scores leave stop_early's score_range. Widen that.")
    largest = width or (1 if f.is_rate else 10 * (max(scores) - min(scores)) or 1)
    found = ArmForecast(name, design.detectable(f.tasks, f.target_power, largest))
    if f.difference:
        found.power = design.power(f.tasks, f.difference)
        found.expected_tasks = design.tasks_used(f.tasks, f.difference)
        found.tasks_needed = design.tasks_needed(f.difference, f.target_power)
    if (
        rule
        and rule.margin
        and (f.difference or found.detectable_difference or largest) < rule.margin
    ):
        f.notes.append(
            f"An arm within the margin of {rule.margin:g} may stop as equal before it is shown to "
            "differ. These figures leave that out."
        )
    return found


def _pairs(experiment: Experiment, name: str, known: dict[str, Arm], f: Forecast) -> list[Pair]:
    """The two arms' scores in the pilot, or else those of two unrelated arms."""
    if not known:
        f.notes.append(
            "With no --pilot, this is the hardest case: unrelated arms that succeed half of "
            "the time. A pilot also gives the cost and the time."
        )
        return _unrelated([[0.0], [1.0]])
    base, arm = known.get(f.arms[0]), known.get(name)
    a, b = (_by_epoch(side) if side else {} for side in (base, arm))
    pairs: list[Pair] = [(a[task], b[task]) for task in a if task in b]
    has_shared = any(trial.sharing for side in (base, arm) if side for trial in side.trials)
    if len(pairs) < 2 or has_shared > experiment.settings.share_replies:
        like = base or next(iter(known.values()))
        lack = "has not compared them" if len(pairs) < 2 else "shared replies, and this would not"
        f.notes.append(
            f"{name} and {f.arms[0]} are taken as unrelated arms like {like.name}: "
            f"the pilot {lack}."
        )
        return _unrelated([scores[:1] for scores in like.values().values()])
    if has_shared < experiment.settings.share_replies:
        f.notes.append("The pilot shared no replies, so what sharing gains is not counted.")
    if (flipped := sum(fmean(x) != fmean(y) for x, y in pairs)) < _FEW_FLIPS:
        f.notes.append(
            f"The figures for {name} are rough: "
            f"it differed on only {count(flipped, 'task')} of the pilot."
        )
    return pairs


def _by_epoch(arm: Arm) -> dict[str, list[float]]:
    """Rows come in any order, and shared replies tie together the trials of one epoch."""
    return dataclasses.replace(arm, trials=sorted(arm.trials, key=lambda t: t.epoch)).values()


def _unrelated(tasks: Sequence[Sequence[float]]) -> list[Pair]:
    ranked, size = sorted(tasks, key=fmean), min(len(tasks), _QUANTILES)
    typical = [ranked[int((n + 0.5) * len(ranked) / size)] for n in range(size)]
    return [(a, b) for a, b in itertools.product(typical, repeat=2)]


def _add_expenses(experiment: Experiment, known: dict[str, Arm], f: Forecast) -> None:
    settings = experiment.settings
    for name in f.arms:
        if name not in known:
            f.notes.append(f"The pilot has no {name}, which is costed as its average arm.")
        elif known[name].config not in (None, to_data(experiment.arms[name].data)):
            f.notes.append(f"The config of {name} was different in the pilot.")

    def total(figure: Callable[[Trial, Sharing], float | None]) -> float | None:
        """Replies count as shared only if all the arms that may have paid for them run again."""
        shares = settings.share_replies and known.keys() <= {*f.arms}
        means = []
        for name in f.arms:
            arms = [known[name]] if name in known else known.values()
            trials = [t for arm in arms for t in arm.trials if t.success is not None]
            figures = (
                figure(t, (shares and name in known and t.sharing) or _NOTHING_SHARED)
                for t in trials
            )
            means.append(_worst(fmean, figures))
        return None if None in means else sum(means) * f.tasks * f.epochs

    f.cost = total(_cost)
    f.tokens = total(lambda t, shared: t.tokens and t.tokens - shared.shared_tokens)
    if (seconds := total(lambda t, shared: t.seconds)) is not None:
        f.seconds = seconds / min(settings.concurrency, f.trials)
        if rate := settings.requests_per_minute:
            calls = total(
                lambda t, shared: shared.calls - shared.shared_calls if shared.calls else t.steps
            )
            f.seconds = max(f.seconds, 60 * (calls or 0) / rate)
    if not settings.share_replies and any(t.sharing for a in known.values() for t in a.trials):
        f.notes.append("The time may be too short, since the pilot's shared replies took none.")
    if f.tasks_needed:
        f.needed_cost, f.needed_seconds = (
            x and x * f.tasks_needed / f.tasks for x in (f.cost, f.seconds)
        )
    if f.cost is None:
        f.notes.append("The cost is unknown, since not every call of the pilot had a price.")
    elif settings.max_total_cost and f.cost > settings.max_total_cost:
        f.notes.append(f"The cost would pass max_total_cost, which is {settings.max_total_cost:g}.")


def _cost(trial: Trial, shared: Sharing) -> float | None:
    if trial.cost is None or trial.is_scoring_unpriced or trial.is_user_unpriced:
        return None
    return trial.cost - shared.shared_cost + (trial.scoring_cost or 0) + (trial.user_cost or 0)
