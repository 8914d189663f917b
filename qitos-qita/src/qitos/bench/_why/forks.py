"""Forks of a run, each in a world of its own, and scored as a trial is."""

from __future__ import annotations

import dataclasses
import os
import uuid
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qitos.bench._analysis.fork_verdicts import keep_verdict
from qitos.bench._analysis.outages import child_outage, own_outage
from qitos.bench._analysis.rows import Row
from qitos.bench._contracts import Job
from qitos.bench._execution.scoring import failed, is_error
from qitos.bench._execution.trial import LocalWorker
from qitos.bench._why.outcomes import ScoredFork, ScoredForks
from qitos.bench._why.seeds import seed_for, seeded
from qitos.bench._why.subject import Subject, subject_of, trial_behind
from qitos.bench._why.world import (
    WorldCheck,
    WrongWorld,
    check_repeating,
    check_snapshots,
    copy_unchanged_files,
    has_snapshots,
)
from qitos.sdk import ConfigError, EngineResult, Env, PathLike, StopReason, TraceWriter, fork

MAX_SAMPLES = 10_000

_SPENDING = ("calls", "priced", "cost", "total_tokens")


@dataclass
class _ForkJob(Job):
    places: tuple[Path, Path] = (Path(), Path())

    @property
    def id(self) -> str:
        return self.run_dir.name

    @property
    def run_dir(self) -> Path:
        return self.places[0]

    @property
    def workspace(self) -> Path:
        return self.places[1]


class ForkWorker(LocalWorker):
    """Makes one fork as a trial is made, so that set-up steps and live scorers apply."""

    def __init__(self, subject: Subject, step: int, seed: int | None, **arguments: Any) -> None:
        super().__init__()
        check_snapshots(subject.trace)
        self._subject, self._step = subject, step
        self._arguments = seeded(subject, subject.arguments | arguments, seed)
        self._check = WorldCheck(subject)
        self._result: EngineResult[Any] | None = None
        self._refusal: ConfigError | None = None

    def fork(self, run_dir: Path, workspace: Path) -> ScoredFork:
        """Raises ``ConfigError`` for what no other fork at this step would get past."""
        job = _ForkJob(**vars(self._subject.job), places=(run_dir, workspace))
        row = self.run(job)
        if self._refusal:
            raise self._refusal
        if row is None:
            raise KeyboardInterrupt
        notes, scored = row["metadata"], not is_error(row)
        made = ScoredFork(self._step, str(run_dir), row["success"] if scored else None)
        made.score, made.explanation = row.get("score"), notes.get("explanation")
        made.error = notes.get("error")
        made.differing, made.notes = self._check.differing, self._check.notes
        if self._result:
            keep_verdict(run_dir, made)
        return _with_spending(made, self._result, notes)

    def _run_agent(self, job: Job, goes_on: bool, env: Env | None = None) -> Row | None:
        try:
            result = self._result = self._fork(job, env)
            if problem := self._check.problem:
                raise WrongWorld(f"A fork cannot have the world of step {self._step}. {problem}")
        except ConfigError as error:
            self._refusal = error
            raise
        finally:
            self._canceller.engine = None
        if result.stop_reason == StopReason.CANCELLED_IMMEDIATE:
            return None
        outage = own_outage(job.run_dir) or child_outage(job.run_dir)
        return failed(job.row(result), "run", outage) if outage else job.row(result)

    def _fork(self, job: Job, env: Env | None) -> EngineResult[Any]:
        trace, arguments = self._subject.trace, dict(self._arguments)
        arguments["hooks"] = [*arguments.get("hooks", ()), self._canceller, self._check]
        if env and isinstance(arguments.get("env"), Env):
            raise ConfigError("A set-up step or a scorer needs the env. Give env= as a spec.")
        arguments |= {"env": env} if env else {}
        if self._subject.is_trial and "rebuild" not in arguments:
            check_repeating(self._subject, self._step + ("tool_result" in arguments))
            arguments["rebuild"] = True  # an experiment resets and repeats its envs at will
        if trace.workspace and not (self._subject.is_trial or has_snapshots(trace)):
            copy_unchanged_files(self._subject, job.workspace)
        workspace = job.workspace if trace.workspace else None
        writer = TraceWriter(job.run_dir.parent, job.id)
        return fork(trace.run_dir, step=self._step, trace=writer, workspace=workspace, **arguments)


