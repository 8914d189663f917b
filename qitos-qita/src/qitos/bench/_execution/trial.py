"""One trial: an official run, begun or resumed, and then scored."""

from __future__ import annotations

import logging
import shutil
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from qitos.bench._analysis.outages import child_outage, own_outage
from qitos.bench._analysis.results import Row
from qitos.bench._contracts import Job, Score, Submission, Worker
from qitos.bench._experiment.file import build_component
from qitos.config.replay import resume
from qitos.core.data import to_data
from qitos.core.errors import QitosRuntimeError, TraceError, describe_error
from qitos.core.state import StopReason
from qitos.engine.divergence import DivergenceError
from qitos.engine.engine import Engine
from qitos.engine.hooks import EngineHook
from qitos.engine.states import EngineResult
from qitos.tracing.files import EVENTS, is_alive, read_events, read_manifest
from qitos.tracing.trace import has_begun
from qitos.tracing.writer import TraceWriter

_MAX_NOTE_CHARS = 4000
_ORPHAN_SECONDS = 5.0
_SCORE_KEYS = ("status", "error", "stage", "attempts", "explanation", "scoring_cost")

log = logging.getLogger("qitos")


def mute_failed_runs(is_muted: bool = True) -> None:
    """The engine's notice of a failed run names no trial, and the row has it."""
    logging.getLogger("qitos.result").disabled = is_muted


def failed(row: Row, stage: str, error: str) -> Row:
    """``row`` as an infrastructure failure, in the ``run`` or the ``score`` stage."""
    notes = {"status": "error", "stage": stage, "error": to_data(error, _MAX_NOTE_CHARS)}
    return _with_outcome(row, False, notes)


def is_error(row: Row) -> bool:
    return bool(row["metadata"].get("status") == "error")


def scored(row: Row, job: Job) -> Row:
    sample, env = job.sample, job.config.data.get("env")
    try:
        env = env and job.local_config().value("env")
        if env is None and sample.task.env_spec:
            env = {"use": sample.task.env_spec.type, **sample.task.env_spec.config}
        scorer = build_component("scorer", job.scorer, job.experiment_path)
        score = scorer.score(
            Submission(sample, row["prediction"], str(job.workspace), str(job.run_dir), env)
        )
        score = Score(score) if isinstance(score, bool) else score
        if not (isinstance(score, Score) and score.success in (True, False)):
            raise TypeError(f"a scorer returns True, False or a Score of one, not {score!r}")
    except Exception as error:
        log.debug("Scoring %s failed.", job.id, exc_info=True)
        return failed(row, "score", describe_error(error))
    notes = {"status": "scored", "explanation": score.explanation, "scoring_cost": score.cost}
    notes = to_data({key: value for key, value in notes.items() if value}, _MAX_NOTE_CHARS)
    return _with_outcome(row, bool(score.success), notes)


def _with_outcome(row: Row, success: bool, notes: Row) -> Row:
    kept = {key: value for key, value in row["metadata"].items() if key not in _SCORE_KEYS}
    return row | {"success": success, "metadata": kept | notes}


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
            result = self._run_agent(job)
            if result.stop_reason == StopReason.CANCELLED_IMMEDIATE and self._is_cancelled:
                return None
            outage = own_outage(job.run_dir) or child_outage(job.run_dir)
        except (Exception, SystemExit) as error:
            log.debug("The trial %s failed.", job.id, exc_info=True)
            is_stuck = isinstance(error, TraceError | DivergenceError)
            hint = f" To start this trial anew, delete {job.run_dir}." if is_stuck else ""
            return failed(job.row(), "run", describe_error(error) + hint)
        finally:
            self._canceller.engine = None
        row = failed(job.row(result), "run", outage) if outage else scored(job.row(result), job)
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

    def _run_agent(self, job: Job) -> EngineResult[Any]:
        arguments: dict[str, Any] = {"workspace": str(job.workspace), "hooks": [self._canceller]}
        if _can_resume(job.run_dir):
            return resume(job.run_dir, config=job.local_config(), **arguments)
        _start_afresh(job)
        return job.local_config().run(
            job.sample.task,
            trace=TraceWriter(job.run_dir.parent, job.id),
            run_spec=job.run_spec,
            experiment_spec=job.experiment_spec,
            **arguments,
        )


def _can_resume(run_dir: Path) -> bool:
    if not (run_dir / EVENTS).exists():
        return False
    deadline = time.monotonic() + _ORPHAN_SECONDS
    while is_alive(run_dir):  # the worker of a killed command takes a moment to notice
        if time.monotonic() > deadline:
            raise QitosRuntimeError(f"Another process is running {run_dir}.")
        time.sleep(0.1)
    if not has_begun(list(read_events(run_dir, assets=False))):
        return False
    # What a run made of a child's outage is in its record, so only a new run can do better.
    has_ended = read_manifest(run_dir)["status"] in ("completed", "stopped", "failed")
    return not (has_ended and child_outage(run_dir))


def remove_files(job: Job) -> None:
    for folder in (job.run_dir, job.workspace):
        if folder.exists():
            shutil.rmtree(folder)


def _start_afresh(job: Job) -> None:
    remove_files(job)
    job.workspace.mkdir(parents=True)
    for name, content in job.sample.files.items():
        path = job.workspace / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        if content[:2] in ("#!", b"#!"):
            path.chmod(0o755)
