"""What a checkpoint is, and what a store of them must do."""

from __future__ import annotations

import builtins
import dataclasses
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from qitos.core._snapshot import clone
from qitos.core.errors import TraceError
from qitos.tracing._items import pack, unpack

FORMAT_VERSION = 2


def new_checkpoint_id() -> str:
    return os.urandom(12).hex()


@dataclass(frozen=True)
class CheckpointConfig:
    """A thread, and one of its checkpoints. Without ``checkpoint_id``, the latest."""

    thread_id: str
    checkpoint_id: str | None = None


@dataclass(frozen=True)
class Checkpoint:
    """A run after ``step`` steps. ``snapshot`` holds its history, memory, critics and counters.

    ``state_data`` is the state as readable JSON data, and ``snapshot`` has what makes that exact.
    ``run_dir`` is the journal that it is a shortcut into, if the run had one.
    """

    id: str = field(default_factory=new_checkpoint_id)
    step: int = 0
    state_data: dict[str, Any] = field(default_factory=dict)
    state_versions: dict[str, int] = field(default_factory=dict)
    parent_id: str | None = None
    snapshot: dict[str, Any] = field(default_factory=dict)
    run_dir: str | None = None

    def copy(self, **changes: Any) -> Checkpoint:
        return Checkpoint(**clone(dict(vars(self))) | changes)

    def to_dict(self) -> dict[str, Any]:
        """JSON data, for a store of your own."""
        return {"format_version": FORMAT_VERSION, **pack(vars(self))}

    @classmethod
    def from_dict(cls, payload: Mapping[str, Any]) -> Checkpoint:
        if payload["format_version"] > FORMAT_VERSION:
            raise TraceError("The checkpoint was written by a newer QitOS. Upgrade QitOS.")
        return cls(**{f.name: unpack(payload[f.name]) for f in dataclasses.fields(cls)})


@dataclass(frozen=True)
class CheckpointTuple:
    """A checkpoint, with its address."""

    config: CheckpointConfig
    checkpoint: Checkpoint


class CheckpointStore(ABC):
    """The base class of a place that keeps checkpoints.

    A store is shared by threads. A checkpoint that has been put never changes.
    """

    @abstractmethod
    def put(self, config: CheckpointConfig, checkpoint: Checkpoint) -> CheckpointConfig:
        """Make ``checkpoint`` the latest of ``config``'s thread, and return its address."""

    @abstractmethod
    def get_tuple(self, config: CheckpointConfig) -> CheckpointTuple | None: ...

    @abstractmethod
    def list(
        self, config: CheckpointConfig, limit: int | None = None
    ) -> builtins.list[CheckpointTuple]:
        """The thread's checkpoints, newest first."""

    @abstractmethod
    def delete(self, config: CheckpointConfig) -> None:
        """Remove one checkpoint, or the whole thread if ``config`` names none."""

    def close(self) -> None:  # noqa: B027
        """Release whatever the store holds open."""


def fork_checkpoint(
    store: CheckpointStore, config: CheckpointConfig, new_thread_id: str | None = None
) -> CheckpointConfig:
    """Copy a checkpoint to the head of its own thread, or of a new one. The original stays."""
    found = store.get_tuple(config)
    if found is None:
        raise TraceError(f"There is no checkpoint for {config}.")
    # Without a run_dir, a run from the copy cannot write into the original's journal.
    copy = found.checkpoint.copy(
        id=new_checkpoint_id(), parent_id=found.checkpoint.id, run_dir=None
    )
    return store.put(CheckpointConfig(new_thread_id or config.thread_id), copy)
