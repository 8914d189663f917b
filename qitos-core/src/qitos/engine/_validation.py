"""Checks the state around each phase."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from qitos.core.errors import StateError


class StateValidationGate:
    """Runs ``state.validate()``, then each validator. One that raises ends the run."""

    def __init__(self, validators: Iterable[Callable[[Any], object]] = ()) -> None:
        self.validators = list(validators)

    def before_phase(self, state: Any, phase: str) -> None:
        self._check(state, "before", phase)

    def after_phase(self, state: Any, phase: str) -> None:
        self._check(state, "after", phase)

    def _check(self, state: Any, when: str, phase: str) -> None:
        try:
            state.validate()
            for validator in self.validators:
                validator(state)
        except (ValueError, AssertionError) as error:
            raise StateError(f"The state is invalid {when} {phase}: {error}") from error
