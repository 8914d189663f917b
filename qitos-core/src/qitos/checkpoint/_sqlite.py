"""Checkpoints in one SQLite file, each stored as its changes from the one before it."""

from __future__ import annotations

import builtins
import json
import os
import sqlite3
import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qitos.checkpoint._store import (
    FORMAT_VERSION,
    Checkpoint,
    CheckpointConfig,
    CheckpointStore,
    CheckpointTuple,
)
from qitos.core.data import dumps
from qitos.core.errors import TraceError
from qitos.tracing._delta import diff, patch
from qitos.tracing._items import pack, unpack

_SCHEMA = """CREATE TABLE IF NOT EXISTS checkpoints (
    position INTEGER PRIMARY KEY AUTOINCREMENT,
    thread_id TEXT NOT NULL,
    id TEXT NOT NULL,
    changes TEXT NOT NULL,
    deleted INTEGER NOT NULL DEFAULT 0,
    UNIQUE (thread_id, id)
)"""
_INDEX = "CREATE INDEX IF NOT EXISTS by_thread ON checkpoints (thread_id, position)"
_CACHED_THREADS = 256
_BUSY_SECONDS = 60


class SqliteCheckpointStore(CheckpointStore):
    """A checkpoint store in a SQLite file.

    Several processes may share the file. It is opened on first use.
    """

    def __init__(self, path: str | Path = "checkpoints.db") -> None:
        self.path = os.path.abspath(path) if path != ":memory:" else ":memory:"
        self._connection: sqlite3.Connection | None = None
        self._lock = threading.Lock()
        self._heads: OrderedDict[str, tuple[int | None, dict[str, Any]]] = OrderedDict()

    def put(self, config: CheckpointConfig, checkpoint: Checkpoint) -> CheckpointConfig:
        thread, fields = config.thread_id, vars(checkpoint.copy())
        with self._transaction("IMMEDIATE") as db:
            changes = dumps(pack(diff(self._head(db, thread), fields)))
            if db.execute("PRAGMA user_version").fetchone()[0] < FORMAT_VERSION:
                db.execute(f"PRAGMA user_version = {FORMAT_VERSION}")
            insert = "INSERT INTO checkpoints (thread_id, id, changes) VALUES (?, ?, ?)"
            position = db.execute(insert, (thread, checkpoint.id, changes)).lastrowid
        with self._lock:
            self._heads[thread] = (position, fields)
            if len(self._heads) > _CACHED_THREADS:
                self._heads.popitem(last=False)
        return CheckpointConfig(thread, checkpoint.id)

    def get_tuple(self, config: CheckpointConfig) -> CheckpointTuple | None:
        return next(iter(self._read(config.thread_id, config.checkpoint_id, 1)), None)

    def list(
        self, config: CheckpointConfig, limit: int | None = None
    ) -> builtins.list[CheckpointTuple]:
        return self._read(config.thread_id, None, limit)

    def delete(self, config: CheckpointConfig) -> None:
        with self._transaction("IMMEDIATE") as db:
            if config.checkpoint_id is None:
                db.execute("DELETE FROM checkpoints WHERE thread_id = ?", (config.thread_id,))
            else:  # later checkpoints are built on its changes, so the row stays
                hide = "UPDATE checkpoints SET deleted = 1 WHERE thread_id = ? AND id = ?"
                db.execute(hide, (config.thread_id, config.checkpoint_id))

    def close(self) -> None:
        with self._lock:
            if self._connection is not None:
                self._connection.close()
            self._connection = None

    def _read(
        self, thread: str, checkpoint_id: str | None, limit: int | None
    ) -> builtins.list[CheckpointTuple]:
        select = """SELECT id FROM checkpoints WHERE thread_id = ? AND NOT deleted
            AND id = coalesce(?, id) ORDER BY position DESC LIMIT ?"""
        with self._transaction("DEFERRED") as db:
            rows = db.execute(select, (thread, checkpoint_id, -1 if limit is None else limit))
            wanted = {row[0] for row in rows}
            found = [Checkpoint(**f).copy() for f in self._fold(db, thread) if f["id"] in wanted]
        return [CheckpointTuple(CheckpointConfig(thread, c.id), c) for c in reversed(found)]

    def _head(self, db: sqlite3.Connection, thread: str) -> dict[str, Any]:
        last = "SELECT max(position) FROM checkpoints WHERE thread_id = ?"
        position, fields = self._heads.pop(thread, (None, {}))
        if position == db.execute(last, (thread,)).fetchone()[0]:
            return fields
        return [{}, *self._fold(db, thread)][-1]  # another process has written since

    def _fold(self, db: sqlite3.Connection, thread: str) -> Iterator[dict[str, Any]]:
        """The fields of each checkpoint in turn, in one dict that is patched as it goes."""
        fields: dict[str, Any] = {}
        select = "SELECT id, changes FROM checkpoints WHERE thread_id = ? ORDER BY position"
        for checkpoint_id, changes in db.execute(select, (thread,)):
            try:
                patch(fields, unpack(json.loads(changes)))
            except (ValueError, LookupError, TypeError) as error:
                raise TraceError(f"{self.path}: checkpoint {checkpoint_id} is damaged.") from error
            yield fields

    @contextmanager
    def _transaction(self, mode: str) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                db = self._connection = self._connection or self._connect()
                with db:
                    db.execute(f"BEGIN {mode}")
                    yield db
        except (sqlite3.Error, OSError) as error:
            raise TraceError(f"{self.path}: {error}") from error

    def _connect(self) -> sqlite3.Connection:
        Path(self.path).parent.mkdir(parents=True, exist_ok=True)
        db = sqlite3.connect(
            self.path, timeout=_BUSY_SECONDS, isolation_level=None, check_same_thread=False
        )
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > FORMAT_VERSION:
            db.close()
            raise TraceError(
                f"{self.path}: the format version is {version}, and this QitOS reads up to "
                f"{FORMAT_VERSION}. Upgrade QitOS."
            )
        if version == 0:
            with db:
                setup = (_SCHEMA, _INDEX, f"PRAGMA user_version = {FORMAT_VERSION}")
                for statement in ("BEGIN IMMEDIATE", *setup):
                    db.execute(statement)
        return db
