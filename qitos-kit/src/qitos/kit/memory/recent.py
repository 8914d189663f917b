"""Memories of the latest records, kept in the process."""

from __future__ import annotations

import threading
from collections.abc import Mapping
from typing import Any

from qitos.kit.memory.records import Query, record_text
from qitos.sdk import Memory, MemoryRecord, check_counts, one_line

_RECORD_CHARS = 160
_SUMMARY_CHARS = 480
_MAX_SUMMARIES = 100


class WindowMemory(Memory):
    """Keeps the latest records.

    Args:
        window_size: The most records to keep.
    """

    def __init__(self, window_size: int = 20) -> None:
        check_counts(1, window_size=window_size)
        self.window_size = window_size
        self._records: list[MemoryRecord] = []
        self._dropped = 0
        self._lock = threading.RLock()

    def append(self, item: MemoryRecord) -> None:
        with self._lock:
            self._records.append(item)
            if len(self._records) > self.window_size:
                del self._records[0]
                self._dropped += 1

    def retrieve(
        self, query: Any = None, state: Any = None, observation: Any = None
    ) -> list[MemoryRecord]:
        """The latest records, oldest first. A query's text plays no part."""
        with self._lock:
            return Query.of(query).latest(self._records)

    def evict(self) -> int:
        """Records leave as the window overflows. This says how many have since the last call."""
        with self._lock:
            dropped, self._dropped = self._dropped, 0
        return dropped

    def reset(self, run_id: str | None = None) -> None:
        self.restore({"records": []})

    def snapshot(self) -> dict[str, Any]:
        with self._lock:
            return {"records": list(self._records)}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        with self._lock:
            self._records, self._dropped = snapshot.get("records", [])[-self.window_size :], 0


class SummaryMemory(Memory):
    """Keeps the latest records whole. ``evict`` joins older ones into summaries, with no model.

    Args:
        keep_last: How many records stay whole.
    """

    def __init__(self, keep_last: int = 10) -> None:
        check_counts(0, keep_last=keep_last)
        self.keep_last = keep_last
        self._records: list[MemoryRecord] = []
        self._summaries: list[str] = []
        self._lock = threading.RLock()

    def append(self, item: MemoryRecord) -> None:
        with self._lock:
            self._records.append(item)

    def retrieve(
        self, query: Any = None, state: Any = None, observation: Any = None
    ) -> list[MemoryRecord]:
        """The latest records. A query with text gets the latest summary ahead of them."""
        asked = Query.of(query)
        with self._lock:
            found = asked.latest(self._records)
            summaries = asked.latest(MemoryRecord("summary", s) for s in self._summaries[-1:])
        if not (asked.text and summaries):
            return found
        return summaries + (found[1:] if len(found) == asked.max_items else found)

    def summarize(self, max_items: int = 5) -> str:
        """The latest summaries, or the latest records while there is none."""
        with self._lock:
            summaries = self._summaries[-max_items:] if max_items > 0 else []
            return "\n".join(summaries) or super().summarize(max_items)

    def evict(self) -> int:
        with self._lock:
            count = max(len(self._records) - self.keep_last, 0)
            for record in self._records[:count]:
                line = one_line(record_text(record), _RECORD_CHARS)
                if self._summaries and len(self._summaries[-1]) + len(line) < _SUMMARY_CHARS:
                    self._summaries[-1] += f" | {line}"
                else:
                    self._summaries.append(line)
            del self._records[:count], self._summaries[:-_MAX_SUMMARIES]
        return count

    def reset(self, run_id: str | None = None) -> None:
        self.restore({})

    def snapshot(self) -> dict[str, Any]:
        with self._lock:
            return {"records": list(self._records), "summaries": list(self._summaries)}

    def restore(self, snapshot: Mapping[str, Any]) -> None:
        with self._lock:
            self._records = list(snapshot.get("records", ()))
            self._summaries = list(snapshot.get("summaries", ()))
