"""Writes one run's directory."""

from __future__ import annotations

import fcntl
import itertools
import os
import re
import time
from collections.abc import Iterable, Mapping
from contextlib import closing
from datetime import datetime
from io import FileIO
from pathlib import Path
from typing import Any

from qitos.core._plain_json import encode_line
from qitos.core._unshared import Folder, unshared
from qitos.core.errors import ConfigError, TraceError
from qitos.tracing._assets import lift_assets, may_hold_assets, write_atomically
from qitos.tracing._files import EVENTS, MANIFEST, STEPS, PathLike
from qitos.tracing._logs import Logs, crowd

# JSON may hold these as they are, but str.splitlines() would break a line at them.
_LINE_SEPARATORS = {c.encode(): f"\\u{ord(c):04x}".encode() for c in "\x85\u2028\u2029"}
_VIEWER_SECONDS = 0.2  # a viewer holds the lock for an instant, to see if the run is alive
_COMMANDS_SECONDS = 60.0


def new_run_id(prefix: str) -> str:
    safe_prefix = re.sub(r"[^\w.-]+", "_", prefix).lstrip(".")[:100] or "agent"
    return f"{safe_prefix}_{datetime.now():%Y%m%d_%H%M%S_%f}"


class TraceWriter:
    """Says where a run's trace goes: ``output_dir/run_id``.

    A trace is never overwritten: if that directory holds one, ``-2``, ``-3``... is added to the
    id. A trace survives the death of its process; with ``fsync``, that of the machine too.
    """

    def __init__(
        self, output_dir: PathLike, run_id: str | None = None, fsync: bool = False
    ) -> None:
        self.output_dir = os.path.abspath(os.path.expanduser(output_dir))
        self.run_id = run_id or new_run_id("run")
        self.fsync = fsync
        if os.sep in self.run_id or self.run_id in (".", ".."):
            raise ConfigError(f'A run id is the name of one folder, not "{self.run_id}".')

    @property
    def run_dir(self) -> str:
        return os.path.join(self.output_dir, self.run_id)

    def create(self) -> RunFiles:
        for attempt in itertools.count(1):
            run_dir = Path(self.run_dir + ("" if attempt == 1 else f"-{attempt}"))
            try:
                run_dir.mkdir(parents=True, exist_ok=True)
                return RunFiles(run_dir, "xb", self.fsync)
            except OSError as error:
                if not (run_dir / EVENTS).exists():  # else another run has the name
                    raise TraceError(f"Cannot write a trace in {run_dir}: {error}") from error
        raise AssertionError("unreachable")


class RunFiles:
    """The files of a run. Until they are closed, their lock marks the run as alive."""

    def __init__(self, run_dir: Path, mode: str, fsync: bool = False) -> None:
        self.run_dir = run_dir
        self.fsync = fsync
        self._pending: list[bytes] = []
        with crowd.turn:
            events = unshared(lambda: FileIO(run_dir / EVENTS, mode))
            if not _lock(events, _VIEWER_SECONDS):
                events.close()
                raise TraceError(f"The run {run_dir} is still running. Stop it first, or fork it.")
            self._logs = Logs(run_dir, events)

    @classmethod
    def reopen(cls, run_dir: PathLike) -> RunFiles:
        """Take over a stopped run once its commands have ended. Nothing changes until a write."""
        try:
            files = cls(Path(run_dir).absolute(), "r+b")
            with closing(unshared(lambda: Folder(run_dir))) as folder:
                if _lock(folder, _COMMANDS_SECONDS):  # the wardens of its commands hold this one
                    return files
            files.close()
            raise TraceError(f"The commands of the run {run_dir} have not ended yet. Try again.")
        except OSError as error:
            raise TraceError(f"Cannot open the run {run_dir}: {error}") from error

    @property
    def is_empty(self) -> bool:
        return (self.run_dir / EVENTS).stat().st_size == 0

    def repair(self, steps: Iterable[Mapping[str, Any]]) -> None:
        """Drop a torn last event, and make ``steps.jsonl`` agree with the events again."""
        lines = b"".join(map(self._line, steps))
        with self._logs.turn():
            whole = (self.run_dir / EVENTS).read_bytes().rfind(b"\n") + 1
            write_atomically(self.run_dir / STEPS, lines)
        self._logs.cut_events(whole)

    def add_event(self, event: Mapping[str, Any], flush: bool) -> None:
        """Without ``flush``, the event waits for the next one that has it."""
        self._pending.append(self._line(event))
        if flush:
            lines, self._pending = b"".join(self._pending), []
            self._logs.append(EVENTS, lines, self.fsync)

    def add_step(self, row: Mapping[str, Any]) -> None:
        self._logs.append(STEPS, self._line(row))

    def write_manifest(self, manifest: Mapping[str, Any]) -> None:
        self._logs.append(STEPS, b"")  # so that a run with no steps has the file
        with self._logs.turn():
            write_atomically(self.run_dir / MANIFEST, encode_line(manifest) + b"\n")

    def close(self) -> None:
        self._logs.close()

    def _line(self, row: Any) -> bytes:
        line = encode_line(row)
        if may_hold_assets(line):
            with self._logs.turn():
                line = encode_line(lift_assets(row, self.run_dir))
        if not line.isascii():
            for separator, escape in _LINE_SEPARATORS.items():
                line = line.replace(separator, escape)
        return line + b"\n"


def _lock(file: FileIO | Folder, seconds: float) -> bool:
    """Whether the file could be locked within ``seconds``."""
    for _ in range(round(seconds / 0.01)):
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            time.sleep(0.01)
        else:
            return True
    return False
