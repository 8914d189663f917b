"""Opens a run's journal, runs its loop, and closes everything however the loop ends."""

from __future__ import annotations

import logging
import signal
import time
from pathlib import Path
from typing import Any

from qitos.checkpoint.saver import CheckpointSaver
from qitos.core.data import to_data
from qitos.core.effects import Scope, entered
from qitos.core.errors import ConfigError, RunHalt, TraceError, describe_error
from qitos.core.secrets import redact
from qitos.core.state import StopReason
from qitos.core.task import TaskResult
from qitos.engine.divergence import Diverged
from qitos.engine.journal import JournalFailed
from qitos.engine.loop import run_steps
from qitos.engine.manifest import closing_manifest, opening_manifest, with_tools
from qitos.engine.replay import EndOfRecord, Replay
from qitos.engine.run import Run
from qitos.engine.signals import Interrupted, signals_caught, uninterrupted
from qitos.engine.states import EngineResult, StepRecord
from qitos.engine.stopping import Stop, stop_for
from qitos.tracing.files import FORMAT_VERSION, Event
from qitos.tracing.processor import SpanStream, TraceInfo
from qitos.tracing.trace import Trace
from qitos.tracing.writer import new_run_id

log = logging.getLogger("qitos")

_ANSWERED = (StopReason.SUCCESS, StopReason.FINAL)
_FINE_WITH_AN_ANSWER = (StopReason.AGENT_CONDITION, StopReason.ENV_TERMINAL)


