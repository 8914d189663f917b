"""Thoughts as tool calls, kept in ``state.metadata["thoughts"]``."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from qitos.kit.workspace.base import KitToolSet, Result, method_tool, success
from qitos.sdk import ToolError, ToolRegistry


@dataclass
class ThoughtData:
    """One thought that a ``ThinkingToolSet`` has recorded."""

    thought: str
    thought_number: int
    total_thoughts: int
    next_thought_needed: bool = True
    is_revision: bool = False
    revises_thought: int | None = None
    branch_from_thought: int | None = None
    branch_id: str | None = None

    def to_dict(self) -> dict[str, Any]:
        """Without the fields that are not set."""
        return {key: value for key, value in dataclasses.asdict(self).items() if value is not None}


class ThinkingToolSet(KitToolSet):
    """Records numbered thoughts, which may revise or branch from earlier ones."""

    name = "thinking"
    _only_takes_notes = True

    @method_tool(read_only=True)
    def sequential_thinking(
        self,
        thought: str,
        thought_number: int,
        total_thoughts: int,
        next_thought_needed: bool = True,
        is_revision: bool = False,
        revises_thought: int | None = None,
        branch_from_thought: int | None = None,
        branch_id: str | None = None,
        *,
        runtime_context: Mapping[str, Any],
    ) -> Result:
        """Record one step of your reasoning.

        Args:
            thought_number: This step's number, from 1.
            total_thoughts: How many steps you now expect.
            revises_thought: The number of an earlier thought that this one corrects.
            branch_from_thought: The number of the thought from which an alternative starts.
            branch_id: A name for that alternative.
        """
        thoughts = runtime_context["state"].metadata.setdefault("thoughts", [])
        data = ThoughtData(
            thought,
            thought_number,
            max(total_thoughts, thought_number),
            next_thought_needed,
            is_revision or bool(revises_thought),
            revises_thought or None,  # models fill unused fields with 0 and ""
            branch_from_thought or None,
            branch_id or (f"from-{branch_from_thought}" if branch_from_thought else None),
        )
        _check(data, {earlier["thought_number"] for earlier in thoughts})
        thoughts.append(data.to_dict())
        return success(
            thought_number=thought_number,
            total_thoughts=data.total_thoughts,
            next_thought_needed=next_thought_needed,
            count=len(thoughts),
            branches=_branches(thoughts),
        )

    @method_tool(read_only=True)
    def get_thoughts(self, *, runtime_context: Mapping[str, Any]) -> Result:
        """Show every thought recorded so far."""
        thoughts = list(runtime_context["state"].metadata.get("thoughts", ()))
        return success(thoughts=thoughts, count=len(thoughts), branches=_branches(thoughts))

    @method_tool(read_only=True)
    def clear_thoughts(self, *, runtime_context: Mapping[str, Any]) -> Result:
        """Forget every recorded thought."""
        metadata = runtime_context["state"].metadata
        cleared, metadata["thoughts"] = len(metadata.get("thoughts", ())), []
        return success(cleared=cleared)


def thinking_tools() -> ToolRegistry:
    """The tools of a ``ThinkingToolSet``."""
    return ToolRegistry().include(ThinkingToolSet())


def _check(data: ThoughtData, earlier: set[int]) -> None:
    if not data.thought.strip():
        raise ToolError("thought is empty.")
    if data.thought_number < 1:
        raise ToolError("thought_number must be 1 or more.")
    if data.is_revision and data.revises_thought is None:
        raise ToolError("Say in revises_thought which thought this one revises.")
    for name in ("revises_thought", "branch_from_thought"):
        if (number := getattr(data, name)) is not None and number not in earlier:
            raise ToolError(f"{name} is {number}, but no thought has that number.")


def _branches(thoughts: list[dict[str, Any]]) -> list[str]:
    return list(dict.fromkeys(t["branch_id"] for t in thoughts if "branch_id" in t))
