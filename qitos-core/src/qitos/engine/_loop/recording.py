"""The start and end of a run's record: its files, its manifest and its trackers."""

from __future__ import annotations

import logging
import os
import shutil
import time
from pathlib import Path
from typing import Any

from qitos import __version__
from qitos.core._snapshot import is_plain
from qitos.core.data import to_data
from qitos.engine._journal.replay import Replay
from qitos.engine._journal.upgrade import VERSION_KEY
from qitos.engine._loop.manifest import closing_manifest, opening_manifest, with_places, with_tools
from qitos.engine._run.run import Run
from qitos.engine.states import EngineResult, StepRecord
from qitos.tracing._files import FORMAT_VERSION, Event
from qitos.tracing._items import pack
from qitos.tracing._trace import Trace
from qitos.tracing._writer import new_run_id
from qitos.tracing.processor import SpanStream, TraceInfo

log = logging.getLogger("qitos")


class Recording:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._manifest: dict[str, Any] = {}
        self._spans: SpanStream | None = None

    def open(self) -> None:
        """Make the gate ready, before any of the agent's code runs."""
        run, start = self._run, self._run.start
        files = run.journal.files = start.files or (start.writer.create() if start.writer else None)
        run_dir = files.run_dir if files else start.record.run_dir if start.record else None
        run.run_dir = str(run_dir) if run_dir else None
        if "on_event" in run.hooks.listeners:
            run.journal.listeners.append(lambda event: run.hooks.call("on_event", event))
        if start.record:
            self._open_record(start.record)
        else:
            run.run_id = run_dir.name if run_dir else start.thread_id or new_run_id(run.agent.name)
            self._open_new()

    def begin(self) -> None:
        """Restore any snapshot over the first state, and record the starting point."""
        run, start = self._run, self._run.start
        snapshot = start.snapshot
        if snapshot is None and start.record and start.record.start["restored"]:
            snapshot = start.record.snapshot_at(start.record.first_step)
        if snapshot:
            run.progress.restore(snapshot)
        rows = start.trace.step_rows() if start.trace and run.step_id else []
        rows = [row for row in rows if row["step_id"] < run.step_id]
        run.records += map(StepRecord.from_row, rows)
        if start.record:
            run.progress.written = None
            return
        if start.trace:
            run.progress.written = start.trace.snapshot_at(run.step_id)["progress"]
            run.conversation.carried.notes += filter(None, [run.world.notice_on_resume])
        for row in rows:
            run.journal.add_step(row)
        self._manifest = opening_manifest(run)
        self._announce()
        changes, taken = run.progress.take(run.step_id)
        fields = {"run_id": run.run_id, "at": run.step_id, "changes": changes}
        fields |= {"budget": dict(vars(run.meter.budget)), "max_steps": run.state.max_steps}
        fields |= {key: taken[key] for key in ("meter", "results", "env")}
        run.journal.write("snapshot", fields, flush=True)

    def discard(self) -> None:
        """Remove the directory of a run that could not begin, unless it holds a call."""
        run = self._run
        has_calls = any(event["type"] == "intent" for event in run.journal.events)
        if run.run_dir and run.start.writer and not has_calls:
            run.journal.close()
            if {path.name for path in Path(run.run_dir).iterdir()} <= {"events.jsonl"}:
                shutil.rmtree(run.run_dir)

    def write_end(self, result: EngineResult[Any]) -> None:
        end = {key: getattr(result, key) for key in ("stop_reason", "final_result", "error")}
        self._run.journal.write("run_end", {**to_data(end), "step": None}, flush=True)

    def close(self, result: EngineResult[Any]) -> None:
        run = self._run
        self._manifest = closing_manifest(self._manifest, run, result)
        try:
            if run.journal.files:
                run.journal.files.write_manifest(self._manifest)
        except OSError as failure:
            log.warning("The manifest of %s could not be updated: %s", run.run_dir, failure)
        if self._spans:
            self._spans.close(self._manifest, time.time())

    def _open_new(self) -> None:
        run, start = self._run, self._run.start
        first_step = start.snapshot["step"] if start.snapshot else 0
        opening = {
            "format_version": FORMAT_VERSION,
            VERSION_KEY: __version__,
            "run_id": run.run_id,
            "first_step": first_step,
            "task": run.task if run.checks_task else run.task.objective,
            "settings": run.settings(),
            "restored": start.snapshot is not None,
        }
        run.meter.start_clock()
        plain = {name: value for name, value in run.state_kwargs.items() if is_plain(value)}
        opening["unrecorded_kwargs"] = [name for name in run.state_kwargs if name not in plain]
        run.journal.write("run_start", {**to_data(opening), "state_kwargs": pack(plain)})
        if start.trace:
            run.journal.adopt(start.trace.events_before(first_step), copy=True)

    def _open_record(self, trace: Trace) -> None:
        run, start = self._run, self._run.start
        run.run_id, self._manifest = trace.start["run_id"], trace.manifest
        run.journal.adopt(trace.events, copy=False)
        from_step = start.snapshot["step"] if start.snapshot else trace.first_step
        outer = run.parent.replay if run.parent else None
        replay = run.replay = Replay(trace, from_step, start.mode == "resume", outer)
        if replay.resuming:
            resume = {"at": replay.first_untouched_step, "limits": start.limits}
            resume |= {"notice": run.world.notice_on_resume, "dropped": replay.dropped}
            resume |= {VERSION_KEY: __version__}
            replay.resumes.append(resume)
            run.journal.before_first_write = lambda: self._reopen(trace, resume)

    def _reopen(self, trace: Trace, resume: Event) -> None:
        """The first change to a resumed run, made once all its record has been found to match."""
        run, journal = self._run, self._run.journal
        assert journal.files is not None
        journal.files.repair(trace.step_rows())
        self._manifest = with_places(with_tools(self._manifest, run), run)
        self._manifest["format_version"] = FORMAT_VERSION  # that of the events which follow
        self._manifest |= {"status": "running", "ended_at": None, "summary": None}
        self._announce()
        workspace = to_data(run._recorded_workspace())
        journal.write("run_resume", {**resume, "workspace": workspace, "step": None})
        if notice := run.replay and run.replay.upgrade.notice:
            journal.write("warning", {"data": {"message": notice}})
        unfinished = trace.steps.get(trace.step_count)
        known = [(e["type"], e.get("data")) for e in unfinished.events] if unfinished else []
        for event_type, data in run.held_events:
            if (event_type, data) not in known:
                journal.write(event_type, {"data": data})

    def _announce(self) -> None:
        run = self._run
        if files := run.journal.files:
            run.journal.guarded(lambda: files.write_manifest(self._manifest))
        info = TraceInfo(os.urandom(16).hex(), run.agent.name, self._manifest, run.run_dir)
        self._spans = SpanStream(info, run.engine.trace_processors)
        run.journal.listeners.append(self._spans.add)
