"""A memory outlives a run. Runs share it, so it must be safe on threads."""

import threading
from collections.abc import Mapping
from typing import Any

from qitos import Memory
from qitos.sdk import MemoryRecord


class AnswerMemory(Memory):
    """Remembers tasks and their answers, and none of the calls in between."""

    def __init__(self) -> None:
        self.records: list[MemoryRecord] = []  # a list of records is in snapshots by itself
        self._lock = threading.Lock()

    def append(self, item: MemoryRecord) -> None:
        if item.role in ("task", "answer"):
            with self._lock:
                self.records.append(item)

    def retrieve(
        self, query: Any = None, state: Any = None, observation: Any = None
    ) -> list[MemoryRecord]:
        asked = query if isinstance(query, Mapping) else {}
        roles, count = asked.get("roles"), asked.get("max_items")
        with self._lock:
            found = [record for record in self.records if not roles or record.role in roles]
        return found if count is None else found[max(len(found) - count, 0) :]
