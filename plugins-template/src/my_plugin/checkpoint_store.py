"""A checkpoint store keeps threads of checkpoints. Concurrent runs share it."""

import builtins
from typing import Any

from qitos.sdk import Checkpoint, CheckpointConfig, CheckpointStore, CheckpointTuple, create


class PruningStore(CheckpointStore):
    """Keeps only each thread's latest checkpoints, in another store.

    Args:
        store: The spec of the store that holds them.
        keep: How many checkpoints of a thread stay.
    """

    def __init__(self, store: Any = "memory", keep: int = 50) -> None:
        if keep < 1:
            raise ValueError(f"keep must be 1 or more, not {keep}.")
        self.store: CheckpointStore = create("checkpoint_store", store)
        self.keep = keep

    def put(self, config: CheckpointConfig, checkpoint: Checkpoint) -> CheckpointConfig:
        address = self.store.put(config, checkpoint)
        for old in self.store.list(CheckpointConfig(config.thread_id))[self.keep :]:
            self.store.delete(old.config)
        return address

    def get_tuple(self, config: CheckpointConfig) -> CheckpointTuple | None:
        return self.store.get_tuple(config)

    def list(
        self, config: CheckpointConfig, limit: int | None = None
    ) -> builtins.list[CheckpointTuple]:
        return self.store.list(config, limit)

    def delete(self, config: CheckpointConfig) -> None:
        self.store.delete(config)

    def close(self) -> None:
        self.store.close()
