"""The start and end of a run's record: its files, its manifest and its trackers."""

from __future__ import annotations

import logging
import os
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from qitos import __version__
from qitos.core._snapshot import is_plain
from qitos.core.data import to_data
from qitos.engine._journal.upgrade import VERSION_KEY
from qitos.engine._loop.manifest import closing_manifest, opening_manifest, with_places, with_tools
from qitos.engine._parts import RunSetup
from qitos.engine._run.run import Run
from qitos.engine.states import EngineResult, StepRecord
from qitos.plugins._factory import is_spec
from qitos.tracing._files import FORMAT_VERSION, Event
from qitos.tracing._items import pack
from qitos.tracing.processor import SpanStream, TraceInfo

log = logging.getLogger("qitos")


class Recording:
    """The run's mode calls the ``write_`` methods that it needs."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._manifest = run.mode.recorded_manifest
        self._spans: SpanStream | None = None

    @property
    def notice_on_resume(self) -> str | None:
        return self._run.environment.notice_on_resume

    def open(self) -> None:
        """Make the gate ready, before any of the agent's code runs."""
        self._run.mode.open(self, self._run.agent.name)

    def begin(self) -> None:
        """Restore any snapshot over the first state, and record the starting point."""
        run, mode = self._run, self._run.mode
        if snapshot := mode.first_snapshot():
            run.snapshots.restore(snapshot)
        rows = mode.rows_before(run.step_id) if run.step_id else []
        run.position.records += map(StepRecord.from_row, rows)
        mode.begin(self, rows)

    def write_opening(self) -> None:
        run, setup, snapshot = self._run, self._run.setup, self._run.mode.snapshot
        opening = {
            "format_version": FORMAT_VERSION,
            VERSION_KEY: __version__,
            "run_id": run.run_id,
            "first_step": snapshot["step"] if snapshot else 0,
            "task": setup.task if setup.checks_task else setup.task.objective,
            "settings": self._settings(),
            "restored": snapshot is not None,
        }
        run.meter.start_clock()
        plain = {name: value for name, value in run.state_kwargs.items() if is_plain(value)}
        opening["unrecorded_kwargs"] = [name for name in run.state_kwargs if name not in plain]
        run.journal.write("run_start", {**to_data(opening), "state_kwargs": pack(plain)})

    def write_starting_point(
        self, rows: Sequence[dict[str, Any]], notes: Sequence[str] = ()
    ) -> None:
        run = self._run
        run.position.carried.notes += notes
        for row in rows:
            run.journal.add_step(row)
        self._manifest = opening_manifest(run)
        self._announce()
        changes, taken = run.snapshots.take(run.step_id)
        fields = {"run_id": run.run_id, "at": run.step_id, "changes": changes}
        fields |= {
            "budget": dict(vars(run.meter.budget)),
            "max_steps": run.position.state.max_steps,
        }
        fields |= {key: taken[key] for key in ("meter", "results", "env")}
        run.journal.write("snapshot", fields, flush=True)

    def write_resumption(self, resume: Event) -> None:
        run = self._run
        self._manifest = with_places(with_tools(self._manifest, run), run)
        self._manifest["format_version"] = FORMAT_VERSION  # that of the events which follow
        self._manifest |= {"status": "running", "ended_at": None, "summary": None}
        self._announce()
        workspace = to_data(self._workspace())
        run.journal.write("run_resume", {**resume, "workspace": workspace, "step": None})

    def discard(self) -> None:
        """Remove the directory of a run that could not begin, unless it holds a call."""
        run = self._run
        has_calls = any(event["type"] == "intent" for event in run.journal.events)
        if run.journal.run_dir and run.mode.writer and not has_calls:
            run.journal.close()
            if {path.name for path in Path(run.journal.run_dir).iterdir()} <= {"events.jsonl"}:
                shutil.rmtree(run.journal.run_dir)

    def write_end(self, result: EngineResult[Any], traceback: str | None = None) -> None:
        end = {key: getattr(result, key) for key in ("stop_reason", "final_result", "error")}
        end |= {"traceback": traceback} if traceback else {}
        self._run.journal.write("run_end", {**to_data(end), "step": None}, flush=True)

    def close(self, result: EngineResult[Any]) -> None:
        run = self._run
        self._manifest = closing_manifest(self._manifest, run, result)
        try:
            if run.journal.files:
                run.journal.files.write_manifest(self._manifest)
        except OSError as failure:
            log.warning("The manifest of %s could not be updated: %s", run.journal.run_dir, failure)
        if self._spans:
            self._spans.close(self._manifest, time.time())

    def _settings(self) -> dict[str, Any]:
        """What a replay must know of how the run was set up."""
        run, files, setup = self._run, self._run.journal.files, self._run.setup
        type_names = {"output_type": setup.output and setup.output.name}
        type_names["deps"] = setup.deps.type_name
        return {
            "model": to_data(run.profile),
            "model_system_prompt": getattr(run.model, "system_prompt", None),
            "token_counter": run.counter.name,
            "fsync": files is not None and files.fsync,
            "workspace": self._workspace(),
            "former_workspaces": run.environment.former_workspaces,
            "env": run.env and type(run.env).__name__,
            "arguments": _recordable_arguments(run.setup),
            **{name: type_name for name, type_name in type_names.items() if type_name},
        }

    def _workspace(self) -> str | None:
        """A fork's own files move with its directory."""
        workspace, run_dir = self._run.workspace, self._run.journal.run_dir
        if not (workspace and run_dir):
            return workspace
        home = os.path.realpath(run_dir)
        is_inside = workspace.startswith(home + os.sep)
        return os.path.relpath(workspace, home) if is_inside else workspace

    def _announce(self) -> None:
        run = self._run
        if files := run.journal.files:
            run.journal.guarded(lambda: files.write_manifest(self._manifest))
        info = TraceInfo(os.urandom(16).hex(), run.agent.name, self._manifest, run.journal.run_dir)
        self._spans = SpanStream(info, run.setup.settings.trace_processors)
        run.journal.listeners.append(self._spans.add)


def _recordable_arguments(setup: RunSetup) -> dict[str, Any]:
    """The arguments that are data. A replay takes them from the record by default."""
    settings = setup.settings
    single = ("protocol", "parser", "search", "env", "branch_selector")
    recordable = {name: spec for name in single if is_spec(spec := getattr(settings, name))}
    for name in ("critics", "stop_criteria"):
        if (specs := getattr(settings, name)) and all(map(is_spec, specs)):
            recordable[name] = specs
    if setup.output and setup.output.reference:
        recordable["output_type"] = setup.output.reference
    plain = {
        name: getattr(settings, name) for name in ("history_policy", "permissions", "snapshots")
    }
    return dict(to_data(recordable | plain))
