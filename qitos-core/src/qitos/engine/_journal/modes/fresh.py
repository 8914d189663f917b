"""The modes that write a new record."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from qitos.core.data import to_data
from qitos.core.effects import Effect
from qitos.core.errors import ConfigError
from qitos.core.state import StateSchema
from qitos.engine._journal.budget import apply_limits, new_budget, recorded_budget
from qitos.engine._journal.edits import Edit
from qitos.engine._journal.modes.mode import Mode, Past, Recorder, StepRow
from qitos.engine._journal.upgrade import (
    former_name_of_script,
    is_of_another_version,
    is_same_value,
)
from qitos.engine._parts import RunSetup
from qitos.engine.states import RuntimeBudget
from qitos.tracing._files import Event
from qitos.tracing._shared_memory import whole_memory
from qitos.tracing._trace import INIT_SCOPE, Trace
from qitos.tracing._writer import new_run_id


class Live(Mode):
    """Makes every effect. A next turn, or a start from an older checkpoint, has a snapshot."""

    def goes_on_in(self, folder: str) -> bool:
        has_steps = self.checkpoint and self.snapshot and self.snapshot["step"]
        return bool(has_steps) and not self.is_branch

    def open(self, recorder: Recorder, agent_name: str) -> None:
        journal = self.journal
        journal.files = self.files or (self.writer.create() if self.writer else None)
        if journal.files:
            journal.run_id, journal.run_dir = journal.files.run_dir.name, str(journal.files.run_dir)
        else:
            journal.run_id = self.thread_id or new_run_id(agent_name)
        recorder.write_opening()

    def first_budget(self, setup: RunSetup, state: StateSchema) -> RuntimeBudget:
        return new_budget(setup, state)

    def begin(self, recorder: Recorder, rows: Sequence[StepRow]) -> None:
        recorder.write_starting_point(rows)


@dataclass(eq=False)
class Fork(Live):
    """Restores a snapshot from its parent's ``trace``, and is live from ``step`` on."""

    trace: Trace
    step: int
    rebuild: bool | None = None
    edit: Edit | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        trace, step = self.trace, self.step
        self.snapshot = trace.snapshot_at(step) if 0 <= step <= trace.step_count else None
        if not self.snapshot or not self.snapshot["progress"]:
            raise ConfigError(
                f"{trace.run_dir} has {trace.step_count} steps, so it cannot be forked at "
                f"step {step}."
            )
        was_edited = "tool_result" in (trace.manifest["parent"] or {}).get("edit", ())
        if was_edited and step == trace.first_step:  # its record has no world from before the step
            raise ConfigError(
                f"A result of step {step} was replaced. Fork this run's parent there."
            )
        parent = {"run_id": trace.start["run_id"], "run_dir": str(trace.run_dir), "step": step}
        self.origin = {"relation": "fork", **parent}
        self.former_workspaces = [*trace.start["settings"]["former_workspaces"], *trace._workspaces]

    def take(self, edit: Edit) -> None:
        assert self.snapshot is not None and self.origin is not None
        self.edit, self.origin["edit"] = edit, edit.description
        world = self.trace.snapshot_at(edit.world_step)
        self.snapshot |= {key: world[key] for key in ("env", "files") if key in world}

    @property
    def past(self) -> Past:
        step = self.edit.world_step if self.edit else self.step
        has_files = any("files" in event for event in self.trace.events)
        return Past(self.trace, step, self.rebuild, has_files, is_ahead=step > self.step)

    @property
    def is_from_storage(self) -> bool:
        return True

    def goes_on_in(self, folder: str) -> bool:
        return folder == self.trace.workspace and folder != self.workspace

    def open(self, recorder: Recorder, agent_name: str) -> None:
        super().open(recorder, agent_name)
        self.journal.adopt(self.trace.events_before(self.step), copy=True)

    def first_budget(self, setup: RunSetup, state: StateSchema) -> RuntimeBudget:
        budget = recorded_budget(self.trace, state, math.inf)
        apply_limits(budget, state, self.limits)
        return budget

    def rows_before(self, step: int) -> list[StepRow]:
        return self.trace.step_rows_before(step)

    def begin(self, recorder: Recorder, rows: Sequence[StepRow]) -> None:
        recorder.write_starting_point(rows, [*filter(None, [recorder.notice_on_resume])])

    def stored_progress(self) -> dict[str, Any]:
        return dict(self.trace.snapshot_at(self.step)["progress"])

    def memory_to_rewind(self, stored: dict[str, Any]) -> dict[str, Any] | None:
        return whole_memory(stored, self.trace.run_dir)

    def inherited_result(self, path: str, effect: Effect) -> Event | None:
        """A fork runs ``init_state`` again, but repeats no call that its parent made there."""
        if not path.startswith(f"{INIT_SCOPE}/"):
            return self.edit.result_for(path, effect) if self.edit else None
        made = self.trace.effects.get(path)
        if not (self.step and made and made.result and "value" in made.result):
            return None
        old, new = self.trace.request(made.intent), to_data(effect.request)
        is_same = old == new or (is_of_another_version(self.trace) and is_same_value(old, new))
        return made.result if is_same else None

    def finish_step(self, step: int, state: dict[str, Any]) -> None:
        if self.edit and not self.edit.is_made:
            raise self.edit.refusal()

    def former_name_of(self, model: Any) -> str | None:
        return former_name_of_script(self.trace, model)
