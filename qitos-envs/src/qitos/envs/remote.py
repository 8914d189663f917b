"""Files and commands in a sandbox that another program owns."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from qitos.envs._remote_process import RemoteProcessOps
from qitos.envs._remote_shell import RemoteShell
from qitos.envs._shell_files import ShellFileOps
from qitos.sdk import Env, EnvError, EnvObservation

if TYPE_CHECKING:
    from qitos.sdk import Task


class RemoteEnv(Env):
    """Any Linux machine that a Python function can run a shell command on.

    Args:
        execute: Runs a command there, and returns what it printed. Several threads may call it at
            once. The folder in which its commands start is the workspace.
    """

    lost_on_resume = "The commands that were running are gone."
    isolated = False  # a fork would be on the same machine

    def __init__(self, execute: Callable[[str], str]) -> None:
        self._shell = RemoteShell(execute)
        self._ops: dict[str, Any] = {}

    def reset(
        self, task: Task | None = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        self.close()
        facts = os.fsdecode(self._shell.output("command -v bash || echo sh; pwd -P"))
        interpreter, _, directory = facts.removesuffix("\n").partition("\n")
        commands = RemoteProcessOps(self._shell, directory, interpreter)
        self._ops = {"process": commands, "file": ShellFileOps(commands, self._shell)}
        return self.observe()

    def has_ops(self, group: str) -> bool:
        return group in ("file", "process")

    def get_ops(self, group: str) -> Any:
        if self.has_ops(group) and not self._ops:
            raise EnvError("The remote env is not running. Call reset() first.")
        return self._ops.get(group)

    def detach(self) -> None:
        """Close it, but leave its commands running, as for tests that come after the run."""
        ops, self._ops = self._ops, {}
        if ops:
            ops["process"].detach()

    def close(self) -> None:
        ops, self._ops = self._ops, {}
        if ops:
            ops["process"].close()