def scored_forks(
    run_dir: PathLike,
    step: int,
    samples: int = 1,
    *,
    scorer: Any = None,
    expected: Any = None,
    experiment: PathLike | None = None,
    trace_logdir: PathLike | None = None,
    workspace: PathLike | None = None,
    concurrency: int = 4,
    **arguments: Any,
) -> ScoredForks:
    """Fork a run ``samples`` times at ``step``, side by side, and score each fork.

    A trial of an experiment is scored by that experiment's scorer. Any other run needs ``scorer``,
    a spec, and for most scorers ``expected``. Other keywords are those of ``qitos.fork``.
    """
    if not 1 <= samples <= MAX_SAMPLES:
        raise ConfigError(f"samples is from 1 to {MAX_SAMPLES:,}, not {samples}.")
    if workspace and (samples > 1 or (os.path.exists(workspace) and os.listdir(workspace))):
        raise ConfigError(f"{workspace} can hold the files of one fork, if it is new or empty.")
    subject = subject_of(run_dir, scorer, expected, experiment, **arguments)
    folder = Path(trace_logdir or subject.trace.run_dir.parent).absolute()
    names = [f"fork_{step}_{uuid.uuid4().hex[:12]}" for _ in range(samples)]
    seeds = [seed_for(name) if samples > 1 else None for name in names]
    workers = [ForkWorker(subject, step, seed) for seed in seeds]

    def make(worker: ForkWorker, name: str) -> ScoredFork:
        files = Path(workspace).absolute() if workspace else folder / ".workspaces" / name
        return worker.fork(folder / name, files)

    if samples == 1:  # on this thread, where Ctrl-C and a terminal's prompts reach it
        return ScoredForks(step, [make(workers[0], names[0])])
    shares_an_env = isinstance(arguments.get("env"), Env)
    with ThreadPoolExecutor(1 if shares_an_env else concurrency) as pool:
        try:
            return ScoredForks(step, list(pool.map(make, workers, names)))
        finally:
            for worker in workers:
                worker.cancel()


def obstacle_to_scoring(run_dir: PathLike, workspace: PathLike | None) -> str | None:
    """Why a fork of this run cannot be scored as it is. It is empty for a run that is no trial."""
    if trial_behind(run_dir) is None:
        return ""
    if workspace and os.path.exists(workspace) and os.listdir(workspace):
        return f"{workspace} is not empty."
    try:
        subject_of(run_dir)
    except ConfigError as error:
        return str(error)
    return None


def spending(meter: Mapping[str, Any]) -> dict[str, Any]:
    """What the agent and its simulated user have spent together, by a reading of the meter."""
    parts = meter["usage"], meter.get("user_usage", {})
    return {key: sum(part.get(key, 0) for part in parts) for key in _SPENDING}


def _with_spending(made: ScoredFork, result: EngineResult[Any] | None, notes: Row) -> ScoredFork:
    """A fork's totals include the steps that it kept."""
    if result is None:
        return made
    kept = spending(next(e for e in reversed(result.events) if e["type"] == "snapshot")["meter"])
    total = spending({"usage": result.usage, "user_usage": result.user_usage})
    own = {key: total[key] - kept[key] for key in _SPENDING}
    is_priced = own["calls"] == own["priced"] and not notes.get("scoring_unpriced")
    cost = own["cost"] + notes.get("scoring_cost", 0) if is_priced else None
    return dataclasses.replace(made, tokens=own["total_tokens"], cost=cost, result=result)
