"""Runs what an experiment is missing. Only this process writes rows, and each one once."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from qitos.bench._analysis.results import RESULTS
from qitos.bench._analysis.rows import Row
from qitos.bench._contracts import Executor, Job, Worker, WorkerLost
from qitos.bench._execution.plan import Plan
from qitos.bench._execution.schedule import Schedule, StoppingSchedule
from qitos.bench._execution.scoring import failed, is_error
from qitos.bench._execution.turns import Turns, sharing_arms
from qitos.bench._experiment import folder as folders
from qitos.bench._experiment.file import load_experiment
from qitos.bench._experiment.record import describe, extend_record
from qitos.sdk import PathLike, signals_caught

MAX_ERRORS_IN_A_ROW = 20
FIRST_RETRY_SECONDS = 0.5
MAX_RETRY_SECONDS = 30.0
GRACE_SECONDS = 5.0

log = logging.getLogger("qitos")


@dataclass
class Tally:
    """How far an experiment is. ``done`` includes ``errors``, and ``earlier`` runs' trials.

    ``cost`` is the whole folder's, scoring and simulated users included, and is too low if
    ``unpriced`` trials made a call that has no price. ``stopped`` says why trials were left undone.
    ``skipped`` trials are those that ``stop_early`` has made needless, and ``total`` omits them.
    """

    total: int
    done: int = 0
    earlier: int = 0
    passed: int = 0
    errors: int = 0
    retries: int = 0
    cost: float | None = None
    stopped: str | None = None
    unpriced: int = 0
    skipped: int = 0

    def skip(self, trials: int) -> None:
        self.total, self.skipped = self.total + self.skipped - trials, trials

    def count(self, row: Row) -> None:
        self.done += 1
        self.passed += bool(row.get("success"))
        self.errors += is_error(row)

    def spend(self, row: Row) -> None:
        noted = row["metadata"].get
        is_unpriced = row.get("cost") is None and row.get("token_usage")
        self.unpriced += bool(is_unpriced or noted("scoring_unpriced") or noted("user_unpriced"))
        for cost in (row.get("cost"), *map(noted, ("known_cost", "scoring_cost", "user_cost"))):
            if cost is not None:
                self.cost = (self.cost or 0.0) + cost
        if self.cost is not None and (sharing := row["metadata"].get("sharing")):
            self.cost -= sharing["shared_cost"] + noted("user_shared_cost", 0)


def run_experiment(
    path: PathLike,
    output: PathLike,
    *,
    on_progress: Callable[[Tally], None] | None = None,
    allow_code_changes: bool = False,
    **settings: Any,
) -> Tally:
    """Run the trials that ``output`` lacks. ``settings``, such as ``limit``, replace the file's."""
    experiment, folder = load_experiment(path, **settings), Path(output).absolute()
    options = experiment.settings
    executor: Executor = experiment.build("executor", options.executor)
    processes = 1 if executor.in_process else options.concurrency
    rate = options.requests_per_minute
    plan = Plan(experiment, folder, rate and rate / processes)
    record = describe(experiment, folder, plan.samples, *plan.check())
    with folders.locked(folder):
        extend_record(folder, record, experiment.samples, allow_code_changes)
        schedule = StoppingSchedule(plan) if options.stop_early else Schedule(plan)
        tally = _take_stock(plan, schedule)
        report = on_progress or (lambda tally: None)
        report(tally)
        if tally.done < tally.total:
            with closing(executor), (folder / RESULTS).open("ab") as results:
                executor.start()
                _Crew(executor, plan, schedule, tally, results, report).work()
        if tally.done:
            experiment.benchmark.write_submission(folder)
    return tally


def _take_stock(plan: Plan, schedule: Schedule) -> Tally:
    """Count what is there, and drop the rows of errors that are about to be tried again."""
    tally, task_ids = Tally(len(plan)), {sample.task.id for sample in plan.samples}
    experiment, done, errors = plan.experiment, set(), set()

    def kept() -> Iterator[Row]:
        for row in folders.stored_rows(plan.folder):
            schedule.see(row)
            key = arm, task_id, epoch = folders.key_of(row)
            is_planned = arm in experiment.arms and task_id in task_ids
            if is_planned and epoch < experiment.settings.epochs and key not in done:
                if is_error(row):
                    errors.add(key)
                    continue
                done.add(key)
                tally.count(row)
            tally.spend(row)
            yield row

    folders.replace_rows(plan.folder, kept())
    tally.earlier = tally.done
    schedule.fill(done, errors)
    tally.skip(schedule.skipped)
    return tally


