"""The modes that follow a run's own record."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from qitos import __version__
from qitos.core.effects import Effect
from qitos.core.errors import QitosRuntimeError
from qitos.core.state import StateSchema, StopReason
from qitos.engine._journal.budget import recorded_budget
from qitos.engine._journal.modes.mode import Mode, Recorder, Snapshot, StepRow
from qitos.engine._journal.replay import EndOfRecord, Replay
from qitos.engine._journal.upgrade import VERSION_KEY, former_name_of_script
from qitos.engine._parts import RunSetup
from qitos.engine.states import RuntimeBudget
from qitos.tracing._files import EVENTS, Event, PathLike, read_events
from qitos.tracing._items import unpack
from qitos.tracing._shared_memory import whole_memory
from qitos.tracing._trace import RecordedEffect, Trace, has_begun
from qitos.tracing._writer import RunFiles


@dataclass(eq=False)
class _Replaying(Mode):
    """``outer`` is the replay of the run that started this one."""

    trace: Trace
    outer: Replay | None = None
    replay: Replay = field(init=False)
    _retried: set[int] = field(default_factory=set, init=False)

    stands_in_for_unstored: ClassVar[bool] = True

    def __post_init__(self) -> None:
        # Tools may have their roots in a workspace that has moved since.
        recorded = self.recorded_settings.get("former_workspaces", ())
        self.former_workspaces = [*self.trace._workspaces, *recorded]

    @property
    def recorded_settings(self) -> Mapping[str, Any]:
        return dict(self.trace.start["settings"])

    @property
    def recorded_manifest(self) -> dict[str, Any]:
        return self.trace.manifest

    @property
    def format_version(self) -> int:
        return int(self.trace.start["format_version"])

    @property
    def is_from_storage(self) -> bool:
        return True

    @property
    def has_recorded_steps(self) -> bool:
        return bool(self.trace.steps)

    def open(self, recorder: Recorder, agent_name: str) -> None:
        journal, trace = self.journal, self.trace
        journal.files = self.files
        journal.run_id, journal.run_dir = trace.start["run_id"], str(trace.run_dir)
        journal.adopt(trace.events, copy=False)
        from_step = self.snapshot["step"] if self.snapshot else trace.first_step
        self.replay = Replay(trace, from_step, self.writes, self.outer)

    def first_budget(self, setup: RunSetup, state: StateSchema) -> RuntimeBudget:
        self.replay.check_model(setup.model)
        # A replay meets each resume on its way, unless it starts beyond it.
        return recorded_budget(self.trace, state, self.snapshot["step"] if self.snapshot else 0)

    def first_snapshot(self) -> Snapshot | None:
        if self.snapshot is None and self.trace.start["restored"]:
            return self.trace.snapshot_at(self.trace.first_step)
        return self.snapshot

    def rows_before(self, step: int) -> list[StepRow]:
        return self.trace.step_rows_before(step)

    def begin(self, recorder: Recorder, rows: Sequence[StepRow]) -> None:
        """The record has its starting point."""

    def stored_progress(self) -> dict[str, Any]:
        return dict(self.trace.latest["progress"])

    def memory_to_rewind(self, stored: dict[str, Any]) -> None:
        return None

    def memory_to_catch_up(self) -> dict[str, Any] | None:
        return whole_memory(self.trace.latest["progress"]["memory"] or {}, self.trace.run_dir)

    @property
    def is_catching_up(self) -> bool:
        return self.replay.is_finished(self.journal.step)

    @property
    def resumes(self) -> Sequence[Event]:
        return self.replay.resumes

    def answer(self, path: str, effect: Effect, composite: bool) -> RecordedEffect | None:
        return self.replay.answer(self.journal.step, path, effect)

    def skip(self, path: str) -> list[RecordedEffect]:
        return self.replay.skip(self.journal.step, path)

    def former_name_of(self, model: Any) -> str | None:
        return former_name_of_script(self.trace, model)

    def finish_step(self, step: int, state: dict[str, Any]) -> Event | None:
        end = self.replay.finish_step(step, state)
        self.replay.step_id = step + 1
        return end

    def has_more_than(self, steps: int) -> bool:
        return steps < self.replay.first_untouched_step

    def rejoin(self, step: int) -> tuple[Snapshot, list[StepRow]] | None:
        """Try the step again from the record's own state. Failing that, take its outcome."""
        replay, skipped = self.replay, []
        if replay.upgrade.notice is None:
            return None
        if step not in self._retried:
            self._retried.add(step)
        elif replay.upgrade.follows(step) and replay.is_finished(step):
            skipped, step = [self.trace.step_rows()[step]], step + 1
        else:
            return None
        replay.go_to(step)
        return self.trace.snapshot_at(step), skipped

    @property
    def recorded_end(self) -> Mapping[str, Any]:
        return self.trace.end or {}

    def recorded_snapshot(self, step: int) -> Snapshot | None:
        trace = self.trace
        return trace.latest if step == trace.step_count else trace.snapshot_at(step)

    def finish_run(self, stop_reason: str, final_result: Any, error: str | None) -> None:
        self.replay.finish_run(stop_reason, final_result, error)


