"""A run's use of the agent's memory, which other runs may share."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from qitos.core._snapshot import clone
from qitos.core.data import to_data
from qitos.core.effects import Effect
from qitos.core.errors import UnknownOutcomeError
from qitos.core.memory import MemoryRecord
from qitos.engine._run.components import own_copy, restore_component, snapshot_component
from qitos.tracing._shared_memory import SharedMemory, share, whole_memory

if TYPE_CHECKING:
    from qitos.engine._run.run import Run

_last_shared: dict[int, SharedMemory] = {}  # by the id of a memory, for as long as that lives


class RunMemory:
    """Only a memory kept in the process is in snapshots, and no run's records are ever erased."""

    def __init__(self, run: Run, memory: Any) -> None:
        self._run = run
        self.memory = memory
        self._is_volatile = memory is not None and not getattr(memory, "durable", False)
        self._replayed_writes: list[Callable[[], Any]] = []
        self._shared: SharedMemory | None = None
        self._has_shared = False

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

    def for_the_trace(self, snapshot: dict[str, Any] | None) -> dict[str, Any] | None:
        """``snapshot``, less what earlier runs have put in the memory if that is much."""
        if snapshot and not self._has_shared:
            self._has_shared = True
            self._run.journal.guarded(lambda: self._share(snapshot))
        return self._shared.refer(snapshot) if snapshot and self._shared else snapshot

    def _share(self, snapshot: dict[str, Any]) -> None:
        root, key = self._run, id(self.memory)
        while root.parent:
            root = root.parent
        if root.run_dir:
            self._shared = share(snapshot, Path(root.run_dir).parent, _last_shared.get(key))
        if self._shared:
            if key not in _last_shared:
                weakref.finalize(self.memory, _last_shared.pop, key, None)
            _last_shared[key] = self._shared

    def rewind(self, snapshot: dict[str, Any] | None) -> None:
        """A fork must not recall its parent's future, so it gets a copy of a memory in use."""
        if not snapshot or not self._is_volatile or self._run.replay:
            return
        if trace := self._run.start.trace:
            snapshot = whole_memory(snapshot, trace.run_dir)
        if snapshot != self.snapshot():
            if not self._is_empty():
                self.memory = own_copy(self.memory)
            restore_component(self.memory, snapshot)

    def catch_up(self) -> None:
        """As a resumed run goes live, a new process's memory is brought to where the run was."""
        replay = self._run.replay
        if replay and self._is_volatile and self._is_empty():
            stored = replay.trace.latest["progress"]["memory"] or {}
            restore_component(self.memory, whole_memory(stored, replay.trace.run_dir))
            for write in self._replayed_writes:
                write()

    def _is_empty(self) -> bool:
        return not any(v for v in (self.snapshot() or {}).values() if isinstance(v, list | dict))
