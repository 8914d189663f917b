"""One trial as a job, and the executors whose workers run it."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qitos.bench._analysis.results import RUNS, WORKSPACES
from qitos.bench._analysis.rows import Row
from qitos.bench._contracts.samples import Sample
from qitos.sdk import (
    MAX_RESULT_CHARS,
    BenchmarkRunResult,
    ExperimentSpec,
    QitosRuntimeError,
    RunFolder,
    RunSpec,
    as_list,
    dumps,
    is_spec,
    normalize_name,
    split_spec,
    to_data,
)

if TYPE_CHECKING:
    from qitos.sdk import Config, EngineResult

_SHARING = ("calls", "shared_calls", "shared_tokens", "shared_cost")


@dataclass
class Job:
    """All that a worker needs for one trial. It can be pickled.

    ``config`` has the sample's env and tools in it. ``scorers`` names the scorers, if there are
    several, and ``scorer`` is then the first. If replies are shared, ``replies`` has those that
    the other arms have got.
    """

    folder: Path
    arm: str
    epoch: int
    sample: Sample
    config: Config
    scorer: Any
    experiment_path: Path
    run_spec: RunSpec
    experiment_spec: ExperimentSpec
    answer_packages: tuple[str, ...] = ()
    scorers: Mapping[str, Any] = field(default_factory=dict)
    replies: Sequence[dict[str, Any]] | None = None

    @property
    def id(self) -> str:
        """Readable, safe as a file name, and distinct even where case is ignored."""
        return _id_of(self.arm, self.sample.task.id, str(self.epoch))

    @property
    def run_dir(self) -> Path:
        return self.folder.joinpath(RUNS, self.id)

    @property
    def workspace(self) -> Path:
        return self.folder.joinpath(WORKSPACES, self.id)

    @property
    def env(self) -> Any:
        """The spec of the trial's env, with its variables filled in. None means the host."""
        return self.local_config().value("env")

    def local_config(self) -> Config:
        """The config with the answers hidden, wherever this machine has installed them."""
        if not (self.answer_packages and self.config.data.get("env")):
            return self.config
        env = self.config.value("env")
        hidden, key = hiding(self.answer_packages, env), "env"
        if hidden == env:
            return self.config
        while "inside" in hidden:
            hidden, key = hidden["inside"], f"{key}.inside"
        return self.config.with_overrides({f"{key}.hide": hidden["hide"]})

    def row(self, result: EngineResult[Any] | None = None) -> Row:
        """The trial's row, before it is scored."""
        spec, metadata = self.experiment_spec, {"arm": self.arm, "epoch": self.epoch}
        row = BenchmarkRunResult(
            self.sample.task.id, spec.benchmark_name or "", spec.benchmark_split or ""
        )
        if (self.run_dir / RunFolder.MANIFEST).exists():
            row.trace_run_dir = f"{RUNS}/{self.id}"
            row.run_spec_ref = f"{row.trace_run_dir}/{RunFolder.MANIFEST}#/run_spec"
        if result is not None:
            row.prediction = to_data(result.final_result, MAX_RESULT_CHARS)
            row.stop_reason, row.steps = result.stop_reason, result.step_count
            row.latency_seconds, row.token_usage = result.runtime_seconds, result.total_tokens
            row.cost = result.cost
            metadata |= {"run_error": result.error} if result.error else {}
            if result.cost is None and result.usage.get("cost"):  # only some calls had a price
                metadata["known_cost"] = result.usage["cost"]
            metadata |= _spent_by_user(result.user_usage)
            if self.replies is not None:
                metadata["sharing"] = {key: result.usage.get(key, 0) for key in _SHARING}
        if about_task := {**self.sample.task.metadata, **self.sample.metadata}:
            metadata["task"] = about_task
        row.metadata = metadata
        return row.to_dict()


@functools.lru_cache(maxsize=4096)
def _id_of(*key: str) -> str:
    words = [re.sub(r"[^A-Za-z0-9_-]+", "_", part)[:40] for part in key]
    digest = hashlib.sha256(dumps(to_data(key)).encode()).hexdigest()
    return f"{'.'.join(words)}-{digest[:12]}".lstrip("-")


def _spent_by_user(usage: Mapping[str, Any]) -> Row:
    spent = {
        "user_tokens": usage.get("total_tokens"),
        "user_cost": usage.get("cost"),
        "user_shared_cost": usage.get("shared_cost"),
        "user_unpriced": usage.get("calls") != usage.get("priced") or None,
    }
    return {key: value for key, value in spent.items() if value is not None}


def hiding(packages: Sequence[str], spec: Any) -> Any:
    """An env's spec. If it is a sandbox, which shows all of this Python, less ``packages``."""
    if not (packages and spec and is_spec(spec)):
        return spec
    name, options = split_spec("env", spec)
    if inside := options.get("inside"):
        hidden = hiding(packages, inside)
        return spec if hidden == inside else {"use": name, **options, "inside": hidden}
    if normalize_name(name) != "sandbox":
        return spec
    found = filter(None, map(importlib.util.find_spec, packages))
    folders = [folder for package in found for folder in package.submodule_search_locations or ()]
    return {"use": name, **options, "hide": [*as_list(options.get("hide")), *folders]}


class WorkerLost(QitosRuntimeError):
    """A worker died during a trial, which is then tried again on a new one."""


class Worker(ABC):
    """Runs one trial at a time."""

    @abstractmethod
    def run(self, job: Job) -> Row | None:
        """Do what ``LocalWorker().run(job)`` does, leaving the trial's files in ``job.folder``."""

    @abstractmethod
    def cancel(self) -> None:
        """From another thread, ask the trial to stop so that it can be resumed."""

    def close(self) -> None:  # noqa: B027
        """Release the worker, alive or not."""


class Executor(ABC):
    """Supplies workers. Retries, limits and ``results.jsonl`` stay with the caller."""

    in_process = False
    """Whether the workers share this process, and so its request-rate limit."""

    def start(self) -> None:  # noqa: B027
        """Connect. Called once, before the first worker is asked for."""

    @abstractmethod
    def worker(self) -> Worker:
        """A new worker. Several threads call this."""

    def close(self) -> None:  # noqa: B027
        """Undo ``start``."""
