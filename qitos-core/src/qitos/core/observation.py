"""What an agent sees after it acts."""

from __future__ import annotations

from typing import Any, TypeAlias

Observation: TypeAlias = dict[str, Any]
"""What an agent is shown after a step: the results, and what the env shows."""
"""``action_results`` (each tool's value as JSON data, in order), ``env``, ``task``, ``step_id``."""


def error_result(message: str, **details: Any) -> dict[str, Any]:
    """The result of a failed call."""
    return {"status": "error", "error": message, **details}


def is_error(result: Any) -> bool:
    """Whether a tool's result reports a failure."""
    return isinstance(result, dict) and bool(result.get("error"))