class Lifecycle:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._manifest: dict[str, Any] = {}
        self._spans: SpanStream | None = None

    def execute(self) -> EngineResult[Any]:
        run = self._run
        self._check_prices()
        with signals_caught(run.start.cancelled.set) as signals:
            try:
                stop, error = self._run_to_a_stop()
                with uninterrupted:
                    result = self._close(stop, error)
            finally:
                run.journal.close()
        if signals or isinstance(error, KeyboardInterrupt):
            raise Interrupted(signals[0] if signals else signal.SIGINT, result) from None
        # A halt that is not this run's own doing belongs to its parent as well.
        is_shared = isinstance(error, RunHalt) and run.parent and not self._ends_as_recorded(error)
        if is_shared or isinstance(error, ConfigError | SystemExit):
            assert error is not None
            raise error
        return result

    def _ends_as_recorded(self, error: BaseException) -> bool:
        replay = self._run.replay
        is_end = isinstance(error, EndOfRecord) and replay is not None
        return is_end and getattr(replay, "recorded_stop", None) == StopReason.UNRECOVERABLE_ERROR

    def _check_prices(self) -> None:
        run = self._run
        limit = run.start.limits.get("max_cost") or run.meter.budget.max_cost
        if limit and run.profile and not run.profile.priced:
            raise ConfigError(
                f'max_cost needs a price for the model "{run.profile.name}". '
                "Give the model its prices, or use max_tokens."
            )

    def _run_to_a_stop(self) -> tuple[Stop, BaseException | None]:
        run = self._run
        with uninterrupted:
            self._open()
        try:
            run.hooks.call("on_run_start", run.task.objective, run.state)
            with entered(Scope(run, "setup")):
                run.world.open()
            return run_steps(run), None
        except BaseException as error:  # becomes the run's stop; execute() raises some again
            log.debug("The run %s was cut short.", run.run_id, exc_info=True)
            return stop_for(run, error), error

    def _open(self) -> None:
        run, start = self._run, self._run.start
        files = run.journal.files = start.files or (start.writer and start.writer.create())
        run_dir = files.run_dir if files else start.record and start.record.run_dir
        run.run_dir = run_dir and str(run_dir)
        run.run_id = (
            Path(run_dir).name if run_dir else start.thread_id or new_run_id(run.agent.name)
        )
        if "on_event" in run.hooks.listeners:
            run.journal.listeners.append(lambda event: run.hooks.call("on_event", event))
        if start.record:
            self._open_record(start.record)
        else:
            try:
                self._open_new()
            except JournalFailed as error:
                raise TraceError(str(error)) from error
        store = run.engine.checkpoint_store
        if store is not None and not run.is_rerun:
            thread, durability = start.thread_id or run.run_id, run.engine.checkpoint_durability
            run.saver = CheckpointSaver(store, thread, durability, start.checkpoint)

    def _open_new(self) -> None:
        run, start, journal = self._run, self._run.start, self._run.journal
        if start.snapshot:
            run.progress.restore(start.snapshot)
            if start.mode == "fork" and (notice := self._notice()):
                run.conversation.carried.notes.append(notice)
        run.meter.start_clock()
        self._manifest = opening_manifest(run)
        self._announce()
        opening = {
            "format_version": FORMAT_VERSION,
            "run_id": run.run_id,
            "first_step": run.step_id,
            "task": run.task if run.checks_task else run.task.objective,
            "state_kwargs": run.state_kwargs,
            "settings": run.settings(),
            "restored": start.snapshot is not None,
        }
        journal.write("run_start", to_data(opening))
        if start.trace:
            journal.adopt(start.trace.events_before(run.step_id), copy=True)
            run.progress.written = start.trace.snapshot_at(run.step_id)["progress"]
            for row in self._recall_steps(start.trace):
                journal.add_step(row)
        changes, snapshot = run.progress.take(run.step_id)
        rest = {key: snapshot[key] for key in ("meter", "results", "env")}
        fields = {"run_id": run.run_id, "at": run.step_id, "changes": changes, **rest}
        journal.write("snapshot", fields, flush=True)

    def _open_record(self, trace: Trace) -> None:
        run, start = self._run, self._run.start
        run.run_id, self._manifest = trace.start["run_id"], trace.manifest
        if start.snapshot or trace.start["restored"]:
            run.progress.restore(start.snapshot or trace.snapshot_at(trace.first_step))
            self._recall_steps(trace)
        run.progress.written = None
        run.journal.adopt(trace.events, copy=False)
        replay = run.replay = Replay(trace, run.step_id, resuming=start.mode == "resume")
        run.take_limits_before(run.step_id)
        if replay.resuming:
            resume = {"at": replay.first_untouched_step, "limits": start.limits}
            resume |= {"notice": self._notice(), "dropped": replay.dropped}
            replay.resumes.append(resume)
            run.journal.before_first_write = lambda: self._reopen(trace, resume)

    def _recall_steps(self, trace: Trace) -> list[dict[str, Any]]:
        """Steps before a snapshot are not taken again, so their records come from the trace."""
        rows = [row for row in trace.step_rows() if row["step_id"] < self._run.step_id]
        self._run.records += map(StepRecord.from_row, rows)
        return rows

    def _reopen(self, trace: Trace, resume: Event) -> None:
        """The first change to a resumed run, made once all its record has been found to match."""
        run, journal = self._run, self._run.journal
        assert journal.files is not None
        journal.files.repair(trace.step_rows())
        self._manifest = with_tools(self._manifest, run)
        self._manifest |= {"status": "running", "ended_at": None, "summary": None}
        self._announce()
        journal.write("run_resume", {**resume, "step": None})
        unfinished = trace.steps.get(trace.step_count)
        known = [(e["type"], e.get("data")) for e in unfinished.events] if unfinished else []
        for event_type, data in run.held_events:
            if (event_type, data) not in known:
                journal.write(event_type, {"data": data})

    def _notice(self) -> str | None:
        return getattr(self._run.world.env, "lost_on_resume", None)

    def _announce(self) -> None:
        run = self._run
        self._write_manifest()
        info = TraceInfo(run.run_id, run.agent.name, self._manifest, run.run_dir)
        self._spans = SpanStream(info, run.engine.trace_processors)
        run.journal.listeners.append(self._spans.add)

    def _write_manifest(self) -> None:
        if files := self._run.journal.files:
            self._run.journal.guarded(lambda: files.write_manifest(self._manifest))

    def _close(self, stop: Stop, error: BaseException | None) -> EngineResult[Any]:
        run = self._run
        try:
            run.world.close()
        except Exception as failure:
            log.warning("Teardown failed: %s", redact(describe_error(failure)))
        try:
            if run.saver:
                run.saver.close()
        except Exception as failure:
            stop = stop_for(run, failure)
        if isinstance(error, Diverged):
            raise error
        if run.replay and not (run.world.is_live or isinstance(error, RunHalt | KeyboardInterrupt)):
            run.replay.finish_run(stop.reason, run.state.final_result, stop.error)
        result = self._result(stop)
        if not run.is_rerun and not self._is_unchanged(stop, error):
            result = self._write_end(result)
        if result.error and not isinstance(error, ConfigError) and not run.is_rerun:
            log.error("The run stopped (%s): %s", result.stop_reason, result.error)
        run.hooks.call("on_run_end", result)
        return result

    def _is_unchanged(self, stop: Stop, error: BaseException | None) -> bool:
        """Whether this is a resume that has added nothing to its record."""
        run = self._run
        if not (run.replay and run.journal.before_first_write):
            return False
        return error is not None or stop.reason == run.replay.recorded_stop

    def _write_end(self, result: EngineResult[Any]) -> EngineResult[Any]:
        run = self._run
        end = {key: getattr(result, key) for key in ("stop_reason", "final_result", "error")}
        try:
            run.journal.write("run_end", {**to_data(end), "step": None}, flush=True)
        except JournalFailed as failure:
            result = self._result(stop_for(run, failure))
        self._manifest = closing_manifest(self._manifest, run, result)
        try:
            if run.journal.files:
                run.journal.files.write_manifest(self._manifest)
        except OSError as failure:
            log.warning("The manifest of %s could not be updated: %s", run.run_dir, failure)
        if self._spans:
            self._spans.close(self._manifest, time.time())
        return result

    def _result(self, stop: Stop) -> EngineResult[Any]:
        run, state, meter = self._run, self._run.state, self._run.meter
        state.stop_reason = stop.reason
        has_answer = state.final_result is not None
        success = stop.reason in _ANSWERED or (has_answer and stop.reason in _FINE_WITH_AN_ANSWER)
        seconds = round(meter.now(), 4)
        metrics = {"steps": run.step_id, "total_tokens": meter.total_tokens, **state.metrics}
        snapshot = run.progress.latest
        if snapshot is None and run.replay:
            trace = run.replay.trace
            snapshot = (
                trace.latest if run.step_id == trace.step_count else trace.snapshot_at(run.step_id)
            )
        return EngineResult(
            state=state,
            records=run.records,
            events=run.journal.events,
            step_count=run.step_id,
            task_result=TaskResult(run.task.id, success, stop.reason, state.final_result, metrics),
            runtime_seconds=seconds,
            total_tokens=meter.total_tokens,
            run_id=run.run_id,
            run_dir=run.run_dir,
            critic_traces=run.critic_traces,
            handoff_traces=run.handoff_traces,
            usage=meter.usage,
            cost=meter.cost,
            error=stop.error,
            _snapshot=snapshot,
        )
