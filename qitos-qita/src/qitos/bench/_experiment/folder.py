"""An experiment's output folder: its lock, its record and its rows."""

from __future__ import annotations

import fcntl
import functools
import hashlib
import json
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from qitos.bench._analysis.comparison import config_difference
from qitos.bench._analysis.results import FORMAT_VERSION, RECORD, RESULTS, read_record, read_rows
from qitos.bench._analysis.rows import Row
from qitos.bench._contracts import Files, Sample, Script
from qitos.bench._experiment.file import Experiment, task_file_samples
from qitos.sdk import (
    Config,
    ConfigError,
    TraceError,
    as_text,
    expand_variables,
    is_secret_name,
    open_folder,
    shorten,
    to_data,
    write_atomically,
)

Record = dict[str, Any]

_ADDRESSES = ("base_url", "endpoint")


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The lock ends with the process, however that ends."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        opened = open_folder(folder)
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


def describe(
    experiment: Experiment,
    folder: Path,
    models: Mapping[str, str | None],
    builds: Mapping[str, Mapping[str, str]],
) -> Record:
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
        "scorers": to_data(experiment.several_scorers),
        "tasks_digest": tasks_digest(samples),
        "setups_digest": _setups_digest(samples),
        "answers_digest": digest(s.expected for s in samples),
        "arms": {name: to_data(config.data) for name, config in arms.items()},
        "models": dict(models),
        "builds": dict(builds),
        "variables_digests": {name: _variables_digest(config) for name, config in arms.items()},
    }


def tasks_digest(samples: Iterable[Sample]) -> str:
    return digest([_task_fields(sample), dict(sample.files)] for sample in samples)


def extend_record(folder: Path, new: Record, allow_code_changes: bool = False) -> None:
    """Record the experiment. It may have more arms, epochs and tasks, and no other change."""
    old = read_record(folder)
    if old is None and any((folder / name).exists() for name in (RESULTS, RECORD)):
        raise ConfigError(f"{folder} holds results that qitos bench did not write. Choose another.")
    if old is not None:
        if changes := [*task_changes(old, new), *_arm_changes(old, new)]:
            raise _refusal(folder, changes, "Undo that, or choose another --output.")
        if changes := _scoring_changes(old, new):
            raise _refusal(folder, changes, f"First run: qitos bench score {folder}")
        edited = _edited_arms(folder, old, new)
        if edited and not allow_code_changes:
            changes = [f'arm "{arm}": {", ".join(parts)} changed' for arm, parts in edited.items()]
            advice = "Undo that, choose another --output, or mix them with --allow-code-changes."
            raise _refusal(folder, changes, advice)
        new = new | {"builds": old.get("builds", {}) | new["builds"]}
        mixed = old.get("mixed_code", {})
        mixed |= {arm: sorted({*mixed.get(arm, ()), *parts}) for arm, parts in edited.items()}
        new |= {"mixed_code": mixed} if mixed else {}
        new = new | {key: max(old[key], new[key]) for key in ("planned_tasks", "epochs")}
        new |= {key: old[key] | new[key] for key in ("arms", "models", "variables_digests")}
    write_record(folder, new)


def write_record(folder: Path, record: Record) -> None:
    text = json.dumps(record, indent=2, ensure_ascii=False)
    write_atomically(folder / RECORD, f"{text}\n".encode())


def task_changes(old: Record, new: Record) -> list[str]:
    is_same = all(old.get(key, new[key]) == new[key] for key in ("tasks_digest", "setups_digest"))
    changes = [] if is_same else ["the tasks are not the same"]
    names = ("benchmark_name", "benchmark_split")
    return changes + _differences(*({key: r[key] for key in names} for r in (old, new)))


def column_of_task_file(folder: Path, column: str) -> dict[str, Any] | None:
    """By task id, if the experiment in ``folder`` ran on a task file that is still as it was."""
    record = read_record(folder)
    source = folder.resolve() / record["source"] if record else None
    samples = task_file_samples(source, column) if source and source.exists() else None
    if not (record and samples and tasks_digest(samples) == record["tasks_digest"]):
        return None
    return {sample.task.id: sample.metadata.get(column) for sample in samples}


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


def _arm_changes(old: Record, new: Record) -> Iterator[str]:
    for name in filter(old["arms"].__contains__, new["arms"]):
        changes = _differences(old["arms"][name], new["arms"][name])
        changes = changes or _differences(*({"model": r["models"][name]} for r in (old, new)))
        if not changes and old["variables_digests"][name] != new["variables_digests"][name]:
            changes = ["a ${VARIABLE} in its config has another value"]
        yield from (f'arm "{name}": {change}' for change in changes)


def _edited_arms(folder: Path, old: Record, new: Record) -> dict[str, list[str]]:
    """What has changed in the code of each arm that has a scored trial."""
    known = old.get("builds", {}).keys() & new["builds"].keys()
    edits = {a: [*config_difference(old["builds"][a], new["builds"][a])] for a in sorted(known)}
    rows = stored_rows(folder) if any(edits.values()) else ()
    scored = {row["metadata"]["arm"] for row in rows if row["metadata"].get("status") != "error"}
    return {arm: parts for arm, parts in edits.items() if parts and arm in scored}


def _scoring_changes(old: Record, new: Record) -> list[str]:
    keys = ("scorer", "scorers")
    changes = _differences(*({key: r.get(key) or None for key in keys} for r in (old, new)))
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

    return digest([to_data(lasting(expand_variables(config.data, config.source, strict=False)))])


def _task_fields(sample: Sample) -> dict[str, Any]:
    fields = _used(sample.task.to_dict())
    fields.get("env_spec", {}).get("config", {}).pop("build", None)  # a path, which may move
    return fields


def _setups_digest(samples: Iterable[Sample]) -> str:
    """Of what a sample has besides the task and the contents of its files."""

    @functools.cache
    def of_build(path: str) -> str:
        source = Path(path).expanduser()
        context = Files.read(source.parent if source.is_file() else source, sys.maxsize)
        return digest([context, _layout(context)])

    def parts(sample: Sample) -> list[Any]:
        build = sample.task.env_spec and sample.task.env_spec.config.get("build")
        return [_layout(sample.files), [*sample.setup], [*sample.tools], build and of_build(build)]

    return digest(map(parts, samples))


def _layout(files: Mapping[str, Any]) -> list[Any]:
    """Of the modes, only who is executable: the rest differs between checkouts."""
    if not isinstance(files, Files):
        return []
    return [files.links, files.folders, [name for name in files if files.mode_of(name) & 0o100]]


def _used(fields: dict[str, Any]) -> dict[str, Any]:
    """Without its empty fields, so that a later version's new ones change no digest."""
    inner = {k: _used(v) if isinstance(v, dict) else v for k, v in fields.items()}
    return {key: value for key, value in inner.items() if value not in (None, [], {})}


def digest(values: Iterable[Any]) -> str:
    """One that stays the same between releases."""

    @functools.cache  # many tasks may share a large file
    def of_bytes(content: bytes) -> str:
        return hashlib.sha256(content).hexdigest()

    def plain(value: Any) -> Any:
        if isinstance(value, Script):
            return [vars(value), _layout(value.files)]
        return of_bytes(value) if isinstance(value, bytes) else to_data(value)

    total = hashlib.sha256()
    for value in values:
        total.update(json.dumps(value, sort_keys=True, default=plain).encode() + b"\n")
    return total.hexdigest()
