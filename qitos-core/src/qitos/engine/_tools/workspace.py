"""A run's workspace through time: its snapshots, and whether a run that goes on still has it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from qitos.core.env import Env
from qitos.core.errors import ConfigError
from qitos.tracing._files import FILE_STORE

if TYPE_CHECKING:
    from qitos.engine._run.run import Run
    from qitos.tracing._file_store import FileStore


class WorkspaceHistory:
    """The one store of a run, which forks and resets share."""

    def __init__(self, run: Run) -> None:
        self._run = run

    @cached_property
    def store(self) -> FileStore:
        from qitos.tracing._file_store import FileStore

        run = root = self._run
        while root.parent:
            root = root.parent
        folder = run.run_dir or run.world.cleanup.enter_context(tempfile.TemporaryDirectory())
        # Traces and checkpoints may lie in the workspace, and must never go back in time.
        records = [root.run_dir, os.path.dirname(root.run_dir)] if root.run_dir else []
        if database := getattr(root.engine.checkpoint_store, "path", None):
            records += [f"{database}{suffix}" for suffix in ("", "-wal", "-shm", "-journal")]
        store = FileStore(Path(folder, FILE_STORE), records, warn=run.world.warn)
        if not run.run_dir:
            run.world.cleanup.callback(store._discard_secrets)
        return store

    def finish(self) -> None:
        """The run is over for good. Only a fork could still want its files with secrets."""
        run = self._run
        has_store = run.run_dir and os.path.exists(os.path.join(run.run_dir, FILE_STORE))
        if has_store and not run.engine.snapshots:
            self.store._discard_secrets()

    def rewind_branch(self, workspace: str, version: str | None) -> None:
        """Give a run from an earlier checkpoint its files, if that overwrites nothing."""
        source = self._store_with(version)
        if source:
            self.store._copy_from(source, with_secrets=True)
        if source and version and not (os.path.exists(workspace) and os.listdir(workspace)):
            return self.store.restore(version, workspace)
        advice = (
            "Pass a new or empty workspace= to get the files as they were."
            if source and version
            else "No snapshot of them was found: that takes snapshots=True and the run's trace."
        )
        self._run.world.warn(
            f"Files are not rewound to the checkpoint. The run works in {workspace} as it is. "
            + advice
        )

    def _store_with(self, version: str | None) -> FileStore | None:
        """A copied checkpoint names no trace, but a version's id is enough to know its store."""
        from qitos.tracing._file_store import FileStore

        run = self._run
        if run.start.checkpoint and (origin := run.start.checkpoint.run_dir):
            store = FileStore(Path(origin, FILE_STORE))
            if os.path.isdir(origin) and (version is None or store._holds(version)):
                return store
        if not (version and run.run_dir):
            return None
        stores = map(FileStore, Path(run.run_dir).parent.glob(f"*/{FILE_STORE}"))
        return next((store for store in stores if store._holds(version)), None)


def check_workspaces(run: Run, env: Env | None, folders: Iterable[str]) -> None:
    """Refuse to go on in an empty folder, which is what a host env makes of a missing one."""
    for folder in folders:
        if _goes_on_in(run, folder) and not os.path.isdir(folder):
            from qitos.core.host import HostEnv

            if env is None or isinstance(getattr(env, "inside", env), HostEnv):
                raise ConfigError(
                    f"The run's workspace {folder} is not there. If it has moved, pass its new "
                    "place as workspace= (--workspace). To go on with no files, make the folder."
                )


def _goes_on_in(run: Run, folder: str) -> bool:
    start, trace = run.start, run.start.trace
    if run.parent or run.is_rerun or start.is_branch:
        return False
    if trace is None:
        return bool(start.checkpoint and start.snapshot and start.snapshot["step"])
    if start.mode == "fork":
        return folder == trace.workspace and folder != start.workspace
    return bool(trace.steps) and trace.manifest["status"] != "completed"
