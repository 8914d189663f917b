"""Running shell commands."""

from __future__ import annotations

import os
from collections.abc import Sequence

from qitos.kit.workspace.base import (
    RUNS,
    Result,
    SingleTool,
    WorkspaceToolSet,
    method_tool,
    success,
)
from qitos.sdk import ConfigError, ProcessOps, ToolError

MAX_OUTPUT = 12_000  # of each stream, so that both fit the engine's limit on a result


class ShellToolSet(WorkspaceToolSet):
    """Runs shell commands. On the host they can do all that the user can.

    Args:
        workspace_root: The folder in which commands start.
        shell_timeout: Seconds after which a command is killed.
        pass_env: Names of secret variables that commands may inherit.
    """

    name = "shell"

    def __init__(
        self,
        workspace_root: str | os.PathLike[str] = ".",
        shell_timeout: float = 30,
        pass_env: Sequence[str] = (),
    ) -> None:
        super().__init__(workspace_root)
        if not shell_timeout > 0:
            raise ConfigError(f"shell_timeout must be more than 0, not {shell_timeout}.")
        self.shell_timeout = shell_timeout
        self.pass_env = tuple(pass_env)

    @method_tool(**RUNS)
    def run_command(self, command: str, *, process_ops: ProcessOps) -> Result:
        """Run a command in a new shell in the workspace, without input. cd does not carry over."""
        done = process_ops.run(
            checked_command(command),
            timeout=self.shell_timeout,
            max_output=MAX_OUTPUT,
            env=self.passed_variables(),
        )
        result = success(
            returncode=done.returncode,
            stdout=done.stdout,
            stderr=done.stderr,
            truncated=done.truncated,
        )
        if done.timed_out:
            error = f"The command timed out after {self.shell_timeout:g} seconds and was killed."
            result |= {"status": "error", "error": error, "timed_out": True}
        return result

    def passed_variables(self) -> dict[str, str]:
        return {name: os.environ[name] for name in self.pass_env if name in os.environ}


class RunCommand(SingleTool):
    """The tool that runs a shell command."""

    def __init__(
        self,
        workspace_root: str | os.PathLike[str] = ".",
        shell_timeout: float = 30,
        pass_env: Sequence[str] = (),
    ) -> None:
        super().__init__(ShellToolSet(workspace_root, shell_timeout, pass_env).run_command)


def checked_command(command: str) -> str:
    if not command.strip():
        raise ToolError("The command is empty.")
    return command
