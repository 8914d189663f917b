"""The experiments of a log directory, each read again only when it has changed."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qitos.bench import Trial
from qitos.bench._analysis.fork_verdicts import VERDICT, read_verdict
from qitos.bench._analysis.results import RECORD, RESULTS, RUNS, is_experiment, read_record
from qitos.bench._experiment.watching import is_in_use
from qitos.qita._experiments.snapshot import PENDING, Entry, Snapshot
from qitos.qita.reading import Json, NotFound, damage_named, is_inside
from qitos.sdk import TraceError

_PREPARED = 4
_PATIENCE = 10  # times as long as a reading took, before a running experiment is read again


@dataclass
class _Kept:
    lock: threading.Lock = field(default_factory=threading.Lock)
    snapshot: Snapshot | None = None
    stamps: Any = None
    fresh_until: float = 0.0


class Experiments:
    """Those at and below ``root``, and the one that ``root`` is a trial or the runs of."""

    def __init__(self, root: str) -> None:
        self._root = root
        self._kept: dict[str, _Kept] = {}
        self.folders: list[str] = []
        """Those below ``root``, as the index last found them."""

    def read(self, folder: str) -> Snapshot:
        home = self._root if is_inside(folder, self._root) else folder
        is_ours = all(is_inside(f"{folder}/{name}", home) for name in (RECORD, RESULTS))
        if not (is_ours and is_experiment(folder)):
            raise NotFound(f"{os.path.relpath(folder, self._root)} is not an experiment.")
        kept = self._kept.setdefault(folder, _Kept())
        with kept.lock, damage_named(folder):
            # The lock first: rows that are read after it was free are the last ones.
            is_running = is_in_use(Path(folder))
            stamps = [is_running, *(_stamp(f"{folder}/{name}") for name in (RECORD, RESULTS))]
            may_wait = is_running and time.monotonic() < kept.fresh_until
            if kept.snapshot is None or (stamps != kept.stamps and not may_wait):
                started = time.monotonic()
                kept.snapshot, kept.stamps = Snapshot(folder, is_running), stamps
                kept.fresh_until = time.monotonic() + _PATIENCE * (time.monotonic() - started)
            return kept.snapshot

    def prepare(self) -> None:
        """Work out the figures of the latest few, before anyone opens them."""
        latest = sorted(self.folders, key=lambda folder: _stamp(f"{folder}/{RESULTS}") or ())
        for snapshot in self.readable(latest[: -_PREPARED - 1 : -1]):
            snapshot.prepare()

    def readable(self, folders: Iterable[str | None]) -> Iterator[Snapshot]:
        """A damaged one is left out, since its own page and its trials' pages tell of that."""
        for folder in dict.fromkeys(filter(None, folders)):
            with suppress(TraceError):
                yield self.read(folder)

    def find(self, run_dir: str) -> tuple[Snapshot, Entry | None] | None:
        """The experiment that a run belongs to, and its row there if it has one."""
        if (owner := _owner(run_dir)) and read_record(Path(owner)):
            snapshot = self.read(owner)
            return snapshot, snapshot.by_run.get(run_dir)
        snapshots = self.readable([owner, *self.folders])  # another tool's rows may name any run
        return next(((s, s.by_run[run_dir]) for s in snapshots if run_dir in s.by_run), None)

    def verdicts(self) -> Callable[[str, Json], str | None]:
        """Gives the verdict of the run that has this folder and row, or None if it is no trial."""
        above = _owner(self._root) or _owner(f"{self._root}/trial")
        snapshots = list(self.readable([above, *self.folders]))
        entries = {run: entry for s in snapshots for run, entry in s.by_run.items()}
        homes = {f"{s.folder}/{RUNS}" for s in snapshots if s.is_planned}

        def verdict(run_dir: str, row: Json) -> str | None:
            is_awaited = run_dir not in entries and run_dir.rpartition("/")[0] in homes
            return verdict_of(entries.get(run_dir) or scored_fork(run_dir, row), row, is_awaited)

        return verdict


def scored_fork(run_dir: str, row: Json) -> Entry | None:
    """The verdict that ``qitos fork`` or ``qitos why`` left in a fork. It is of no arm."""
    if not row["parent"] or os.path.islink(f"{run_dir}/{VERDICT}"):
        return None
    try:
        trial = read_verdict(Path(run_dir))
    except TraceError as error:
        trial = Trial(row["run_id"], 0, None, f"The verdict cannot be read: {error}")
    return Entry("", trial) if trial else None


def verdict_of(entry: Entry | None, row: Json, is_awaited: bool) -> str | None:
    """A run that is going again has outlived its row, and a fork beside a trial awaits none."""
    if row["outcome"] in ("running", "damaged"):
        return None
    if entry:
        return entry.verdict
    return PENDING if is_awaited and row["outcome"] == "completed" and not row["parent"] else None


def _owner(run_dir: str) -> str | None:
    folder, name = os.path.split(os.path.dirname(run_dir))
    return folder if name == RUNS and is_experiment(folder) else None


def _stamp(path: str) -> tuple[int, int, int] | None:
    try:
        found = os.stat(path)
    except FileNotFoundError:
        return None
    return found.st_mtime_ns, found.st_size, found.st_ino
