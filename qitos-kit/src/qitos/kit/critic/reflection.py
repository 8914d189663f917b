"""Critics that need no model: they look at what the tools returned."""

from __future__ import annotations

from itertools import zip_longest
from typing import Any

from qitos.kit.planning.state_ops import format_action
from qitos.sdk import (
    Critic,
    CriticResult,
    Decision,
    as_text,
    check_counts,
    is_error,
    shorten,
    to_data,
)

_FAILURES = "failed_steps_in_a_row"
_MAX_NOTES = 50
_QUOTED_CHARS = 300


class PassThroughCritic(Critic):
    """A critic that always continues."""

    def evaluate(self, state: Any, decision: Decision[Any], results: list[Any]) -> CriticResult:
        return CriticResult("continue", score=1.0)


class SelfReflectionCritic(Critic):
    """Asks for another try when a call fails, and notes why in metadata["self_reflections"].

    Args:
        max_retries: How many failed steps in a row get a retry. The next one stops the run.
    """

    advice = "Work out why it failed, then correct the call or take another way."

    def __init__(self, max_retries: int = 2) -> None:
        check_counts(0, max_retries=max_retries)
        self.max_retries = max_retries

    def evaluate(self, state: Any, decision: Decision[Any], results: list[Any]) -> CriticResult:
        failures = [
            {"action": _quote(format_action(action or {})), "error": _quote(result["error"])}
            for action, result in zip_longest(decision.actions, results)
            if is_error(result)
        ]
        streaks, name = state.metadata.get(_FAILURES, {}), type(self).__name__
        if not failures:
            if results or decision.mode == "final":
                streaks.pop(name, None)
            if decision.mode == "final":
                _note(state, {"outcome": "pass", "reflection": "The answer came without an error."})
            return CriticResult("continue", score=1.0)
        attempt = streaks.pop(name, 0) + 1
        problem = " ".join(f"{f['action']} failed: {f['error']}" for f in failures)
        details = {"attempt": attempt, "failures": failures}
        _note(state, {"outcome": "error", "reflection": f"{problem} {self.advice}", **details})
        if attempt > self.max_retries:
            reason = f"Gave up after {self.max_retries} retries. {problem}"
            return CriticResult("stop", reason, 0.0, details=details)
        state.metadata[_FAILURES] = {**streaks, name: attempt}
        return CriticResult("retry", f"{problem}\n{self.advice}", 0.0, details=details)


class ReActSelfReflectionCritic(SelfReflectionCritic):
    """A ``SelfReflectionCritic`` whose feedback is worded for ReAct's Thought and Action.

    Args:
        max_retries: How many failed steps in a row get a retry. The next one stops the run.
    """

    advice = "In your next Thought, say why it failed. Then give a corrected or different Action."


def _quote(value: Any) -> str:
    return shorten(as_text(to_data(value)), _QUOTED_CHARS)


def _note(state: Any, note: dict[str, Any]) -> None:
    notes = state.metadata.setdefault("self_reflections", [])
    notes.append({"step": state.current_step, **note})
    del notes[:-_MAX_NOTES]
