"""What the memories share: reading a query, and a record as text."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from qitos.sdk import MemoryRecord, as_text, did_you_mean, split_images, to_data

log = logging.getLogger("qitos")

_KEYS = ("text", "roles", "max_items", "top_k", "min_score")


@dataclass(frozen=True)
class Query:
    text: str = ""
    roles: Sequence[str] | None = None
    max_items: int | None = None
    min_score: float | None = None

    @classmethod
    def of(cls, query: Any) -> Query:
        if not isinstance(query, Mapping):
            return cls("" if query is None else plain_text(query))
        for key in query:
            if key not in _KEYS:
                _warn_once_of(str(key))
        roles = query.get("roles")
        return cls(
            plain_text(query.get("text") or ""),
            [roles] if isinstance(roles, str) else roles,
            query.get("max_items", query.get("top_k")),
            query.get("min_score"),
        )

    def admits(self, record: MemoryRecord) -> bool:
        return not self.roles or record.role in self.roles

    def latest(self, records: Iterable[MemoryRecord]) -> list[MemoryRecord]:
        found = list(filter(self.admits, records))
        return found if self.max_items is None else found[max(len(found) - self.max_items, 0) :]


@lru_cache(maxsize=256)
def _warn_once_of(key: str) -> None:
    advice = did_you_mean(key, _KEYS) or f" The keys are {', '.join(_KEYS)}."
    log.warning('The key "%s" of a memory query does nothing.%s', key, advice)


def plain_text(value: Any) -> str:
    return as_text(split_images(to_data(value), []))


def is_call(content: Any) -> bool:
    """Whether this is how the engine stores a tool call."""
    return isinstance(content, dict) and content.keys() == {"tool", "args", "result"}


def record_text(record: MemoryRecord) -> str:
    if not is_call(call := record.content):
        return plain_text(record.content)
    return f"{call['tool']}({plain_text(call['args'])}) -> {plain_text(call['result'])}"
