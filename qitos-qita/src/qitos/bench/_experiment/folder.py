"""An experiment's output folder: its lock and its rows."""

from __future__ import annotations

import fcntl
import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from qitos.bench._analysis.results import RESULTS, read_rows
from qitos.bench._analysis.rows import Row
from qitos.sdk import (
    ConfigError,
    TraceError,
    open_folder,
)

_LOCK_TRIES = 50


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The lock ends with the process, however that ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        opened = open_folder(folder)
    except OSError as error:
        raise ConfigError(f"{folder} cannot be the output folder: {error.strerror}.") from error
    try:
        for _ in range(_LOCK_TRIES):
            try:
                fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:  # a viewer takes it for a moment, to see whether it is held
                time.sleep(0.01)
        else:
            raise TraceError(f"{folder} is in use by another qitos bench command.")
        yield
    except OSError as error:
        raise TraceError(f"{folder}: {error}. Finished trials are kept.") from error
    finally:
        opened.close()


def stored_rows(folder: Path, name: str = RESULTS) -> Iterator[Row]:
    """The rows that ``qitos bench run`` wrote."""
    path = folder / name
    for number, row in read_rows(path) if path.exists() else ():
        metadata = row.get("metadata")
        if not (
            isinstance(metadata, dict) and "task_id" in row and {"arm", "epoch"} <= {*metadata}
        ):
            raise TraceError(f"{path}:{number}: damaged: the row has no task_id, arm or epoch.")
        yield row


def key_of(row: Row) -> tuple[str, str, int]:
    return row["metadata"]["arm"], row["task_id"], row["metadata"]["epoch"]


def line_of(row: Row) -> bytes:
    return f"{json.dumps(row)}\n".encode()


def replace_rows(folder: Path, rows: Iterable[Row], name: str = RESULTS) -> None:
    """All or nothing. ``rows`` may still be reading the file that it replaces."""
    partial = folder / f"{name}.partial"
    try:
        with partial.open("wb") as stream:
            stream.writelines(map(line_of, rows))
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(folder / name)
    finally:
        partial.unlink(missing_ok=True)