class Rerun(_Replaying):
    """Answers every effect from the record, and writes nothing."""

    writes: ClassVar[bool] = False

    def goes_on_in(self, folder: str) -> bool:
        return False

    def first_budget(self, setup: RunSetup, state: StateSchema) -> RuntimeBudget:
        budget = super().first_budget(setup, state)
        if not self.trace.resumes:
            vars(budget).update(self.limits)  # a new limit differs only if the run meets it
        return budget

    def answer(self, path: str, effect: Effect, composite: bool) -> RecordedEffect | None:
        recorded = super().answer(path, effect, composite)
        if recorded and recorded.result is None and not composite:
            raise EndOfRecord
        return recorded

    def for_child(self, run_dir: Path, recorded: RecordedEffect | None, fresh: Mode) -> Mode:
        if recorded and (recorded.result or _has_begun(run_dir)):
            return Rerun(Trace(run_dir), self.replay)
        raise EndOfRecord

    def is_out_of_time(self, seconds_left: float | None) -> bool:
        return bool(self.replay.recorded_stop == StopReason.BUDGET_TIME)


@dataclass(eq=False)
class Resume(_Replaying):
    """Answers from the record until it ends, and then goes live in the same trace."""

    _held: list[tuple[int | None, str, dict[str, Any]]] = field(default_factory=list, init=False)

    @classmethod
    def of(cls, run_dir: PathLike, outer: Replay | None = None) -> Resume:
        files = RunFiles.reopen(run_dir)  # first, so that nobody writes after the record is read
        try:
            trace = Trace(run_dir)
            files.fsync = trace.start["settings"]["fsync"]
            return cls(trace, outer, files=files)
        except BaseException:
            files.close()
            raise

    def arguments_for(self, limits: dict[str, Any], state_kwargs: dict[str, Any]) -> dict[str, Any]:
        self.limits = limits
        return {**unpack(self.trace.start["state_kwargs"]), **state_kwargs}

    def goes_on_in(self, folder: str) -> bool:
        is_finished = self.trace.manifest["status"] == "completed"
        return self.has_recorded_steps and not (is_finished or self.is_branch)

    def open(self, recorder: Recorder, agent_name: str) -> None:
        super().open(recorder, agent_name)
        resume = {"at": self.replay.first_untouched_step, "limits": self.limits}
        resume |= {"notice": recorder.notice_on_resume, "dropped": self.replay.dropped}
        resume |= {VERSION_KEY: __version__}
        self.replay.resumes.append(resume)
        self.journal.before_first_write = lambda: self._reopen(recorder, resume)

    def has_told_hooks(self, step: int) -> bool:
        return self.replay.is_finished(step)

    def add_event(self, event_type: str, data: dict[str, Any]) -> None:
        if self._is_unchanged:  # it may yet diverge
            self._held.append((self.journal.step, event_type, data))
        else:
            super().add_event(event_type, data)

    def for_child(self, run_dir: Path, recorded: RecordedEffect | None, fresh: Mode) -> Mode:
        if not (recorded and (recorded.result or _has_begun(run_dir))):
            return super().for_child(run_dir, recorded, fresh)
        # If this run has used the child's outcome, or gone on without it, that must not change.
        is_settled = recorded.result or self.is_catching_up
        return Rerun(Trace(run_dir), self.replay) if is_settled else Resume.of(run_dir, self.replay)

    def rejoin(self, step: int) -> tuple[Snapshot, list[StepRow]] | None:
        if found := super().rejoin(step):
            self._held = [event for event in self._held if event[0] is None]
        return found

    def writes_end(self, stop_reason: str, error: BaseException | None) -> bool:
        recorded = self.replay.recorded_stop
        is_agents_crash = isinstance(error, Exception) and not isinstance(error, QitosRuntimeError)
        if not self._is_unchanged or (is_agents_crash and recorded is None):
            return True
        return error is None and stop_reason != recorded

    def lacks_summary(self, stop_reason: str) -> bool:
        """The run was killed between its last event and its manifest."""
        has_ended_alike = stop_reason == self.replay.recorded_stop
        return has_ended_alike and self.trace.manifest.get("summary") is None

    @property
    def _is_unchanged(self) -> bool:
        return self.journal.before_first_write is not None

    def _reopen(self, recorder: Recorder, resume: Event) -> None:
        """The first change to the record, made once all of it has been found to match."""
        assert self.files is not None
        self.files.repair(self.trace.step_rows())
        recorder.write_resumption(resume)
        if notice := self.replay.upgrade.notice:
            self.add_event("warning", {"message": notice})
        unfinished = self.trace.steps.get(self.trace.step_count)
        known = [(e["type"], e.get("data")) for e in unfinished.events] if unfinished else []
        for _, event_type, data in self._held:
            if (event_type, data) not in known:
                self.add_event(event_type, data)


def _has_begun(run_dir: Path) -> bool:
    return (run_dir / EVENTS).exists() and has_begun(list(read_events(run_dir)))
