"""The env of this machine: a folder, and commands that run as the user."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from qitos.core.env import Env, EnvObservation
from qitos.core.errors import EnvError
from qitos.core.host_files import HostFileOps
from qitos.core.host_process import HostProcessOps

if TYPE_CHECKING:
    from qitos.core.task import Task


class HostEnv(Env):
    """Offers ``file`` and ``process`` ops. File ops stay in the workspace; commands need not.

    Args:
        workspace_root: The folder to work in. It is made if it is missing.
        pass_env: Names of secret variables that commands may inherit.
    """

    workspace_root: str

    def __init__(
        self, workspace_root: str | os.PathLike[str] = ".", pass_env: Sequence[str] = ()
    ) -> None:
        self.workspace_root = os.fspath(workspace_root)
        self.pass_env = tuple(pass_env)
        self._ops: dict[str, Any] = {}

    def reset(
        self, task: Task | None = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        if workspace is not None and os.fspath(workspace) != self.workspace_root:
            self._end_commands()
            self.workspace_root = os.fspath(workspace)
        try:
            os.makedirs(os.path.expanduser(self.workspace_root), exist_ok=True)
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
        self._end_commands()

    def _end_commands(self) -> None:
        ops, self._ops = self._ops, {}
        if "process" in ops:
            ops["process"].close()
