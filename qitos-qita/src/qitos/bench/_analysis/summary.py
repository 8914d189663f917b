"""The figures of one arm."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from statistics import fmean

from qitos.bench._analysis import anytime, statistics
from qitos.bench._analysis.trials import Arm


@dataclass
class MeanScore:
    """The mean of a score over the ``tasks`` that have it, each of which weighs the same."""

    tasks: int
    mean: float
    ci95: statistics.Interval | None


@dataclass
class ArmSummary:
    """The figures of one arm.

    ``tasks`` and ``trials`` count what was scored, and every task weighs the same.

    ``errors`` are trials that could not be scored, and ``missing`` ones have not run.
    ``success_rate_worst_case`` counts the errors as wrong answers. Means are over scored trials,
    and totals over all. ``total_cost`` sums the known costs, and ``unpriced`` counts the others.
    ``scoring_cost`` and ``scoring_unpriced`` are the same for the scorers. ``mean_score`` is of the
    first scorer, and ``scores`` has those that have names. The ``user_`` totals are the simulated
    user's, and are part of no other figure.

    Tokens and costs are what the arm would take alone. ``spent_tokens`` and ``spent_cost`` leave
    out the replies that another arm paid for. ``calls`` and ``spent_calls`` are the same for model
    calls, which only trials that share replies count.

    ``stopped_early`` is the verdict that ended the arm, and ``anytime_valid`` says that the
    intervals allow for such a stop.
    """

    tasks: int
    trials: int
    errors: int
    missing: int
    success_rate: float | None
    ci95: statistics.Interval | None
    success_rate_worst_case: float | None
    pass_at_k: dict[int, float]
    pass_hat_k: dict[int, float]
    tasks_at_k: dict[int, int]
    mean_steps: float | None
    mean_tokens: float | None
    mean_seconds: float | None
    total_tokens: float | None
    total_cost: float | None
    unpriced: int
    stop_reasons: dict[str, int]
    mean_score: float | None = None
    score_ci95: statistics.Interval | None = None
    scores: dict[str, MeanScore] = field(default_factory=dict)
    scoring_cost: float | None = None
    scoring_unpriced: int = 0
    user_tokens: float | None = None
    user_cost: float | None = None
    user_unpriced: int = 0
    calls: float | None = None
    spent_calls: float | None = None
    spent_tokens: float | None = None
    spent_cost: float | None = None
    stopped_early: str | None = None
    anytime_valid: bool = False


def summarize(arm: Arm) -> ArmSummary:
    """An arm's rates, intervals and spending."""
    outcomes = list(arm.outcomes().values())
    scored = [trial for trial in arm.trials if trial.success is not None]
    tokens = _known(trial.tokens for trial in arm.trials)
    costs = _known(cost for trial in arm.trials for cost in (trial.cost, trial.known_cost))
    scoring_costs = _known(trial.scoring_cost for trial in arm.trials)
    sharing = [trial.sharing for trial in arm.trials if trial.sharing]
    user_tokens = _known(trial.user_tokens for trial in arm.trials)
    user_costs = _known(trial.user_cost for trial in arm.trials)
    main = _mean_score(arm)
    stops = Counter(trial.stop_reason or "unknown" for trial in scored)
    return ArmSummary(
        tasks=len(outcomes),
        trials=len(scored),
        errors=len(arm.trials) - len(scored),
        missing=max((arm.planned or 0) - len(arm.trials), 0),
        success_rate=_mean(passed / trials for passed, trials in outcomes),
        ci95=_rate_interval(arm, outcomes) if outcomes else None,
        success_rate_worst_case=_mean(
            fmean(bool(trial.success) for trial in trials) for trials in arm.by_task().values()
        ),
        pass_at_k=statistics.pass_at_k(outcomes),
        pass_hat_k=statistics.pass_hat_k(outcomes),
        tasks_at_k=statistics.tasks_at_k(outcomes),
        mean_steps=_mean(trial.steps for trial in scored),
        mean_tokens=_mean(trial.tokens for trial in scored),
        mean_seconds=_mean(trial.seconds for trial in scored),
        total_tokens=sum(tokens) if tokens else None,
        total_cost=math.fsum(costs) if costs else None,
        unpriced=sum(trial.cost is None and trial.tokens != 0 for trial in arm.trials),
        stop_reasons=dict(sorted(stops.items(), key=lambda stop: (-stop[1], stop[0]))),
        mean_score=main.mean if main else None,
        score_ci95=main.ci95 if main else None,
        scores={name: mean for name in arm.score_names if (mean := _mean_score(arm, name))},
        scoring_cost=math.fsum(scoring_costs) if scoring_costs else None,
        scoring_unpriced=sum(trial.is_scoring_unpriced for trial in arm.trials),
        user_tokens=sum(user_tokens) if user_tokens else None,
        user_cost=math.fsum(user_costs) if user_costs else None,
        user_unpriced=sum(trial.is_user_unpriced for trial in arm.trials),
        calls=sum(s.calls for s in sharing) if sharing else None,
        spent_calls=sum(s.calls - s.shared_calls for s in sharing) if sharing else None,
        spent_tokens=sum(tokens) - sum(s.shared_tokens for s in sharing) if tokens else None,
        spent_cost=max(math.fsum([*costs, *(-s.shared_cost for s in sharing)]), 0.0)
        if costs
        else None,
        stopped_early=arm.stop.verdict if arm.stop else None,
        anytime_valid=arm.stop_rule is not None,
    )


def _rate_interval(arm: Arm, outcomes: list[statistics.Outcome]) -> statistics.Interval:
    if arm.stop_rule:
        return anytime.interval((passed / trials for passed, trials in outcomes), (0, 1))
    return statistics.rate_interval(outcomes)


def _mean_score(arm: Arm, name: str | None = None) -> MeanScore | None:
    if not (tasks := list(arm.values(name).values())):
        return None
    means, rule = list(map(fmean, tasks)), arm.stop_rule
    if rule is None:
        return MeanScore(len(tasks), fmean(means), statistics.mean_interval(tasks))
    fits = all(rule.allows(score) for scores in tasks for score in scores)
    return MeanScore(
        len(tasks), fmean(means), anytime.interval(means, rule.score_range) if fits else None
    )


def _known(values: Iterable[float | None]) -> list[float]:
    return [value for value in values if value is not None]


def _mean(values: Iterable[float | None]) -> float | None:
    known = _known(values)
    return fmean(known) if known else None
