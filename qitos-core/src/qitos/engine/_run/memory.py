"""A run's use of the agent's memory, which other runs may share."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

from qitos.core._snapshot import clone
from qitos.core.data import to_data
from qitos.core.effects import Effect, emit
from qitos.core.errors import UnknownOutcomeError
from qitos.core.memory import MemoryRecord
from qitos.engine._journal.gate import Gate
from qitos.engine._journal.modes import Mode
from qitos.engine._parts import Position
from qitos.engine._run.components import own_copy, restore_component, snapshot_component
from qitos.tracing._shared_memory import SharedMemory, share

_last_shared: dict[int, SharedMemory] = {}  # by the id of a memory, for as long as that lives


class RunMemory:
    """Only a memory kept in the process is in snapshots, and no run's records are ever erased."""

    def __init__(self, memory: Any, position: Position, mode: Mode, gate: Gate) -> None:
        self.memory, self._position, self._mode, self._gate = memory, position, mode, gate
        self._is_volatile = memory is not None and not getattr(memory, "durable", False)
        self.start_over()

    def start_over(self) -> None:
        self._replayed_writes: list[Callable[[], Any]] | None = []  # None once the run is live
        self._shared: SharedMemory | None = None
        self._has_shared = False

    def remember_step(self) -> None:
        at, memory, step = self._position, self.memory, self._position.step_id
        if memory is None:
            return
        if step == 0:
            memory.append(MemoryRecord("task", to_data(at.objective), step))
        for action, result in zip(at.decision_data["actions"], at.results, strict=True):
            call = {"tool": action["name"], "args": action["args"], "result": result}
            memory.append(MemoryRecord("observation", clone(call), step))
        if at.has_answered:
            memory.append(MemoryRecord("answer", to_data(at.state.final_result), step))
        memory.evict()

    def write(self, effect: Effect, durable: bool) -> Any:
        effect.repeatable = not durable
        try:
            value = self._gate.perform(effect)
        except UnknownOutcomeError:  # a record that may be missing is better than one stored twice
            emit("warning", message="A write to the memory was cut off, and is not repeated.")
            return None
        if self._replayed_writes is not None and not (durable or self._mode.is_catching_up):
            self._replayed_writes.append(effect.perform)
        return value

    def snapshot(self) -> dict[str, Any] | None:
        return snapshot_component(self.memory) if self._is_volatile else None

    def for_the_trace(self, snapshot: dict[str, Any] | None) -> dict[str, Any] | None:
        """``snapshot``, less what earlier runs have put in the memory if that is much."""
        if snapshot and not self._has_shared:
            self._has_shared = True
            self._mode.journal.guarded(lambda: self._share(snapshot))
        return self._shared.refer(snapshot) if snapshot and self._shared else snapshot

    def _share(self, snapshot: dict[str, Any]) -> None:
        top, key = self._mode.journal.root.run_dir, id(self.memory)
        if top:
            self._shared = share(snapshot, Path(top).parent, _last_shared.get(key))
        if self._shared:
            if key not in _last_shared:
                weakref.finalize(self.memory, _last_shared.pop, key, None)
            _last_shared[key] = self._shared

    def rewind(self, snapshot: dict[str, Any] | None) -> None:
        """A fork must not recall its parent's future, so it gets a copy of a memory in use."""
        wanted = snapshot and self._is_volatile and self._mode.memory_to_rewind(snapshot)
        if wanted and wanted != self.snapshot():
            if not self._is_empty():
                self.memory = own_copy(self.memory)
            restore_component(self.memory, wanted)

    def catch_up(self) -> None:
        """As a resumed run goes live, a new process's memory is brought to where the run was."""
        writes, self._replayed_writes = self._replayed_writes, None
        is_new = self._is_volatile and self._is_empty()
        if is_new and (stored := self._mode.memory_to_catch_up()) is not None:
            restore_component(self.memory, stored)
            for write in writes or ():
                write()

    def _is_empty(self) -> bool:
        return not any(v for v in (self.snapshot() or {}).values() if isinstance(v, list | dict))