class _Crew:
    """A thread for each worker takes jobs until there are none, or until it must stop."""

    def __init__(
        self,
        executor: Executor,
        plan: Plan,
        schedule: Schedule,
        tally: Tally,
        results: IO[bytes],
        report: Callable[[Tally], None],
    ) -> None:
        self._executor, self._settings = executor, plan.experiment.settings
        self._schedule, self._jobs = schedule, Turns(schedule, sharing_arms(plan))
        self._tally, self._results, self._report = tally, results, report
        self._changed = threading.Condition()
        self._cancelled = threading.Event()
        self._ended = threading.Semaphore(0)
        self._workers: dict[int, Worker] = {}
        self._running = self._errors_in_a_row = 0
        self._failure: BaseException | None = None

    def work(self) -> None:
        size = min(self._settings.concurrency, self._tally.total - self._tally.done)
        # Daemons, so that a call that cannot be cancelled does not hold up an interrupted process.
        threads = [
            threading.Thread(target=self._serve, args=(n,), daemon=True) for n in range(size)
        ]
        with signals_caught(self._cancelled.set):
            for thread in threads:
                thread.start()
            try:
                for _ in threads:
                    self._ended.acquire()  # an interrupted join() would mark its thread as ended
            except KeyboardInterrupt:
                self._cancel()
                deadline = time.monotonic() + GRACE_SECONDS
                for thread in threads:
                    thread.join(max(deadline - time.monotonic(), 0))
                raise
        if self._failure:
            raise self._failure

    def _cancel(self) -> None:
        with self._changed:
            self._cancelled.set()
            self._changed.notify_all()
            workers = list(self._workers.values())
        for worker in workers:
            worker.cancel()

    def _serve(self, slot: int) -> None:
        try:
            if (rate := self._settings.requests_per_minute) and not self._executor.in_process:
                self._cancelled.wait(slot * 60 / rate)  # so that the workers' turns interleave
            while job := self._take():
                self._finish(job, self._run_with_retries(slot, self._jobs.with_replies(job)))
        except BaseException as error:  # raised again on the calling thread
            self._failure = self._failure or error
            self._cancel()
        finally:
            try:
                self._dismiss(slot)
            finally:
                self._ended.release()

    def _take(self) -> Job | None:
        with self._changed:
            while not (self._cancelled.is_set() or self._tally.stopped):
                if self._can_afford_another():
                    job = self._jobs.take()
                    self._running += job is not None
                    may_come = self._jobs.waiting or (self._settings.stop_early and self._running)
                    if job or not may_come:
                        return job
                if self._running:
                    self._changed.wait()
                elif self._tally.done < self._tally.total:
                    cap = self._settings.max_total_cost
                    self._tally.stopped = f"another trial would pass the cost cap of {cap:g}"
                else:
                    break
            return None

    def _can_afford_another(self) -> bool:
        """Trials under way count at the mean cost. Until that is known, one runs at a time."""
        cap, spent = self._settings.max_total_cost, self._tally.cost or 0.0
        scored = self._tally.done - self._tally.errors
        if cap is None or not scored:
            return cap is None or (not self._running and spent < cap)
        return spent + (self._running + 1) * spent / scored <= cap * (1 + 1e-9)

    def _run_with_retries(self, slot: int, job: Job) -> Row | None:
        attempts = 0
        while (row := self._attempt(slot, job)) and is_error(row):
            attempts += 1
            is_last = attempts > self._settings.retries
            outcome = "It is recorded as an error" if is_last else "It will be tried again"
            log.warning("The trial %s failed. %s: %s", job.id, outcome, row["metadata"]["error"])
            if is_last:
                row["metadata"]["attempts"] = attempts
                break
            delay = min(FIRST_RETRY_SECONDS * 2 ** (attempts - 1), MAX_RETRY_SECONDS)
            if self._cancelled.wait(delay):
                return None
            with self._changed:
                self._tally.retries += 1
        return row

    def _attempt(self, slot: int, job: Job) -> Row | None:
        try:
            if slot not in self._workers:
                worker = self._executor.worker()
                with self._changed:
                    self._workers[slot] = worker
            return None if self._cancelled.is_set() else self._workers[slot].run(job)
        except WorkerLost as error:
            self._dismiss(slot)
            return None if self._cancelled.is_set() else failed(job.row(), "run", str(error))

    def _dismiss(self, slot: int) -> None:
        with self._changed:
            worker = self._workers.pop(slot, None)
        if worker:
            worker.close()

    def _finish(self, job: Job, row: Row | None) -> None:
        with self._changed:
            self._jobs.end(job)
            self._running -= 1
            self._changed.notify_all()
            if row is None or self._results.closed:
                return
            self._results.write(folders.line_of(row))
            self._results.flush()
            self._tally.count(row)
            self._tally.spend(row)
            self._schedule.see(row)
            self._tally.skip(self._schedule.skipped)
            self._errors_in_a_row = self._errors_in_a_row + 1 if is_error(row) else 0
            if self._errors_in_a_row >= MAX_ERRORS_IN_A_ROW:
                self._tally.stopped = f"{self._errors_in_a_row} trials in a row ended in error"
            self._report(self._tally)
