"""Noticing that an agent goes round in circles."""

from __future__ import annotations

from typing import Any

from qitos.kit.planning.state_ops import fingerprint, format_action
from qitos.sdk import ConfigError, Critic, CriticResult, Decision, check_counts, current_run


class LoopGuardCritic(Critic):
    """Warns, then stops, an agent that repeats the same calls and learns nothing new from them.

    A call whose result or environment has changed, as in polling, is no repetition.

    Args:
        warn_after: The number of times in a row at which the model is first told.
        stop_after: The number at which the run stops.
        max_period: The longest cycle to look for, in steps. A, B, A, B has a period of 2.
    """

    def __init__(self, warn_after: int = 3, stop_after: int = 5, max_period: int = 4) -> None:
        check_counts(2, warn_after=warn_after, stop_after=stop_after)
        check_counts(1, max_period=max_period)
        if stop_after <= warn_after:
            raise ConfigError(f"stop_after ({stop_after}) must be above warn_after ({warn_after}).")
        self.warn_after, self.stop_after, self.max_period = warn_after, stop_after, max_period
        self._recent: list[str] = []

    def evaluate(self, state: Any, decision: Decision[Any], results: list[Any]) -> CriticResult:
        if decision.mode != "act" or state.final_result is not None:
            return CriticResult("continue")
        run = current_run()
        step = fingerprint(decision, results, run and run.observation["env"])
        self._recent = [*self._recent, step][-self.stop_after * self.max_period :]
        period = max(range(1, self.max_period + 1), key=self._repeats)
        if (times := self._repeats(period)) < self.warn_after:
            return CriticResult("continue")
        names = ", ".join(format_action(action).partition("(")[0] for action in decision.actions)
        what = f"call to {names}" if period == 1 else f"{period} steps"
        reason = f"You have made the same {what} {times} times in a row, with the same result."
        details = {"repeats": times, "period": period}
        if times >= self.stop_after:
            return CriticResult("stop", reason, 0.0, details=details)
        advice = "Do something different or give your answer, or the run will be stopped."
        return CriticResult("retry", f"{reason} {advice}", 0.0, details=details)

    def _repeats(self, period: int) -> int:
        steps, times = self._recent[::-1], 1
        while steps[times * period : (times + 1) * period] == steps[:period]:
            times += 1
        return times
