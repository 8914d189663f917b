"""Digests of tasks and answers, by which a folder knows that they are still the same."""

from __future__ import annotations

import functools
import hashlib
import json
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from qitos.bench._contracts import Files, Sample, Script
from qitos.sdk import to_data


def describe_samples(samples: Sequence[Sample]) -> dict[str, Any]:
    return {
        "tasks_digest": tasks_digest(samples),
        "setups_digest": _setups_digest(samples),
        "answers_digest": digest(sample.expected for sample in samples),
    }


def tasks_digest(samples: Iterable[Sample]) -> str:
    return digest(map(_contents, samples))


def recorded_samples(
    record: Mapping[str, Any], samples: Sequence[Sample], tried: Iterable[str]
) -> list[Sample]:
    """Those of ``samples`` that ``record`` describes, in its order, as far as they are there.

    A record without ids is of the first so many, or else of the tasks that were ``tried``.
    """
    if "task_ids" in record:
        by_id = {sample.task.id: sample for sample in samples}
        return [by_id[task_id] for task_id in record["task_ids"] if task_id in by_id]
    for size, so_far in enumerate(_running_digests(map(_contents, samples))):
        if so_far == record["tasks_digest"]:
            return list(samples[:size])
    ids = set(tried)
    return [sample for sample in samples if sample.task.id in ids]


def _contents(sample: Sample) -> list[Any]:
    return [_task_fields(sample), dict(sample.files)]


def _task_fields(sample: Sample) -> dict[str, Any]:
    fields = _used(sample.task.to_dict())
    fields.get("env_spec", {}).get("config", {}).pop("build", None)  # a path, which may move
    for resource in fields.get("resources", ()):
        if not resource["metadata"]:  # which the first release did not have
            del resource["metadata"]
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
        own = [_layout(sample.files), [*sample.setup], [*sample.tools], build and of_build(build)]
        return [*own, dict(sample.user)] if sample.user else own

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
    *_, last = _running_digests(values)
    return last


def _running_digests(values: Iterable[Any]) -> Iterator[str]:
    """Of no values, of the first, of the first two, and so on."""

    @functools.cache  # many tasks may share a large file
    def of_bytes(content: bytes) -> str:
        return hashlib.sha256(content).hexdigest()

    def plain(value: Any) -> Any:
        if isinstance(value, Script):
            return [vars(value), _layout(value.files)]
        return of_bytes(value) if isinstance(value, bytes) else to_data(value)

    total = hashlib.sha256()
    yield total.hexdigest()
    for value in values:
        total.update(json.dumps(value, sort_keys=True, default=plain).encode() + b"\n")
        yield total.hexdigest()
