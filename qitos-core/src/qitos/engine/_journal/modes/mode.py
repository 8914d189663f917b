"""What a run asks of its mode. The defaults are those of a run with no record to follow."""

from __future__ import annotations

import shutil
import threading
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Protocol

from qitos.checkpoint import Checkpoint
from qitos.core.effects import Effect
from qitos.core.state import StateSchema
from qitos.engine._journal.journal import Journal
from qitos.engine._parts import RunSetup
from qitos.engine.states import RuntimeBudget
from qitos.tracing._files import FORMAT_VERSION, Event
from qitos.tracing._trace import RecordedEffect, Trace
from qitos.tracing._writer import RunFiles, TraceWriter

Snapshot = dict[str, Any]
StepRow = dict[str, Any]


class Recorder(Protocol):
    """Writes the events and the manifest that begin a record, when the mode calls for them."""

    @property
    def notice_on_resume(self) -> str | None: ...
    def write_opening(self) -> None: ...
    def write_starting_point(self, rows: Sequence[StepRow], notes: Sequence[str] = ()) -> None: ...
    def write_resumption(self, resume: Event) -> None: ...


@dataclass(frozen=True)
class Past:
    """The steps before ``step`` of ``trace``, whose world a fork is to have.

    Attributes:
        may_repeat: The caller's word on repeating calls, or None to go by the env's.
        has_files: Whether there are snapshots of the workspace.
        is_ahead: Whether the agent has yet to be shown the last of those steps.
    """

    trace: Trace
    step: int
    may_repeat: bool | None
    has_files: bool
    is_ahead: bool


@dataclass(kw_only=True, eq=False)
class Mode(ABC):
    """Where one run starts from, who answers its effects, and what it writes.

    Attributes:
        snapshot: What is restored over the first state.
        files: The run's files, if they are already open and locked. Else ``writer`` makes them.
        origin: The manifest's ``parent``.
        limits: The fields of the budget that a run which goes on changes.
        is_branch: Whether ``checkpoint`` is not where its thread had come to.
        warnings: Those from before there was a journal.
    """

    snapshot: Snapshot | None = None
    files: RunFiles | None = None
    writer: TraceWriter | None = None
    origin: dict[str, Any] | None = None
    limits: dict[str, Any] = field(default_factory=dict)
    workspace: str | None = None
    former_workspaces: list[str] = field(default_factory=list)
    thread_id: str | None = None
    checkpoint: Checkpoint | None = None
    is_branch: bool = False
    warnings: list[str] = field(default_factory=list)
    cancelled: threading.Event = field(default_factory=threading.Event)
    journal: Journal = field(default_factory=Journal)

    writes: ClassVar[bool] = True
    stands_in_for_unstored: ClassVar[bool] = False

    # Before the first step

    @property
    def recorded_settings(self) -> Mapping[str, Any]:
        return {}

    @property
    def recorded_manifest(self) -> dict[str, Any]:
        return {}

    @property
    def format_version(self) -> int:
        return FORMAT_VERSION

    @property
    def is_turn(self) -> bool:
        return (self.origin or {}).get("relation") == "turn"

    @property
    def is_from_storage(self) -> bool:
        """Whether the task or the state may have lost its secrets on the way here."""
        return self.checkpoint is not None

    @property
    def has_recorded_steps(self) -> bool:
        return False

    def arguments_for(self, limits: dict[str, Any], state_kwargs: dict[str, Any]) -> dict[str, Any]:
        """Take the limits and keywords given for a thread, and give those for ``init_state``."""
        return state_kwargs

    @abstractmethod
    def goes_on_in(self, folder: str) -> bool:
        """Whether the run counts on the files that earlier steps have left in ``folder``."""

    @abstractmethod
    def open(self, recorder: Recorder, agent_name: str) -> None:
        """Give the journal its place, before any of the agent's code runs."""

    @abstractmethod
    def first_budget(self, setup: RunSetup, state: StateSchema) -> RuntimeBudget: ...

    @property
    def past(self) -> Past | None:
        """What led to the first snapshot, in a world that the run does not share."""
        return None

    def first_snapshot(self) -> Snapshot | None:
        return self.snapshot

    def rows_before(self, step: int) -> list[StepRow]:
        """The recorded steps that the run keeps."""
        return []

    @abstractmethod
    def begin(self, recorder: Recorder, rows: Sequence[StepRow]) -> None:
        """The first state is made and restored."""

    def stored_progress(self) -> dict[str, Any]:
        """What the changes that the run writes are changes to."""
        return {}

    def memory_to_rewind(self, stored: dict[str, Any]) -> dict[str, Any] | None:
        return stored

    def memory_to_catch_up(self) -> dict[str, Any] | None:
        return None

    # In a step

    @property
    def is_catching_up(self) -> bool:
        """Whether the run is replaying something that is wholly recorded."""
        return False

    @property
    def resumes(self) -> Sequence[Event]:
        """Each resume that the run meets on its way, this one included."""
        return ()

    def answer(self, path: str, effect: Effect, composite: bool) -> RecordedEffect | None:
        """The record of the effect at ``path``, or None if it is to be made live."""
        return None

    def inherited_result(self, path: str, effect: Effect) -> Event | None:
        """A result to copy into this run's record, in place of making the effect."""
        return None

    def skip(self, path: str) -> list[RecordedEffect]:
        """Take what is recorded inside the composite at ``path``."""
        return []

    def former_name_of(self, model: Any) -> str | None:
        return None

    def has_told_hooks(self, step: int) -> bool:
        return False

    @property
    def keeps_events(self) -> bool:
        return self.writes and not self.is_catching_up

    def add_event(self, event_type: str, data: dict[str, Any]) -> None:
        self.journal.write(event_type, {"data": data})

    def for_child(self, run_dir: Path, recorded: RecordedEffect | None, fresh: Mode) -> Mode:
        """The mode of a child whose record is, or will be, in ``run_dir``."""
        if run_dir.exists():  # a crash left it before the child had done anything
            shutil.rmtree(run_dir)
        fresh.writer = TraceWriter(run_dir.parent, run_dir.name)
        return fresh

    def finish_step(self, step: int, state: dict[str, Any]) -> Event | None:
        """Check a step's outcome. Returns its recorded end, or None if it is to be written."""
        return None

    def has_more_than(self, steps: int) -> bool:
        return False

    def rejoin(self, step: int) -> tuple[Snapshot, list[StepRow]] | None:
        """Where to go on from once an upgrade has led ``step`` astray, and the steps skipped."""
        return None

    # At the end

    @property
    def recorded_end(self) -> Mapping[str, Any]:
        return {}

    def recorded_snapshot(self, step: int) -> Snapshot | None:
        return None

    def is_out_of_time(self, seconds_left: float | None) -> bool:
        return seconds_left is not None and seconds_left <= 0

    def finish_run(self, stop_reason: str, final_result: Any, error: str | None) -> None:
        """Check how a run ended that has made no live effect."""
        return None

    def writes_end(self, stop_reason: str, error: BaseException | None) -> bool:
        return self.writes

    def lacks_summary(self, stop_reason: str) -> bool:
        """Whether the manifest must be written although the journal has its end."""
        return False
