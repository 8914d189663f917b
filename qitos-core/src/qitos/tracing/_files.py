"""The files of a run directory, and reading them back with their damage named."""

from __future__ import annotations

import fcntl
import json
import logging
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from qitos.core.errors import TraceError
from qitos.tracing._assets import restore_assets

FORMAT_VERSION = 2
MANIFEST, EVENTS, STEPS = "manifest.json", "events.jsonl", "steps.jsonl"
CHILDREN, FILE_STORE = "children", "files"

Event = dict[str, Any]
"""One line of a run's ``events.jsonl``."""
PathLike = str | os.PathLike[str]
"""A path, as text or as a path object."""

log = logging.getLogger("qitos")


def child_folder(path: str) -> str:
    """Where the child that was started at the effect ``path`` keeps its trace."""
    return f"{CHILDREN}/{path.replace('/', '_')}"


def check_version(version: Any, where: str) -> None:
    if not isinstance(version, int):
        raise TraceError(
            f"{where}: there is no format_version, so this is not a journal. "
            "A trace of QitOS 0.6 opens in qita, but cannot be rerun, resumed or forked."
        )
    if version > FORMAT_VERSION:
        raise TraceError(
            f"{where}: the format version is {version}, and this QitOS reads up to "
            f"{FORMAT_VERSION}. Upgrade QitOS."
        )


def read_manifest(run_dir: PathLike) -> dict[str, Any]:
    path = Path(run_dir, MANIFEST)
    try:
        manifest = json.loads(path.read_bytes())
    except OSError as error:
        if any(Path(run_dir).glob(f"*/{MANIFEST}")):
            problem = f"{run_dir} is not a run directory. Its runs are {Path(run_dir, '*')}."
            raise TraceError(problem) from error
        raise TraceError(f"{path}: {error.strerror}. Is {run_dir} a run directory?") from error
    except ValueError as error:
        raise TraceError(f"{path}:{getattr(error, 'lineno', 1)}: damaged: {error}") from error
    check_version(
        manifest.get("format_version") if isinstance(manifest, dict) else None, f"{path}:1"
    )
    return dict(manifest)


def read_events(run_dir: PathLike, *, assets: bool = True) -> Iterator[Event]:
    """Each event in order. A torn last line is dropped with a notice; other damage is an error."""
    path = Path(run_dir, EVENTS)
    try:
        stream = path.open("rb")
    except OSError as error:
        raise TraceError(f"{path}: {error.strerror}. Is {run_dir} a run directory?") from error
    with stream:
        for index, line in enumerate(stream):
            where = f"{path}:{index + 1}"
            if not line.endswith(b"\n"):
                log.warning("%s: the last line is incomplete and was dropped.", where)
                return
            event = _parse(line, index, where)
            yield restore_assets(event, Path(run_dir), where) if assets else event


def _parse(line: bytes, index: int, where: str) -> Event:
    try:
        event = json.loads(line)
    except (ValueError, RecursionError) as error:
        raise TraceError(f"{where}: damaged: the line is not JSON.") from error
    if not isinstance(event, dict) or "type" not in event:
        raise TraceError(f"{where}: damaged: the line is not an event.")
    if index == 0:
        check_version(event.get("format_version"), where)
    if event.get("seq") != index:
        raise TraceError(f"{where}: damaged: expected event {index}, found {event.get('seq')}.")
    return event


def is_alive(run_dir: PathLike) -> bool:
    """Whether a process is writing this run. Its lock dies with it, however it dies."""
    try:
        with Path(run_dir, EVENTS).open("rb") as events:
            fcntl.flock(events, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        return False
    return False
