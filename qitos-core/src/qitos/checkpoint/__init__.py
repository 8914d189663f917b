"""Checkpoints: shortcuts to places in a run."""

from qitos.checkpoint.memory import InMemoryCheckpointStore
from qitos.checkpoint.saver import DurabilityMode
from qitos.checkpoint.sqlite import SqliteCheckpointStore
from qitos.checkpoint.store import (
    Checkpoint,
    CheckpointConfig,
    CheckpointStore,
    CheckpointTuple,
    fork_checkpoint,
)
from qitos.checkpoint.versions import StateVersionTracker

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
