"""What every checkpoint store must do."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from qitos.checkpoint._store import (
    Checkpoint,
    CheckpointConfig,
    CheckpointStore,
    CheckpointTuple,
    new_checkpoint_id,
)
from qitos.core.history import HistoryMessage
from qitos.engine.engine import Engine
from qitos.testing._base import Conformance
from qitos.testing._runs import ANSWER, CALLS, TASK, ProbeAgent

NewThread = Callable[..., CheckpointConfig]


class CheckpointStoreConformance(Conformance):
    """The rules of ``CheckpointStore``, on threads with random ids, which it then deletes."""

    kind = "checkpoint_store"

    @pytest.fixture
    def store(self) -> Iterator[CheckpointStore]:
        with closing(self.make()) as store:
            yield store

    @pytest.fixture
    def new_thread(self, store: CheckpointStore) -> Iterator[NewThread]:
        stem, threads = f"conformance-{new_checkpoint_id()}", []

        def new_thread(suffix: str = "") -> CheckpointConfig:
            threads.append(CheckpointConfig(stem + suffix))
            return threads[-1]

        yield new_thread
        for thread in threads:
            store.delete(thread)

    def test_a_checkpoint_comes_back_as_it_was_put(
        self, store: CheckpointStore, new_thread: NewThread
    ) -> None:
        thread, given = new_thread(), _checkpoint()
        address = store.put(thread, given)
        assert address == CheckpointConfig(thread.thread_id, given.id), f"put gave {address}."
        expected = CheckpointTuple(address, _checkpoint())
        for _ in range(2):
            given.state_data["list"].append("changed afterwards")
            found = store.get_tuple(address)
            assert found and found == expected, f"It was given {expected}, and gave {found}."
            given = found.checkpoint

    def test_the_latest_is_the_last_put(
        self, store: CheckpointStore, new_thread: NewThread
    ) -> None:
        thread = new_thread()
        for checkpoint_id, step in (("b", 5), ("c", 9), ("a", 1)):  # a fork goes back in steps
            store.put(thread, Checkpoint(checkpoint_id, step))
        assert _ids(store, thread) == ["a", "c", "b"], "list is not newest first."
        assert _ids(store, thread, 2) == ["a", "c"], "list does not keep to its limit."
        assert store.get_tuple(thread) == store.list(thread)[0], "get_tuple is not the latest."

    def test_threads_are_kept_apart(self, store: CheckpointStore, new_thread: NewThread) -> None:
        threads = [new_thread(suffix) for suffix in ("", "a", "A", "%", "_", "/a", "' é*")]
        for step, thread in enumerate(threads):
            assert store.get_tuple(thread) is None, f"The new {thread} has a checkpoint."
            store.put(thread, Checkpoint("same-id", step))
        store.delete(threads[0])
        steps = [[found.checkpoint.step for found in store.list(thread)] for thread in threads]
        assert steps == [[], [1], [2], [3], [4], [5], [6]], f"Threads were mixed up: {steps}"

    def test_deleting_one_leaves_the_others(
        self, store: CheckpointStore, new_thread: NewThread
    ) -> None:
        thread = new_thread()
        first, *others = (store.put(thread, _checkpoint().copy(id=name)) for name in "abc")
        for address in (others[1], first, first):
            store.delete(address)
            assert store.get_tuple(address) is None, "A deleted checkpoint is still there."
        expected = CheckpointTuple(others[0], _checkpoint().copy(id="b"))
        assert store.get_tuple(thread) == expected, "The checkpoint that is left has changed."

    def test_several_threads_can_write_at_once(
        self, store: CheckpointStore, new_thread: NewThread
    ) -> None:
        thread, ids = new_thread(), [f"id{number:02}" for number in range(24)]
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda name: store.put(thread, Checkpoint(name)), ids))
        assert sorted(_ids(store, thread)) == ids, "Checkpoints put at the same time were lost."

    def test_a_run_goes_on_from_it(self, store: CheckpointStore, new_thread: NewThread) -> None:
        engine, thread = Engine(ProbeAgent(), checkpoint_store=store), new_thread()
        engine.run(TASK, checkpoint_config=thread, max_steps=2)
        result = engine.run(TASK, checkpoint_config=thread, max_steps=10)
        assert result.final_result == ANSWER, f"The run failed: {result.error}"
        steps = [record.step_id for record in result.records]
        assert steps == [*range(2, len(CALLS) + 1)], f"After step 1, it took the steps {steps}."


def _checkpoint() -> Checkpoint:
    state = {"text": "é😀\x00'\"", "list": [1, 2.5, None, True], "nested": {"$message": {}}}
    snapshot = {"messages": [HistoryMessage("user", 0, TASK, metadata={"pinned": True})]}
    return Checkpoint("child", 3, state, {"text": 2}, "parent", snapshot, "runs/one")


def _ids(store: CheckpointStore, thread: CheckpointConfig, limit: int | None = None) -> list[str]:
    return [found.checkpoint.id for found in store.list(thread, limit)]
