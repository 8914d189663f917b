"""A run's use of the agent's memory, which other runs may share."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qitos.core.data import to_data
from qitos.core.effects import Effect
from qitos.core.errors import UnknownOutcomeError
from qitos.core.memory import MemoryRecord
from qitos.core.snapshot import clone
from qitos.engine.progress import own_copy, restore_component, snapshot_component

if TYPE_CHECKING:
    from qitos.engine.run import Run


class Recall:
    """Only a memory kept in the process is in snapshots, and no run's records are ever erased."""

    def __init__(self, run: Run, memory: Any) -> None:
        self._run = run
        self.memory = memory
        self._is_volatile = memory is not None and not getattr(memory, "durable", False)
        self._replayed_writes: list[Callable[[], Any]] = []

    def remember_step(self) -> None:
        run, memory, step = self._run, self.memory, self._run.step_id
        if memory is None:
            return
        if step == 0:
            memory.append(MemoryRecord("task", to_data(run.task.objective), step))
        for action, result in zip(run.decision_data["actions"], run.results, strict=True):
            call = {"tool": action["name"], "args": action["args"], "result": result}
            memory.append(MemoryRecord("observation", clone(call), step))
        if run.has_answered:
            memory.append(MemoryRecord("answer", to_data(run.state.final_result), step))
        memory.evict()

    def write(self, effect: Effect, durable: bool) -> Any:
        run, effect.repeatable = self._run, not durable
        try:
            value = run.gate.perform(effect)
        except UnknownOutcomeError:
            return None  # a record that may be missing is better than one stored twice
        if run.replay and not (durable or run.world.is_live or run.is_catching_up):
            self._replayed_writes.append(effect.perform)
        return value

    def snapshot(self) -> dict[str, Any] | None:
        return snapshot_component(self.memory) if self._is_volatile else None

    def rewind(self, snapshot: dict[str, Any] | None) -> None:
        """A fork must not recall its parent's future, so it gets a copy of a memory in use."""
        if snapshot and self._is_volatile and not self._run.replay and snapshot != self.snapshot():
            if not self._is_empty():
                self.memory = own_copy(self.memory)
            restore_component(self.memory, snapshot)

    def catch_up(self) -> None:
        """As a resumed run goes live, a new process's memory is brought to where the run was."""
        replay = self._run.replay
        if replay and self._is_volatile and self._is_empty():
            restore_component(self.memory, replay.trace.latest["progress"]["memory"] or {})
            for write in self._replayed_writes:
                write()

    def _is_empty(self) -> bool:
        return not any(v for v in (self.snapshot() or {}).values() if isinstance(v, list | dict))
