"""Reasons to end a run, checked in order after each step."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any

from qitos.core._snapshot import Snapshotting
from qitos.core.data import to_data
from qitos.core.state import StopReason

StopCheck = tuple[bool, StopReason | None, str | None]
Verdict = StopCheck  # its earlier name
RuntimeInfo = Mapping[str, Any] | None

GO_ON: StopCheck = (False, None, None)


class StopCriteria(Snapshotting, ABC):
    """The base class of a rule that ends a run, which is asked after each step."""

    @abstractmethod
    def should_stop(
        self, state: Any, step_count: int, runtime_info: RuntimeInfo = None
    ) -> StopCheck:
        """``runtime_info`` has ``elapsed_seconds``, ``total_tokens`` and ``cost``."""


class FinalResultCriteria(StopCriteria):
    def should_stop(
        self, state: Any, step_count: int, runtime_info: RuntimeInfo = None
    ) -> StopCheck:
        return GO_ON if state.final_result is None else (True, StopReason.FINAL, None)


class MaxStepsCriteria(StopCriteria):
    def __init__(self, max_steps: int) -> None:
        self.max_steps = max_steps

    def should_stop(
        self, state: Any, step_count: int, runtime_info: RuntimeInfo = None
    ) -> StopCheck:
        if step_count < self.max_steps:
            return GO_ON
        return True, StopReason.MAX_STEPS, f"Reached {self.max_steps} steps."


class MaxRuntimeCriteria(StopCriteria):
    def __init__(self, max_runtime_seconds: float) -> None:
        self.max_runtime_seconds = max_runtime_seconds

    def should_stop(
        self, state: Any, step_count: int, runtime_info: RuntimeInfo = None
    ) -> StopCheck:
        if (runtime_info or {}).get("elapsed_seconds", 0) < self.max_runtime_seconds:
            return GO_ON
        return True, StopReason.BUDGET_TIME, f"Ran for {self.max_runtime_seconds} seconds."


class MaxTokensCriteria(StopCriteria):
    def __init__(self, max_tokens: int) -> None:
        self.max_tokens = max_tokens

    def should_stop(
        self, state: Any, step_count: int, runtime_info: RuntimeInfo = None
    ) -> StopCheck:
        if (runtime_info or {}).get("total_tokens", 0) < self.max_tokens:
            return GO_ON
        return True, StopReason.BUDGET_TOKENS, f"Used {self.max_tokens} tokens."


class StagnationCriteria(StopCriteria):
    """Stops when ``signature_fn(state)`` has not changed for some steps.

    The default signature is the whole state but its step counter.
    """

    def __init__(
        self, max_stagnant_steps: int = 3, signature_fn: Callable[[Any], Any] | None = None
    ) -> None:
        self.max_stagnant_steps = max_stagnant_steps
        self.signature_fn = signature_fn or _whole_state
        self._last: list[Any] = []
        self._stagnant = 0

    def should_stop(
        self, state: Any, step_count: int, runtime_info: RuntimeInfo = None
    ) -> StopCheck:
        signature = [to_data(self.signature_fn(state))]
        self._stagnant = self._stagnant + 1 if signature == self._last else 0
        self._last = signature
        if self._stagnant < self.max_stagnant_steps:
            return GO_ON
        return True, StopReason.STAGNATION, f"Nothing changed for {self._stagnant} steps."


def _whole_state(state: Any) -> dict[str, Any]:
    return {**state.to_dict(), "current_step": None}
