"""What the agent does next."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, Literal, TypeVar

ActionT = TypeVar("ActionT")
Mode = Literal["act", "final", "wait", "branch", "handoff"]


@dataclass
class Decision(Generic[ActionT]):
    """What an agent does in one step.

    Build one with ``act``, ``final``, ``wait``, ``branch`` or ``handoff``.
    """

    mode: Mode
    actions: list[ActionT] = field(default_factory=list)
    final_answer: Any = None
    rationale: str | None = None
    meta: dict[str, Any] = field(default_factory=dict)
    candidates: list[Decision[ActionT]] = field(default_factory=list)

    @classmethod
    def act(
        cls,
        actions: Sequence[ActionT],
        rationale: str | None = None,
        meta: dict[str, Any] | None = None,
    ) -> Decision[ActionT]:
        return cls("act", list(actions), rationale=rationale, meta=dict(meta or {}))

    @classmethod
    def final(
        cls, answer: Any, rationale: str | None = None, meta: dict[str, Any] | None = None
    ) -> Decision[ActionT]:
        return cls("final", final_answer=answer, rationale=rationale, meta=dict(meta or {}))

    @classmethod
    def wait(
        cls, rationale: str | None = None, meta: dict[str, Any] | None = None
    ) -> Decision[ActionT]:
        return cls("wait", rationale=rationale, meta=dict(meta or {}))

    @classmethod
    def branch(
        cls,
        candidates: Sequence[Decision[ActionT]],
        rationale: str | None = None,
        meta: dict[str, Any] | None = None,
    ) -> Decision[ActionT]:
        return cls(
            "branch", rationale=rationale, meta=dict(meta or {}), candidates=list(candidates)
        )

    @classmethod
    def handoff(
        cls, target: str, rationale: str | None = None, meta: dict[str, Any] | None = None
    ) -> Decision[ActionT]:
        return cls("handoff", rationale=rationale, meta={**(meta or {}), "handoff_target": target})

    def validate(self) -> None:
        """Raise ``ValueError`` unless the decision has what its mode needs."""
        needs = {
            "act": ("at least one action", bool(self.actions)),
            "final": ("an answer", self.final_answer is not None),
            "wait": ("nothing", True),
            "branch": ("at least one candidate", bool(self.candidates)),
            "handoff": ("a target", bool(self.meta.get("handoff_target"))),
        }
        if self.mode not in needs:
            raise ValueError(f"A decision's mode is one of {', '.join(needs)}, not {self.mode!r}.")
        what, present = needs[self.mode]
        if not present:
            raise ValueError(f'A decision of mode "{self.mode}" needs {what}.')
        for candidate in self.candidates:
            candidate.validate()
