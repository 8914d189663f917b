"""An experiment's folder as it was at one moment, and what is worked out from that only once."""

from __future__ import annotations

import os
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from qitos import bench
from qitos.bench._analysis.groups import groups_of
from qitos.bench._analysis.results import RUNS
from qitos.qita._experiments.causes import Cause, causes_of
from qitos.qita._experiments.figures import arm_figures
from qitos.qita.reading import Json

VERDICTS = {True: "right", False: "wrong", None: "error"}
PENDING = "pending"
"""The verdict of a trial whose run has ended, and which has no row yet."""

_FIELDS = 12


@dataclass(slots=True, eq=False)
class Entry:
    """A trial in its arm. ``cause`` is None unless it failed."""

    arm: str
    trial: bench.Trial
    cause: Cause | None = None

    @property
    def verdict(self) -> str:
        return VERDICTS[self.trial.success]


class Snapshot:
    """``entries`` are in the order of task, arm and epoch."""

    def __init__(self, folder: str, is_running: bool) -> None:
        self.folder, self.is_running = folder, is_running
        self.results = bench.read_results(folder)
        self.is_planned = any(arm.planned is not None for arm in self.results.arms.values())
        self.by_task: dict[str, list[Entry]] = {task: [] for task in self.results.task_ids}
        for name, arm in self.results.arms.items():
            for task, trials in arm.by_task().items():
                self.by_task[task] += (Entry(name, trial) for trial in trials)
        self.entries = [entry for entries in self.by_task.values() for entry in entries]
        self.by_run = {e.trial.run_dir: e for e in self.entries if e.trial.run_dir}
        failures = [entry for entry in self.entries if not entry.trial.success]
        for entry, cause in zip(failures, causes_of([e.trial for e in failures]), strict=True):
            entry.cause = cause
        self._comparisons: dict[str, list[bench.Comparison]] = {}
        self._labels: dict[str, dict[int, list[str]]] = {}
        self._values: dict[str, set[str]] = {}

    def prepare(self) -> None:
        """Work out now what its page will ask for."""
        _ = self.figures, self.progress, self.counts, self.is_graded
        self.comparisons(next(iter(self.results.arms), ""))
        for field in self.fields:
            self.values(field)

    @cached_property
    def summaries(self) -> dict[str, bench.ArmSummary]:
        return {name: bench.summarize(arm) for name, arm in self.results.arms.items()}

    @cached_property
    def figures(self) -> Json:
        return arm_figures(self.results, self.summaries)

    @cached_property
    def progress(self) -> Json:
        """``state`` is None for another tool's rows, of which no plan is known."""
        missing = sum(summary.missing for summary in self.summaries.values())
        state = "interrupted" if missing else "finished" if self.is_planned else None
        done = len(self.entries)
        return {
            "state": "running" if self.is_running else state,
            "done": done,
            "total": done + missing,
        }

    @cached_property
    def counts(self) -> dict[str, Counter[Any]]:
        """How many trials have each ``verdict``, ``stop`` reason and ``cause``."""
        return {
            "verdict": Counter(entry.verdict for entry in self.entries),
            "stop": Counter(filter(None, (entry.trial.stop_reason for entry in self.entries))),
            "cause": Counter(filter(None, (entry.cause for entry in self.entries))),
        }

    @cached_property
    def fields(self) -> list[str]:
        """The first names in the tasks' metadata, which the page offers as filters."""
        names = {name: None for entry in self.entries for name in entry.trial.metadata or ()}
        return list(names)[:_FIELDS]

    @cached_property
    def score_names(self) -> list[str]:
        return list({name: None for s in self.summaries.values() for name in s.scores})

    @cached_property
    def is_graded(self) -> bool:
        return any(arm.is_graded for arm in self.results.arms.values())

    def comparisons(self, baseline: str) -> list[bench.Comparison]:
        if baseline not in self._comparisons:
            self._comparisons[baseline] = bench.compare_to_baseline(self.results, baseline)
        return self._comparisons[baseline]

    def labels(self, field: str) -> dict[int, list[str]]:
        """By a trial's ``id()``, the groups that ``--group-by`` puts it in."""
        if field not in self._labels:
            found: dict[int, list[str]] = {}
            for arm in self.results.arms.values():
                for label, group in groups_of(arm, field).items():
                    for trial in group.trials:
                        found.setdefault(id(trial), []).append(label)
            self._labels[field] = found
        return self._labels[field]

    def values(self, field: str) -> set[str]:
        if field not in self._values:
            self._values[field] = {label for own in self.labels(field).values() for label in own}
        return self._values[field]

    def runs_without_a_row(self) -> list[str]:
        """The trials that are under way or were cut off, and any forks that lie beside them."""
        runs = Path(self.folder, RUNS)
        folders = (f"{runs}/{name}" for name in (os.listdir(runs) if runs.is_dir() else ()))
        return sorted(folder for folder in folders if folder not in self.by_run)
