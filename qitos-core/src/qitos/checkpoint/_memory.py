"""Checkpoints that last as long as the process."""

from __future__ import annotations

import builtins
import threading

from qitos.checkpoint._store import Checkpoint, CheckpointConfig, CheckpointStore, CheckpointTuple


class InMemoryCheckpointStore(CheckpointStore):
    """A checkpoint store that lasts as long as the process."""

    def __init__(self) -> None:
        self._threads: dict[str, dict[str, Checkpoint]] = {}
        self._lock = threading.Lock()

    def put(self, config: CheckpointConfig, checkpoint: Checkpoint) -> CheckpointConfig:
        with self._lock:
            self._threads.setdefault(config.thread_id, {})[checkpoint.id] = checkpoint.copy()
        return CheckpointConfig(config.thread_id, checkpoint.id)

    def get_tuple(self, config: CheckpointConfig) -> CheckpointTuple | None:
        with self._lock:
            thread = self._threads.get(config.thread_id, {})
            found = thread.get(config.checkpoint_id or next(reversed(thread), ""))
        return _as_tuple(config, found) if found else None

    def list(
        self, config: CheckpointConfig, limit: int | None = None
    ) -> builtins.list[CheckpointTuple]:
        with self._lock:
            newest_first = [*reversed(self._threads.get(config.thread_id, {}).values())]
        return [_as_tuple(config, checkpoint) for checkpoint in newest_first[:limit]]

    def delete(self, config: CheckpointConfig) -> None:
        with self._lock:
            if config.checkpoint_id is None:
                self._threads.pop(config.thread_id, None)
            else:
                self._threads.get(config.thread_id, {}).pop(config.checkpoint_id, None)


def _as_tuple(config: CheckpointConfig, checkpoint: Checkpoint) -> CheckpointTuple:
    return CheckpointTuple(CheckpointConfig(config.thread_id, checkpoint.id), checkpoint.copy())
