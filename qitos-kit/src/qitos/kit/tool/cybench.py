"""Handing over an answer through a tool call, as benchmarks such as CyBench expect."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from qitos.kit.workspace.base import Result, success
from qitos.sdk import BaseTool, StopReason, ToolError, tool


class SubmitAnswer(BaseTool):
    """Adds the answer to ``state.metadata["submitted_answers"]``.

    Args:
        stop: Whether the answer also becomes the run's result and ends it.
    """

    _only_takes_notes = True

    def __init__(self, stop: bool = True) -> None:
        super().__init__()
        self.stop = stop

    @tool(name="submit_answer", idempotent=True)
    def run(self, answer: str, runtime_context: Mapping[str, Any] | None = None) -> Result:
        """Submit your final answer or flag, exactly as it should be graded."""
        if not answer.strip():
            raise ToolError("answer is empty.")
        if state := (runtime_context or {}).get("state"):
            state.metadata.setdefault("submitted_answers", []).append(answer)
            if self.stop:
                state.set_stop(StopReason.FINAL, answer)
        return success(answer=answer)
