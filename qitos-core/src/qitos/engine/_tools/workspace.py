"""A run's workspace through time: its snapshots, and whether a run that goes on still has it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Callable, Iterable
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from qitos.core.env import Env
from qitos.core.errors import ConfigError
from qitos.engine._journal.modes import Mode
from qitos.engine._parts import RunSetup
from qitos.tracing._files import FILE_STORE

if TYPE_CHECKING:
    from qitos.tracing._file_store import FileStore


class WorkspaceHistory:
    """The one store of a run, which forks and resets share."""

    def __init__(
        self, setup: RunSetup, mode: Mode, warn: Callable[[str], None], cleanup: ExitStack
    ) -> None:
        self._setup, self._mode, self._journal = setup, mode, mode.journal
        self._warn, self._cleanup = warn, cleanup

    @cached_property
    def store(self) -> FileStore:
        from qitos.tracing._file_store import FileStore

        run_dir, top, root = self._journal.run_dir, self._journal.root.run_dir, self._setup
        while root.parent:
            root = root.parent
        folder = run_dir or self._cleanup.enter_context(tempfile.TemporaryDirectory())
        # Traces and checkpoints may lie in the workspace, and must never go back in time.
        records = [top, os.path.dirname(top)] if top else []
        if database := getattr(root.settings.checkpoint_store, "path", None):
            records += [f"{database}{suffix}" for suffix in ("", "-wal", "-shm", "-journal")]
        store = FileStore(Path(folder, FILE_STORE), records, warn=self._warn)
        if not run_dir:
            self._cleanup.callback(store._discard_secrets)
        return store

    def finish(self) -> None:
        """The run is over for good. Only a fork could still want its files with secrets."""
        run_dir = self._journal.run_dir
        has_store = run_dir and os.path.exists(os.path.join(run_dir, FILE_STORE))
        if has_store and not self._setup.settings.snapshots:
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
        self._warn(
            f"Files are not rewound to the checkpoint. The run works in {workspace} as it is. "
            + advice
        )

    def _store_with(self, version: str | None) -> FileStore | None:
        """A copied checkpoint names no trace, but a version's id is enough to know its store."""
        from qitos.tracing._file_store import FileStore

        checkpoint, run_dir = self._mode.checkpoint, self._journal.run_dir
        if checkpoint and (origin := checkpoint.run_dir):
            store = FileStore(Path(origin, FILE_STORE))
            if os.path.isdir(origin) and (version is None or store._holds(version)):
                return store
        if not (version and run_dir):
            return None
        stores = map(FileStore, Path(run_dir).parent.glob(f"*/{FILE_STORE}"))
        return next((store for store in stores if store._holds(version)), None)


def check_workspaces(mode: Mode, env: Env | None, folders: Iterable[str]) -> None:
    """Refuse to go on in an empty folder, which is what a host env makes of a missing one."""
    for folder in folders:
        if mode.goes_on_in(folder) and not os.path.isdir(folder):
            from qitos.core.host import HostEnv

            if env is None or isinstance(getattr(env, "inside", env), HostEnv):
                raise ConfigError(
                    f"The run's workspace {folder} is not there. If it has moved, pass its new "
                    "place as workspace= (--workspace). To go on with no files, make the folder."
                )
