"""What the searches of one command may spend between them."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field

DEFAULT_ROLLOUTS = 100


@dataclass
class Allowance:
    """``max_rollouts`` is for each search. ``spent`` includes the forks that are under way."""

    max_rollouts: int = DEFAULT_ROLLOUTS
    max_cost: float | None = None
    spent: float = 0.0
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def reserve(self, rollouts: int, expected_cost: float) -> bool:
        """Pay in advance for a fork of a search that has made ``rollouts``, if there is room."""
        with self._lock:
            is_affordable = self.max_cost is None or self.spent + expected_cost <= self.max_cost
            if has_room := is_affordable and rollouts < self.max_rollouts:
                self.spent += expected_cost
            return has_room

    def pay(self, cost: float) -> None:
        with self._lock:
            self.spent += cost
