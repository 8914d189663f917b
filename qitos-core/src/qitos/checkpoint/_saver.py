"""Turns a run's snapshots into checkpoints, and back."""

from __future__ import annotations

import enum
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from qitos.checkpoint._store import Checkpoint, CheckpointConfig, CheckpointStore
from qitos.checkpoint._versions import StateVersionTracker


class DurabilityMode(enum.StrEnum):
    """When a checkpoint is stored: before the next step, beside it, or only as the run ends."""

    SYNC = "sync"
    ASYNC = "async"
    EXIT = "exit"


def snapshot_of(checkpoint: Checkpoint) -> dict[str, Any]:
    progress = {**checkpoint.snapshot["progress"], "state": checkpoint.state_data}
    return {**checkpoint.snapshot, "step": checkpoint.step, "progress": progress}


class CheckpointSaver:
    """Saves one run's checkpoints to one thread, after ``previous`` if it goes on from one."""

    def __init__(
        self,
        store: CheckpointStore,
        thread_id: str,
        durability: DurabilityMode,
        previous: Checkpoint | None = None,
    ) -> None:
        self._store = store
        self._config = CheckpointConfig(thread_id)
        self._durability = durability
        self._parent_id = previous.id if previous else None
        self._state = previous.state_data if previous else {}
        self._versions = StateVersionTracker(previous.state_versions if previous else None)
        self._unsaved: Checkpoint | None = None
        self._worker = ThreadPoolExecutor(1, "qitos-checkpoints")
        self._writes: deque[Future[Any]] = deque()

    def save(self, snapshot: dict[str, Any], run_dir: str | None) -> None:
        rest = {**snapshot, "progress": dict(snapshot["progress"])}
        step, state = rest.pop("step"), rest["progress"].pop("state")
        self._versions.bump_from_diff(self._state, state)
        self._state = state
        checkpoint = Checkpoint(
            step=step,
            state_data=state,
            state_versions=self._versions.snapshot(),
            parent_id=self._parent_id,
            snapshot=rest,
            run_dir=run_dir,
        )
        if self._durability is DurabilityMode.EXIT:
            self._unsaved = checkpoint
            return
        self._parent_id = checkpoint.id
        if self._durability is DurabilityMode.SYNC:
            self._store.put(self._config, checkpoint)
            return
        while self._writes and self._writes[0].done():
            self._writes.popleft().result()
        self._writes.append(self._worker.submit(self._store.put, self._config, checkpoint))

    def close(self) -> None:
        """Store what is outstanding. A write that failed in the background is raised here."""
        self._worker.shutdown()
        for write in self._writes:
            write.result()
        if self._unsaved is not None:
            self._store.put(self._config, self._unsaved)
