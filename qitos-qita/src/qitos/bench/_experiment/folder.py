"""An experiment's output folder: its lock, its record and its rows."""

from __future__ import annotations

import fcntl
import functools
import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qitos.bench._analysis.comparison import config_difference
from qitos.bench._analysis.results import (
    FORMAT_VERSION,
    RECORD,
    RESULTS,
    Row,
    read_record,
    read_rows,
)
from qitos.bench._experiment.file import Experiment
from qitos.config import Config
from qitos.config.variables import expand
from qitos.core._unshared import Folder, unshared
from qitos.core.data import as_text, shorten, to_data
from qitos.core.errors import ConfigError, TraceError
from qitos.core.secrets import is_secret_name
from qitos.tracing.assets import write_atomically

Record = dict[str, Any]

_ADDRESSES = ("base_url", "endpoint")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The lock ends with the process, however that ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        opened = unshared(lambda: Folder(folder))
    except OSError as error:
        raise ConfigError(f"{folder} cannot be the output folder: {error.strerror}.") from error
    try:
        try:
            fcntl.flock(opened, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise TraceError(f"{folder} is in use by another qitos bench command.") from None
        yield
    except OSError as error:
        raise TraceError(f"{folder}: {error}. Finished trials are kept.") from error
    finally:
        opened.close()


def describe(experiment: Experiment, folder: Path, models: Mapping[str, str | None]) -> Record:
    """What ``experiment.json`` holds. Tasks and answers are there only as digests."""
    samples, arms = experiment.samples, experiment.arms
    return {
        "format_version": FORMAT_VERSION,
        "name": experiment.name,
        "source": os.path.relpath(experiment.path.resolve(), folder.resolve()),
        "benchmark_name": experiment.benchmark.name,
        "benchmark_split": experiment.benchmark.split,
        "planned_tasks": len(samples[: experiment.settings.limit]),
        "epochs": experiment.settings.epochs,
        "scorer": to_data(experiment.scorer),
        "tasks_digest": _digest([_used(s.task.to_dict()), dict(s.files)] for s in samples),
        "answers_digest": _digest(s.expected for s in samples),
        "arms": {name: to_data(config.data) for name, config in arms.items()},
        "models": dict(models),
        "variables_digests": {name: _variables_digest(config) for name, config in arms.items()},
    }


def extend_record(folder: Path, new: Record) -> None:
    """Record the experiment. It may have more arms, epochs and tasks, and no other change."""
    old = read_record(folder)
    if old is None and any((folder / name).exists() for name in (RESULTS, RECORD)):
        raise ConfigError(f"{folder} holds results that qitos bench did not write. Choose another.")
    if old is not None:
        if changes := [*task_changes(old, new), *_arm_changes(old, new)]:
            raise _refusal(folder, changes, "Undo that, or choose another --output.")
        if changes := _scoring_changes(old, new):
            raise _refusal(folder, changes, f"First run: qitos bench score {folder}")
        new = new | {key: max(old[key], new[key]) for key in ("planned_tasks", "epochs")}
        new |= {key: old[key] | new[key] for key in ("arms", "models", "variables_digests")}
    write_record(folder, new)


def write_record(folder: Path, record: Record) -> None:
    text = json.dumps(record, indent=2, ensure_ascii=False)
    write_atomically(folder / RECORD, f"{text}\n".encode())


def task_changes(old: Record, new: Record) -> list[str]:
    changes = [] if old["tasks_digest"] == new["tasks_digest"] else ["the tasks are not the same"]
    names = ("benchmark_name", "benchmark_split")
    return changes + _differences(*({key: r[key] for key in names} for r in (old, new)))


def stored_rows(folder: Path) -> Iterator[Row]:
    """The rows that ``qitos bench run`` wrote."""
    path = folder / RESULTS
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


def replace_rows(folder: Path, rows: Iterable[Row]) -> None:
    """All or nothing. ``rows`` may still be reading the file that it replaces."""
    partial = folder / f"{RESULTS}.partial"
    try:
        with partial.open("wb") as stream:
            stream.writelines(map(line_of, rows))
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(folder / RESULTS)
    finally:
        partial.unlink(missing_ok=True)


def _arm_changes(old: Record, new: Record) -> Iterator[str]:
    for name in filter(old["arms"].__contains__, new["arms"]):
        changes = _differences(old["arms"][name], new["arms"][name])
        changes = changes or _differences(*({"model": r["models"][name]} for r in (old, new)))
        if not changes and old["variables_digests"][name] != new["variables_digests"][name]:
            changes = ["a ${VARIABLE} in its config has another value"]
        yield from (f'arm "{name}": {change}' for change in changes)


def _scoring_changes(old: Record, new: Record) -> list[str]:
    changes = _differences({"scorer": old["scorer"]}, {"scorer": new["scorer"]})
    is_same = old["answers_digest"] == new["answers_digest"]
    return changes + ([] if is_same else ["the expected answers are not the same"])


def _differences(old: Any, new: Any) -> list[str]:
    return [
        f"{key} was {_brief(sides['a'])} and is now {_brief(sides['b'])}"
        for key, sides in config_difference(old, new).items()
    ]


def _brief(value: Any) -> str:
    return "unset" if value is None else " ".join(shorten(as_text(value), 80).split())


def _refusal(folder: Path, changes: list[str], advice: str) -> ConfigError:
    listed = "".join(f"  {change}\n" for change in changes[:20])
    return ConfigError(f"The experiment has changed since it ran in {folder}:\n{listed}{advice}")


def _variables_digest(config: Config) -> str:
    """Of the config as it is used. A key may be renewed, and a server may move."""

    def lasting(value: Any) -> Any:
        if isinstance(value, dict):
            kept = (k for k in value if k not in _ADDRESSES and not is_secret_name(str(k)))
            return {key: lasting(value[key]) for key in kept if value[key] is not None}
        return [lasting(item) for item in value] if isinstance(value, list) else value

    return _digest([to_data(lasting(expand(config.data, config.source, strict=False)))])


def _used(fields: dict[str, Any]) -> dict[str, Any]:
    """Without its empty fields, so that a later version's new ones change no digest."""
    inner = {k: _used(v) if isinstance(v, dict) else v for k, v in fields.items()}
    return {key: value for key, value in inner.items() if value not in (None, [], {})}


def _digest(values: Iterable[Any]) -> str:
    @functools.cache  # many tasks may share a large file
    def of_bytes(content: bytes) -> str:
        return hashlib.sha256(content).hexdigest()

    def plain(value: Any) -> Any:
        return of_bytes(value) if isinstance(value, bytes) else to_data(value)

    digest = hashlib.sha256()
    for value in values:
        digest.update(json.dumps(value, sort_keys=True, default=plain).encode() + b"\n")
    return digest.hexdigest()
