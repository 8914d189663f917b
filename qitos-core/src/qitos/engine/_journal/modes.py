"""Where a run starts from: nothing, a snapshot, a record, or a snapshot inside a record."""

from __future__ import annotations

import threading
from dataclasses import dataclass, field
from typing import Any, Literal

from qitos.checkpoint._store import Checkpoint
from qitos.tracing._trace import Trace
from qitos.tracing._writer import RunFiles, TraceWriter


@dataclass
class Start:
    """``trace`` is the run's own record in a rerun or resume, and its parent's in a fork.

    ``limits`` are the budget fields that a resumed or forked run changes. ``files`` are already
    open and locked; otherwise ``writer`` makes them.
    """

    mode: Literal["live", "rerun", "resume", "fork"] = "live"
    trace: Trace | None = None
    snapshot: dict[str, Any] | None = None
    files: RunFiles | None = None
    writer: TraceWriter | None = None
    parent: dict[str, Any] | None = None
    limits: dict[str, Any] = field(default_factory=dict)
    workspace: str | None = None
    former_workspaces: list[str] = field(default_factory=list)
    caller: Any = None  # the run in whose tool this one is started, and whose rules it keeps
    thread_id: str | None = None
    checkpoint: Checkpoint | None = None
    is_branch: bool = False  # the checkpoint is not where its thread had come to
    warnings: list[str] = field(default_factory=list)  # from before there was a journal
    cancelled: threading.Event = field(default_factory=threading.Event)

    @property
    def record(self) -> Trace | None:
        """The trace that is replayed, if any."""
        return self.trace if self.mode in ("rerun", "resume") else None

    @classmethod
    def rerun(cls, run_dir: Any) -> Start:
        return cls("rerun", Trace(run_dir))

    @classmethod
    def resume(cls, run_dir: Any) -> Start:
        files = RunFiles.reopen(run_dir)  # first, so that nobody writes after the record is read
        try:
            trace = Trace(run_dir)
            files.fsync = trace.start["settings"]["fsync"]
            return cls("resume", trace, files=files)
        except BaseException:
            files.close()
            raise
