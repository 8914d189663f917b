"""A memory that is searched by similarity."""

from __future__ import annotations

import heapq
import math
import operator
from array import array
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from typing import Any

from qitos.kit.embedder import Embedder
from qitos.kit.memory.recent import WindowMemory
from qitos.kit.memory.records import Query, record_text
from qitos.sdk import ConfigError, MemoryRecord, check_counts, create, shorten

_EMBEDDED_CHARS = 6000  # within what embedding servers take in one input


class VectorMemory(WindowMemory):
    """Finds the records most like a query. They are embedded in a batch when first searched.

    Args:
        top_k: How many records a query returns, unless it gives max_items.
        embedder: An embedder or its spec. The default, lexical, matches words and not meaning.
        max_records: The most records to keep. The oldest leave first.
    """

    def __init__(
        self, top_k: int = 5, embedder: Any = "lexical", max_records: int = 10_000
    ) -> None:
        check_counts(1, top_k=top_k, max_records=max_records)
        super().__init__(max_records)
        self.top_k = top_k
        self.embedder: Embedder = create("embedder", embedder or "lexical")
        # By id. Each entry holds its record, so that the id cannot be given to another.
        self._vectors: dict[int, tuple[MemoryRecord, Sequence[float]]] = {}

    def retrieve(
        self, query: Any = None, state: Any = None, observation: Any = None
    ) -> list[MemoryRecord]:
        """The most similar records, best first; or the latest, if the query has no text.

        ``min_score`` in a query leaves out those whose cosine similarity is lower.
        """
        asked = Query.of(query)
        count = self.top_k if asked.max_items is None else asked.max_items
        with self._lock:
            records = list(self._records)
        if not (asked.text and records):
            return replace(asked, max_items=count).latest(records)
        vectors = self._index(records)
        [target] = self._embed([asked.text])
        weights = list(compress(target, target))  # most of a lexical vector is zero
        places = list(compress(range(len(target)), target))
        scored = (
            (sum(map(operator.mul, weights, map(vector.__getitem__, places))), index)
            for index, vector in enumerate(vectors)
            if asked.admits(records[index])
        )
        floor = -math.inf if asked.min_score is None else asked.min_score
        return [records[i] for score, i in heapq.nlargest(count, scored) if score >= floor]

    def _index(self, records: list[MemoryRecord]) -> list[Sequence[float]]:
        """Works without the lock, since embedding is slow. At worst two runs embed one record."""
        known = self._vectors
        new = [record for record in records if id(record) not in known]
        vectors = self._embed([record_text(record) for record in new]) if new else []
        known = known | {id(r): (r, vector) for r, vector in zip(new, vectors, strict=True)}
        self._vectors = {id(record): known[id(record)] for record in records}
        return [known[id(record)][1] for record in records]

    def _embed(self, texts: list[str]) -> list[Sequence[float]]:
        vectors = self.embedder.embed([shorten(text, _EMBEDDED_CHARS) for text in texts])
        if len(vectors) != len(texts):
            raise ConfigError(f"The embedder gave {len(vectors)} vectors for {len(texts)} texts.")
        return [_unit(vector) for vector in vectors]


def _unit(vector: Sequence[float]) -> Sequence[float]:
    length = math.hypot(*vector) or 1.0
    return array("f", [value / length for value in vector])
