"""The agent's state, and the reasons for which a run ends."""

from __future__ import annotations

import dataclasses
import enum
import functools
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from qitos.core._revive import revive
from qitos.core._snapshot import clone
from qitos.core.data import to_data
from qitos.core.errors import StateError


class StopReason(enum.StrEnum):
    """Why a run ended."""

    SUCCESS = "success"
    FINAL = "final"
    MAX_STEPS = "max_steps"
    BUDGET_STEPS = "budget_steps"
    BUDGET_TIME = "budget_time"
    BUDGET_TOKENS = "budget_tokens"
    BUDGET_COST = "budget_cost"
    AGENT_CONDITION = "agent_condition"
    CRITIC_STOP = "critic_stop"
    STAGNATION = "stagnation"
    ENV_TERMINAL = "env_terminal"
    TASK_VALIDATION_FAILED = "task_validation_failed"
    ENV_CAPABILITY_MISMATCH = "env_capability_mismatch"
    UNRECOVERABLE_ERROR = "unrecoverable_error"
    CANCELLED_IMMEDIATE = "cancelled_immediate"
    APPROVAL_REQUIRED = "approval_required"


_STOP_REASONS = frozenset(StopReason)


@dataclass
class StateSchema:
    """The base class of an agent's state.

    Subclass it as a dataclass. Its values come back equal from a fork or a checkpoint.
    """

    schema_version: int = 1
    task: str = ""
    current_step: int = 0
    max_steps: int = 10
    final_result: Any = None
    stop_reason: str | None = None
    metadata: dict[str, Any] = field(default_factory=dict)
    metrics: dict[str, Any] = field(default_factory=dict)

    def set_stop(self, reason: StopReason | str, final_result: Any = None) -> None:
        """End the run after this step."""
        self.stop_reason = StopReason(reason)
        if final_result is not None:
            self.final_result = final_result

    def advance_step(self) -> None:
        self.current_step += 1

    def validate(self) -> None:
        """Raise ``StateError``, a ``ValueError``, if the state breaks its rules."""
        if not isinstance(self.max_steps, int) or self.max_steps < 1:
            raise StateError(f"state.max_steps must be 1 or more, not {self.max_steps!r}.")
        if not isinstance(self.current_step, int) or self.current_step < 0:
            raise StateError(f"state.current_step must be 0 or more, not {self.current_step!r}.")
        if self.stop_reason is not None and self.stop_reason not in _STOP_REASONS:
            raise StateError(f"state.stop_reason {self.stop_reason!r} is not a StopReason.")

    def to_dict(self) -> dict[str, Any]:
        """The state as readable JSON data, in which a tuple is a list and a date is text."""
        return dict(to_data(attributes_of(self)))

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Self:
        """A state from ``to_dict``'s form. A warning names whatever it drops or changes."""
        from qitos.core._losses import warn_of_losses

        state: Self = revive(cls, dict(payload))
        fields = {f.name for f in dataclasses.fields(state)}
        for name, value in payload.items():
            is_behaviour = hasattr(getattr(cls, name, None), "__get__")  # a method or a property
            if name not in fields and name not in vars(state) and not is_behaviour:
                vars(state)[name] = clone(value)
        warn_of_losses(state, payload)
        return state


def attributes_of(state: StateSchema) -> dict[str, Any]:
    """The state's fields, and any public attribute that has been added to it."""
    cls: type = type(state)
    if list(vars(state)) == _field_names(cls):
        return dict(vars(state))
    added = {name: value for name, value in vars(state).items() if name[:1] != "_"}
    return {name: getattr(state, name) for name in _field_names(cls)} | added


@functools.lru_cache(maxsize=256)
def _field_names(cls: Any) -> list[str]:
    return [field.name for field in dataclasses.fields(cls)]
