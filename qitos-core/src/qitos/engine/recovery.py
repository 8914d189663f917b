"""What to do when an agent, a critic or a callable model raises."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from qitos.core.errors import QitosRuntimeError

RecoveryHandler = Callable[[Any, str, Exception], None]

# Trying again cannot mend a bug, and our own errors have been retried where that could help.
_PERMANENT = (
    QitosRuntimeError,
    AssertionError,
    AttributeError,
    ImportError,
    LookupError,
    NameError,
    NotImplementedError,
    TypeError,
)


@dataclass
class RecoveryPolicy:
    """Tries a failed ``decide`` or ``critic`` phase again, within the same step.

    Other phases are not repeated, because they change the world or the state.
    """

    max_retries: int = 3
    backoff_seconds: float = 0.2
    backoff_factor: float = 2.0
    max_backoff_seconds: float = 30.0

    def delay(self, phase: str, error: Exception, attempt: int) -> float | None:
        """Seconds to wait after failure number ``attempt``, counted from 0. None gives up."""
        if attempt >= self.max_retries or isinstance(error, _PERMANENT):
            return None
        return min(self.backoff_seconds * self.backoff_factor**attempt, self.max_backoff_seconds)
