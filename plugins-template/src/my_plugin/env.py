"""An env is where tools act. It starts nothing until ``reset``, and undoes it all in ``close``."""

from typing import Any

from qitos.sdk import EnvError, EnvObservation, HostEnv

_STATUS = ["git", "--no-optional-locks", "status", "--short", "."]
_NOT_FOUND = 127


class GitEnv(HostEnv):
    """The host, where the agent also sees which files differ from the last commit.

    Args:
        workspace_root: The folder to work in. Outside a repository there is nothing to show.
        pass_env: Names of secret variables that commands may inherit.
    """

    def observe(self, state: Any = None) -> EnvObservation:
        status = self.get_ops("process").run(_STATUS, max_output=2000)
        if status.returncode == _NOT_FOUND:
            raise EnvError("This env needs the program git. Install it, or use the host env.")
        if status.returncode != 0:
            return EnvObservation(metadata={"git": status.stderr})  # for the trace alone
        return EnvObservation({"git_status": status.stdout.rstrip() or "no changes"})
