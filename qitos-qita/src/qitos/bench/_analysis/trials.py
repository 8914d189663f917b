"""Results in memory: trials, and the arms that they belong to."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from qitos.bench._analysis.stopping import EarlyStop, StopRule


class Sharing(NamedTuple):
    """A trial's model calls, and what those that another arm had made came to."""

    calls: float
    shared_calls: float
    shared_tokens: float
    shared_cost: float


@dataclass(slots=True)
class Trial:
    """One try of one arm at one task.

    ``success`` is None for a trial that was not scored, and then ``error`` says why.

    ``scores`` has the numbers of named scorers, and ``metadata`` the fields to group by.
    ``known_cost`` is the priced part of a ``cost`` that is None. ``explanation`` is the first
    scorer's reason, and ``explanations`` has the others'. ``run_error`` is what ended its run.

    ``tokens`` and ``cost`` are what the trial would take alone, and ``sharing`` says how much of
    that another arm paid for.
    """

    task_id: str
    epoch: int
    success: bool | None
    error: str | None = None
    stop_reason: str | None = None
    steps: float | None = None
    tokens: float | None = None
    cost: float | None = None
    seconds: float | None = None
    run_dir: str | None = None
    score: float | None = None
    scores: dict[str, float] | None = None
    metadata: dict[str, Any] | None = None
    known_cost: float | None = None
    scoring_cost: float | None = None
    is_scoring_unpriced: bool = False
    user_tokens: float | None = None
    user_cost: float | None = None
    is_user_unpriced: bool = False
    explanation: str | None = None
    explanations: dict[str, str] | None = None
    run_error: str | None = None
    sharing: Sharing | None = None

    def value(self, name: str | None = None) -> float | None:
        """The score of that name, or the main one, which is 1 or 0 if the row gave none."""
        if self.success is None:
            return None
        if name is not None:
            return (self.scores or {}).get(name)
        return float(self.success) if self.score is None else self.score


@dataclass
class Arm:
    """One config's trials. All after ``trials`` is known only from an ``experiment.json``.

    ``build`` has a digest of each part of its code, and ``mixed_code`` names the parts that
    changed between its trials. Under a ``stop_rule``, its intervals are anytime-valid, and
    ``stop`` says where and why it stopped early, if it did. Another harness's results have
    ``task_digests``, which tell by its content which task an id stood for.
    """

    name: str
    trials: list[Trial] = field(default_factory=list)
    config: dict[str, Any] | None = None
    planned: int | None = None
    scorer: Any = None
    build: dict[str, str] | None = None
    mixed_code: list[str] = field(default_factory=list)
    stop_rule: StopRule | None = field(default=None, repr=False)
    stop: EarlyStop | None = None
    is_baseline: bool = False
    task_digests: dict[str, str] = field(default_factory=dict, repr=False)

    @property
    def is_graded(self) -> bool:
        """Whether its scores say more than success and failure."""
        if self.stop_rule and self.stop_rule.score_range != (0, 1):
            return True
        return any(trial.value() != trial.success for trial in self.trials)

    @property
    def score_names(self) -> list[str]:
        return list({name: None for trial in self.trials for name in trial.scores or ()})

    def values(self, name: str | None = None) -> dict[str, list[float]]:
        """Each task's scores of that name, or its main ones."""
        tasks: dict[str, list[float]] = {}
        for trial in self.trials:
            if (value := trial.value(name)) is not None:
                tasks.setdefault(trial.task_id, []).append(value)
        return tasks

    def by_task(self) -> dict[str, list[Trial]]:
        tasks: dict[str, list[Trial]] = {}
        for trial in self.trials:
            tasks.setdefault(trial.task_id, []).append(trial)
        return {task: sorted(trials, key=lambda t: t.epoch) for task, trials in tasks.items()}

    def outcomes(self) -> dict[str, tuple[int, int]]:
        """Successes and scored trials, for each task that has a scored trial."""
        counts: dict[str, tuple[int, int]] = {}
        for trial in self.trials:
            if trial.success is not None:
                passed, scored = counts.get(trial.task_id, (0, 0))
                counts[trial.task_id] = (passed + trial.success, scored + 1)
        return counts


def natural_order(text: str) -> tuple[str, str]:
    """A sort key that puts ``t2`` before ``t10``."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text), text
