"""One trial: an official run, begun or resumed, and then scored."""

from __future__ import annotations

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from qitos.bench._analysis.archive import LEFT_OUT
from qitos.bench._analysis.outages import child_outage, own_outage
from qitos.bench._analysis.rows import Row
from qitos.bench._contracts import Job, Worker
from qitos.bench._execution import workspace
from qitos.bench._execution.live import LiveEnv
from qitos.bench._execution.scoring import Scoring, failed
from qitos.bench._execution.sharing import Sharing
from qitos.sdk import (
    DivergenceError,
    Engine,
    EngineHook,
    EngineResult,
    Env,
    QitosRuntimeError,
    RunFolder,
    StopReason,
    TraceError,
    TraceWriter,
    describe_error,
    relaying_model_calls,
    resume,
)

_ORPHAN_SECONDS = 5.0

log = logging.getLogger("qitos")


def mute_failed_runs(is_muted: bool = True) -> None:
    """The engine's notice of a failed run names no trial, and the row has it."""
    logging.getLogger("qitos.result").disabled = is_muted


class _Canceller(EngineHook):
    def __init__(self) -> None:
        self.cancelled = threading.Event()
        self.engine: Engine | None = None

    def on_run_start(self, task: str, state: Any, engine: Engine) -> None:
        self.engine = self.engine or engine
        if self.cancelled.is_set():
            engine.cancel()


class LocalWorker(Worker):
    """Runs trials on the calling thread. Every executor ends up here."""

    def __init__(self) -> None:
        self._canceller = _Canceller()

    def run(self, job: Job) -> Row | None:
        """The trial's row, which may be an error's, or None if the worker was cancelled."""
        try:
            row = self._attempt(job)
        except (Exception, SystemExit) as error:
            log.debug("The trial %s failed.", job.id, exc_info=True)
            is_stuck = isinstance(error, TraceError | DivergenceError)
            hint = f" To start this trial anew, delete {job.run_dir}." if is_stuck else ""
            return failed(job.row(), "run", describe_error(error) + hint)
        if row is not None:
            with suppress(OSError):  # it stays unless it is empty
                job.workspace.rmdir()
        return row

    def cancel(self) -> None:
        self._canceller.cancelled.set()
        if engine := self._canceller.engine:
            engine.cancel()

    @property
    def _is_cancelled(self) -> bool:
        return self._canceller.cancelled.is_set()

    def _attempt(self, job: Job) -> Row | None:
        scoring, goes_on = Scoring(job), _can_resume(job.run_dir)
        workspace.put_back(job)  # in case it was killed while it was being scored
        is_over = goes_on and _is_over(job.run_dir) and not scoring.lacking()
        if (scoring.live or job.sample.setup) and not is_over:
            row = self._run_live(job, scoring, goes_on)
        else:
            if not goes_on:
                workspace.remove_files(job)
                workspace.lay_out(job)
            row = self._run_agent(job, goes_on)
        return scoring.scored(row) if row and _awaits_score(row) else row

    def _run_live(self, job: Job, scoring: Scoring, goes_on: bool) -> Row | None:
        """What an agent did in an env that has gone cannot be scored, so it starts anew."""
        live = LiveEnv(job)
        has_acted = goes_on and _has_acted(job.run_dir)
        if has_acted and (_is_over(job.run_dir) or not live.is_restorable):
            log.warning("The trial %s starts anew, because its env has gone.", job.id)
            goes_on = has_acted = False
        if not goes_on:
            workspace.remove_files(job)
        if not has_acted:
            workspace.lay_out(job)
        with live:
            with live.lent() as env:
                row = self._run_agent(job, goes_on, env)
            if not (row and _awaits_score(row) and scoring.live):
                return row
            if live.was_used or not has_acted:
                return self._score_live(job, scoring, row, env)
        return self._run_live(job, scoring, goes_on)  # it ended with no call that restores the env

    def _score_live(self, job: Job, scoring: Scoring, row: Row, env: Env) -> Row | None:
        try:
            workspace.set_aside(job)
            scores = scoring.score_live(row["prediction"], env)
        except Exception as error:
            log.debug("Scoring %s failed.", job.id, exc_info=True)
            return failed(row, "live score", describe_error(error))
        if self._is_cancelled:  # which may have ended the tests
            return None
        scoring.keep(scores)
        return row

    def _run_agent(self, job: Job, goes_on: bool, env: Env | None = None) -> Row | None:
        """The row before it is scored, or that of an outage. None if the run was cancelled."""
        arguments = {"workspace": str(job.workspace), "hooks": [self._canceller], "env": env}
        try:
            with relaying_model_calls(None if job.replies is None else Sharing(job)):
                result = _resume(job, arguments) if goes_on else _begin(job, arguments)
        finally:
            self._canceller.engine = None
        if result.stop_reason == StopReason.CANCELLED_IMMEDIATE and self._is_cancelled:
            return None
        outage = own_outage(job.run_dir) or child_outage(job.run_dir)
        return failed(job.row(result), "run", outage) if outage else job.row(result)


def _begin(job: Job, arguments: dict[str, Any]) -> EngineResult[Any]:
    return job.local_config().run(
        job.sample.task,
        trace=TraceWriter(job.run_dir.parent, job.id),
        run_spec=job.run_spec,
        experiment_spec=job.experiment_spec,
        **arguments,
    )


def _resume(job: Job, arguments: dict[str, Any]) -> EngineResult[Any]:
    job.workspace.mkdir(parents=True, exist_ok=True)  # it was removed if it was empty
    return resume(job.run_dir, config=job.local_config(), **arguments)


def _awaits_score(row: Row) -> bool:
    return "status" not in row["metadata"]


def _can_resume(run_dir: Path) -> bool:
    if not (run_dir / RunFolder.EVENTS).exists() or (run_dir / LEFT_OUT).exists():
        return False
    deadline = time.monotonic() + _ORPHAN_SECONDS
    while RunFolder(run_dir).is_alive():  # the worker of a killed command takes a moment to notice
        if time.monotonic() > deadline:
            raise QitosRuntimeError(f"Another process is running {run_dir}.")
        time.sleep(0.1)
    if not RunFolder(run_dir).has_begun():
        return False
    # What a run made of a child's outage is in its record, so only a new run can do better.
    return not (_has_ended(run_dir) and child_outage(run_dir))


def _has_ended(run_dir: Path) -> bool:
    return RunFolder(run_dir).manifest()["status"] in ("completed", "stopped", "failed")


def _is_over(run_dir: Path) -> bool:
    """Whether the agent has had its go, so that resuming only reads the record."""
    return _has_ended(run_dir) and not own_outage(run_dir)


def _has_acted(run_dir: Path) -> bool:
    """Whether the run has done more than look and ask its model."""
    return any(
        event["type"] == "intent"
        and event["kind"] not in ("model", "setup")
        and (event["kind"], event["name"]) != ("env", "observe")
        for event in RunFolder(run_dir).events(assets=False)
    )
