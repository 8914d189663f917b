"""What one model has learnt of its server, and what each run has been told of it."""

from __future__ import annotations

import warnings
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any

from qitos.models.adjustments import Adjustment
from qitos.sdk import current_run, emit

_MAX_NOTICES = 4096
_MAX_ADJUSTMENTS = 256  # a refused field may have another value in every call


class Lessons:
    def __init__(self) -> None:
        self.adjustments: tuple[Adjustment, ...] = ()
        self._told: OrderedDict[tuple[Any, ...], None] = OrderedDict()

    def remember(self, adjustments: Iterable[Adjustment]) -> None:
        known = self.adjustments
        if new := [a for a in adjustments if a.lasting and a not in known]:
            self.adjustments = (*known, *new)[:_MAX_ADJUSTMENTS]

    def record(self, model: str, adjustment: Adjustment) -> None:
        """Every run that an adjustment touches has it in its trace, not only the first."""
        if self._is_news(*adjustment.change):
            remembered = adjustment in self.adjustments
            emit("model_adjusted", model=model, remembered=remembered, **adjustment.describe())
            if adjustment.loss:
                _warn(f"{model} {adjustment.loss}.")

    def warn_once(self, topic: str, message: str) -> None:
        if self._is_news(topic):
            _warn(message)

    def has_told(self, *topic: str) -> bool:
        return self._key(topic) in self._told

    def _is_news(self, *topic: str) -> bool:
        """True once for each topic and run."""
        if self.has_told(*topic):
            return False
        self._told[self._key(topic)] = None
        if len(self._told) > _MAX_NOTICES:
            self._told.popitem(last=False)
        return True

    def _key(self, topic: tuple[str, ...]) -> tuple[Any, ...]:
        run = current_run()
        return (run and (run.run_id, id(run)), *topic)


def _warn(message: str) -> None:
    if current_run():
        emit("warning", message=message)
    else:
        warnings.warn(message, stacklevel=2)
