"""What a run has spent: tokens, money and active time."""

from __future__ import annotations

import threading
import time
from collections.abc import Iterable, Mapping
from typing import Any

from qitos.core.state import StopReason
from qitos.engine.states import RuntimeBudget

_TOKENS = (
    "prompt_tokens",
    "completion_tokens",
    "total_tokens",
    "cached_tokens",
    "cache_write_tokens",
    "reasoning_tokens",
)


def usage_of_call(reported: Mapping[str, Any]) -> dict[str, Any]:
    """One call's usage in the form that can be summed."""
    usage: dict[str, Any] = {"calls": 1}
    counted = filter(reported.__contains__, _TOKENS)
    usage |= {key: reported[key] for key in counted if isinstance(reported[key], int)}
    if not usage.get("total_tokens"):
        usage["total_tokens"] = usage.get("prompt_tokens", 0) + usage.get("completion_tokens", 0)
    usage |= dict.fromkeys(filter(reported.get, ("estimated", "cost_reported")), 1)
    if isinstance(reported.get("cost"), int | float):
        usage |= {"cost": reported["cost"], "priced": 1}
    if reported.get("shared"):  # another run paid for it, but budgets count it all the same
        usage |= {"shared_calls": 1, "shared_tokens": usage["total_tokens"]}
        usage |= {"shared_cost": usage["cost"]} if "cost" in usage else {}
    return usage


def sum_usage(usages: Iterable[Mapping[str, Any]]) -> dict[str, Any]:
    total: dict[str, Any] = {}
    for usage in usages:
        for key, amount in usage.items():
            total[key] = total.get(key, 0) + amount
    return total


def cost_of(usage: Mapping[str, Any]) -> float | None:
    """None unless every call had a price."""
    return float(usage["cost"]) if usage.get("calls", 0) == usage.get("priced") else None


class Meter:
    """A child's usage counts against its parent's budget too. A simulated user's is kept apart."""

    def __init__(self, budget: RuntimeBudget, parent: Meter | None = None) -> None:
        self.budget = budget
        self.usage: dict[str, Any] = {}
        self.user_usage: dict[str, Any] = {}
        self.answered: dict[str, int] = parent.answered if parent else {}
        self.elapsed = 0.0  # as of the last step, which is all that a replay can know
        self.parent_exhausted: str | None = None
        self._parent = parent
        self._turns: dict[str, int] = parent._turns if parent else {}
        self._lock: threading.Lock = parent._lock if parent else threading.Lock()
        self._clock_origin: float | None = None

    @property
    def total_tokens(self) -> int:
        return int(self.usage.get("total_tokens", 0))

    @property
    def cost(self) -> float | None:
        return cost_of(self.usage)

    def add(self, usage: Mapping[str, Any], is_users: bool = False) -> None:
        with self._lock:
            if is_users:
                self.user_usage = sum_usage((self.user_usage, usage))
            else:
                self.usage = sum_usage((self.usage, usage))
        if self._parent:
            self._parent.add(usage, is_users)

    def count_answer(self, model_name: str) -> None:
        with self._lock:
            self.answered[model_name] = self.answered.get(model_name, 0) + 1

    def take_turn(self, model_name: str) -> int:
        """The number of the call now starting, among those to this model in the conversation."""
        with self._lock:
            turn = max(self._turns.get(model_name, 0), self.answered.get(model_name, 0))
            self._turns[model_name] = turn + 1
            return turn

    def start_clock(self) -> None:
        if self._clock_origin is None:
            self._clock_origin = time.monotonic() - self.elapsed

    def now(self) -> float:
        return self.elapsed if self._clock_origin is None else time.monotonic() - self._clock_origin

    def seconds_left(self) -> float | None:
        limit = self.budget.max_runtime_seconds
        if limit is None and self._parent is None:
            return None
        own = None if limit is None else limit - self.now()
        inherited = self._parent.seconds_left() if self._parent else None
        return min((left for left in (own, inherited) if left is not None), default=None)

    def read(self) -> dict[str, Any]:
        """Take a reading at the end of a live step."""
        self.elapsed = round(self.now(), 4)
        self.parent_exhausted = self._inherited_limit()
        rare = {"parent_exhausted": self.parent_exhausted, "user_usage": self.user_usage}
        rare = {name: value for name, value in rare.items() if value}
        with self._lock:
            answered = dict(self.answered)
        return {"elapsed": self.elapsed, "usage": self.usage, "answered": answered, **rare}

    def recall(self, reading: Mapping[str, Any]) -> None:
        """Take the reading of a replayed step. Its usage has come from the replayed calls."""
        self.elapsed, self.parent_exhausted = reading["elapsed"], reading.get("parent_exhausted")

    def restore(self, reading: Mapping[str, Any]) -> None:
        self.elapsed, self.usage = reading["elapsed"], dict(reading["usage"])
        self.user_usage = dict(reading.get("user_usage", {}))
        if self._clock_origin is not None:
            self._clock_origin -= self.elapsed
        self.answered.update(reading["answered"])

    def exhausted(self) -> str | None:
        """The budget that had run out at the last reading."""
        return self._over(self.elapsed) or self.parent_exhausted

    def exhausted_now(self) -> str | None:
        return self._over(self.now()) or self._inherited_limit()

    def _inherited_limit(self) -> str | None:
        return self._parent.exhausted_now() if self._parent else None

    def _over(self, elapsed: float) -> str | None:
        budget = self.budget
        for reason, spent, limit in (
            (StopReason.BUDGET_TIME, elapsed, budget.max_runtime_seconds),
            (StopReason.BUDGET_TOKENS, self.total_tokens, budget.max_tokens),
            (StopReason.BUDGET_COST, self.usage.get("cost", 0), budget.max_cost),
        ):
            if limit is not None and spent >= limit:
                return reason.value
        return None
