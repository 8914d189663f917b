"""What came of scored forks, in figures and in words."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from qitos.bench._analysis.statistics import Interval, rate_interval
from qitos.bench._analysis.tables import count, percent, percent_interval
from qitos.sdk import EngineResult, one_line


@dataclass
class ScoredFork:
    """One fork, and its scorer's verdict. ``success`` is None if ``error`` kept it from one.

    ``tokens`` and ``cost`` are what the fork itself spent, scoring included. ``differing`` has the
    steps whose calls gave another result when they were repeated, and ``notes`` any other doubt
    about its world.
    """

    step: int
    run_dir: str
    success: bool | None
    score: float | None = None
    explanation: str | None = None
    error: str | None = None
    tokens: int = 0
    cost: float | None = None
    differing: list[int] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    result: EngineResult[Any] | None = field(default=None, repr=False, compare=False)

    def to_dict(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "result"}

    def __str__(self) -> str:
        return "\n".join([self._verdict(), *self.notes])

    def _verdict(self) -> str:
        if self.success is None:
            return f"not scored: {self.error}"
        verdict = f"{'success' if self.success else 'failure'}, score {self.score:g}"
        return f"{verdict}: {self.explanation}" if self.explanation else verdict


@dataclass
class ScoredForks:
    """Several forks at one step, and the share of them that succeeded."""

    step: int
    forks: list[ScoredFork]

    @property
    def outcomes(self) -> list[bool]:
        return [fork.success for fork in self.forks if fork.success is not None]

    @property
    def success_rate(self) -> float | None:
        return sum(self.outcomes) / len(self.outcomes) if self.outcomes else None

    @property
    def interval(self) -> Interval | None:
        """Wilson's, at 95%."""
        return rate_interval([(int(won), 1) for won in self.outcomes]) if self.outcomes else None

    def to_dict(self) -> dict[str, Any]:
        counts = {"samples": len(self.forks), "successes": sum(self.outcomes)}
        counts["errors"] = len(self.forks) - len(self.outcomes)
        rate = {"success_rate": self.success_rate, "interval": self.interval}
        return {"step": self.step, **counts, **rate, "forks": [f.to_dict() for f in self.forks]}

    def __str__(self) -> str:
        rate = f"{percent(self.success_rate)} (95% interval {percent_interval(self.interval)})"
        share = f"{sum(self.outcomes)} of {count(len(self.outcomes), 'scored fork')}"
        lines = [f"{fork.run_dir}  {one_line(fork._verdict(), 200)}" for fork in self.forks]
        lines += notes_on(self.forks)
        return "\n".join([*lines, f"From step {self.step}, {share} succeeded: {rate}."])


def notes_on(forks: list[ScoredFork]) -> list[str]:
    """What leaves a doubt that these forks had the run's world."""
    notes = list(dict.fromkeys(note for fork in forks for note in fork.notes))
    if steps := sorted({step for fork in forks for step in fork.differing}):
        notes.append(
            f"When the calls of step {', '.join(map(str, steps))} were repeated in a new env, they "
            "gave other results. Forks after that may not have had the run's world."
        )
    return notes
