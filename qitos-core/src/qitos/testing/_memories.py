"""What memories and embedders must do."""

from __future__ import annotations

import copy
import math
import sys
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from numbers import Real
from typing import Any

from qitos.core.data import to_data
from qitos.core.memory import Memory, MemoryRecord
from qitos.testing._base import Conformance
from qitos.testing._runs import TASK, ProbeAgent, assert_reruns, run_cleanly

_TEXTS = ("The cat sleeps.", "Prices rose by 4% in May. " * 20, "答案：😀", "Rain")


class MemoryConformance(Conformance):
    """The rules of ``Memory``. It adds records, so point a durable one at a scratch store."""

    kind = "memory"

    def test_it_gives_records_for_every_form_of_query(self) -> None:
        memory = self.make()
        assert isinstance(memory, Memory), "It must be a qitos.Memory, or a rerun would write it."
        _recall(memory)
        _fill(memory)
        assert _recall(memory), "retrieve gives none of the records that were appended."
        assert isinstance(memory.summarize(max_items=2), str), "summarize must give text."
        evicted = memory.evict()
        assert isinstance(evicted, int) and evicted >= 0, f"evict gave {evicted!r}, not a count."

    def test_it_keeps_to_the_roles_and_max_items_of_a_query(self) -> None:
        _fill(memory := self.make())
        for text in ({}, {"text": TASK}):
            roles = {record.role for record in _retrieve(memory, {**text, "roles": ["answer"]})}
            assert roles <= {"answer"}, f'A query for the roles ["answer"] got {sorted(roles)}.'
            count = len(_retrieve(memory, {**text, "max_items": 2}))
            assert count <= 2, f"A query with max_items 2 got {count} records."

    def test_it_is_durable_if_its_records_outlive_it(self) -> None:
        _fill(memory := self.make(), mark := uuid.uuid4().hex)
        assert memory.durable or mark not in str(_recall(self.make())), (
            "A new memory has the records of another. If they are kept outside the process, set "
            "durable = True."
        )

    def test_a_snapshot_restores_it_and_reset_empties_it(self) -> None:
        _fill(memory := self.make())
        if memory.durable:  # it is never rewound, and its store may hold what somebody needs
            return
        snapshot, known = memory.snapshot(), _recall(memory)
        before = to_data(snapshot)
        _fill(memory, "later")
        assert to_data(snapshot) == before, "A snapshot shares a list or dict with the memory."
        (restored := self.make()).restore(copy.deepcopy(snapshot))
        assert _recall(restored) == known, (
            "Restored from its snapshot, it has other records. Override snapshot and restore."
        )
        with suppress(NotImplementedError):
            memory.reset("another-run")
            assert "later" not in str(_recall(memory)), "Records outlast a reset."

    def test_it_is_safe_on_threads(self) -> None:
        def use(memory: Memory, number: int) -> None:
            _fill(memory, str(number))
            _recall(memory)
            memory.evict()

        use(memory := self.make(), 0)
        interval = sys.getswitchinterval()
        sys.setswitchinterval(1e-5)
        try:
            with ThreadPoolExecutor(4) as pool:
                list(pool.map(lambda number: use(memory, number), range(1, 9)))
        except Exception as error:
            raise AssertionError(f"Runs share it, and on threads it raised {error!r}.") from error
        finally:
            sys.setswitchinterval(interval)

    def test_runs_can_share_it_and_be_rerun(self) -> None:
        memory = self.make()
        for _ in range(2):
            result = run_cleanly(ProbeAgent(memory=memory))
        assert_reruns(result, ProbeAgent(memory=self.make()))


def _fill(memory: Memory, mark: str = "") -> None:
    """Append what a run does: its task, each call, and its answer."""
    memory.append(MemoryRecord("task", f"{TASK} {mark}"))
    for step in range(3):
        call = {"tool": "add", "args": {"a": step, "b": 2}, "result": f"{step + 2} {mark}"}
        memory.append(MemoryRecord("observation", call, step))
    memory.append(MemoryRecord("answer", f"Add 1 and 2, and the sum is 3. {mark}", 3))


def _retrieve(memory: Memory, query: Any) -> list[MemoryRecord]:
    found = memory.retrieve(query)
    assert isinstance(found, list) and all(isinstance(one, MemoryRecord) for one in found), (
        f"retrieve must give a list of MemoryRecords, not {found!r:.80}."
    )
    return found


def _recall(memory: Memory) -> list[Any]:
    queries: tuple[Any, ...] = (None, TASK, {}, {"text": TASK, "max_items": 5, "min_score": 0.1})
    return [to_data(record) for query in queries for record in _retrieve(memory, query)]


class EmbedderConformance(Conformance):
    """The rules of an embedder: a vector for each text, in order, all of one length."""

    kind = "embedder"

    def test_each_text_gets_a_vector_of_one_length(self) -> None:
        embedder = self.make()
        batches = (_TEXTS, _TEXTS[:1], _TEXTS[3:] * 2, ())
        lengths = {len(vector) for texts in batches for vector in _embed(embedder, texts)}
        assert len(lengths) == 1 and 0 not in lengths, (
            f"All vectors must be of one length, in every call, and not of {sorted(lengths)}."
        )

    def test_the_vectors_are_in_the_order_of_the_texts(self) -> None:
        embedder = self.make()
        alone = [_embed(embedder, [text])[0] for text in _TEXTS]
        for index, vector in enumerate(_embed(embedder, _TEXTS)):
            # Batches change a real model's last digits, so the nearest counts as the same.
            distances = [math.dist(vector, one) for one in alone if len(one) == len(vector)]
            assert len(distances) == len(alone) and distances[index] == min(distances), (
                f"In a batch, text {index} did not get the vector that it gets alone."
            )


def _embed(embedder: Any, texts: Any) -> list[list[float]]:
    vectors = [list(vector) for vector in embedder.embed(list(texts))]
    assert len(vectors) == len(texts), f"{len(texts)} texts got {len(vectors)} vectors."
    for value in (value for vector in vectors for value in vector):
        assert isinstance(value, Real) and math.isfinite(value), (
            f"A vector must hold finite numbers, not {value!r:.80}."
        )
    return vectors
