"""The env of this machine: a folder, and commands that run as the user."""

from __future__ import annotations

import os
import threading
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from qitos.core.effects import current_scope
from qitos.core.env import Env, EnvObservation
from qitos.core.errors import EnvError
from qitos.core.host._files import HostFileOps
from qitos.core.host._process import HostProcessOps

if TYPE_CHECKING:
    from qitos.core.task import Task

_lock = threading.Lock()  # not one for each env, so that an env can be copied


class HostEnv(Env):
    """Offers ``file`` and ``process`` ops. File ops stay in the workspace; commands need not.

    Args:
        workspace_root: The folder to work in. It is made if it is missing.
        pass_env: Names of secret variables that commands may inherit.
    """

    workspace_root: str
    isolated: bool | None = False
    _is_only_files = True  # so a resume finds it as the run left it

    def __init__(
        self, workspace_root: str | os.PathLike[str] = ".", pass_env: Sequence[str] = ()
    ) -> None:
        self.workspace_root = os.path.expanduser(workspace_root)
        self.pass_env = tuple(pass_env)
        self._ops: dict[str, Any] = {}
        self._runs: set[str] = set()

    def reset(
        self, task: Task | None = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        scope = current_scope()
        with _lock:
            if workspace is not None:
                self._move_to(os.path.expanduser(workspace))
            if scope:
                self._runs.add(scope.run.run_id)
        try:
            os.makedirs(self.workspace_root, exist_ok=True)
        except OSError as error:
            raise EnvError(
                f'The workspace "{self.workspace_root}" is not a usable folder: {error.strerror}.'
            ) from error
        return self.observe()

    def get_ops(self, group: str) -> Any:
        if group not in self._ops and (ops := self.make_ops(group)) is not None:
            self._ops.setdefault(group, ops)
        return self._ops.get(group)

    def make_ops(self, group: str) -> Any:
        """Build the ops of ``group``. They are kept until ``close``."""
        if group == "file":
            return HostFileOps(self.workspace_root)
        return HostProcessOps(self.workspace_root, self.pass_env) if group == "process" else None

    def close(self) -> None:
        """End all commands, once no other run is using this env."""
        scope = current_scope()
        with _lock:
            self._runs = self._runs - {scope.run.run_id} if scope else set()
            if self._runs:
                return
            ops, self._ops = self._ops, {}
        _end_commands(ops)

    def _move_to(self, workspace: str) -> None:
        is_same = workspace == self.workspace_root
        if not is_same and os.path.realpath(workspace) != os.path.realpath(self.workspace_root):
            if self._runs:
                raise EnvError("This env is in use with another workspace. Give each run its own.")
            ops, self._ops = self._ops, {}
            _end_commands(ops)
        self.workspace_root = workspace


def _end_commands(ops: dict[str, Any]) -> None:
    if "process" in ops:
        ops["process"].close()
