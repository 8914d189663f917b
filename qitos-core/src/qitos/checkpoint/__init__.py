"""Checkpoints: shortcuts to places in a run."""

from qitos.checkpoint._memory import InMemoryCheckpointStore
from qitos.checkpoint._saver import DurabilityMode
from qitos.checkpoint._sqlite import SqliteCheckpointStore
from qitos.checkpoint._store import (
    Checkpoint,
    CheckpointConfig,
    CheckpointStore,
    CheckpointTuple,
    fork_checkpoint,
)
from qitos.checkpoint._versions import StateVersionTracker

__all__ = [
    "Checkpoint",
    "CheckpointConfig",
    "CheckpointStore",
    "CheckpointTuple",
    "DurabilityMode",
    "InMemoryCheckpointStore",
    "SqliteCheckpointStore",
    "StateVersionTracker",
    "fork_checkpoint",
]
