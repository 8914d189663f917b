"""An env with a live terminal, on this machine or inside another env."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from qitos.envs._container_ops import ContainerProcessOps
from qitos.envs._tmux_terminal import TmuxTerminal
from qitos.envs.confined import ConfinedEnv
from qitos.sdk import ConfigError, Env, EnvError, EnvObservation, HostProcessOps, ProcessOps

if TYPE_CHECKING:
    from qitos.sdk import Task


class TmuxEnv(Env):
    """Adds ``terminal`` ops to another env, and observes the terminal's screen.

    Args:
        workspace_root: The folder in which the shell starts.
        session_name: The tmux session's name. Every env has a server of its own.
        inside: The env that the terminal runs in, such as ``sandbox`` or a ``container``.
        columns: The terminal's width.
        rows: The terminal's height.
        auto_kill: It must be true, since closing the env always stops tmux.
    """

    def __init__(
        self,
        workspace_root: str | os.PathLike[str] = ".",
        session_name: str | None = None,
        *,
        inside: str | Mapping[str, Any] | Env = "host",
        columns: int = 120,
        rows: int = 40,
        auto_kill: bool = True,
    ) -> None:
        from qitos.sdk import create

        if not auto_kill:
            raise ConfigError("auto_kill cannot be false: a terminal always ends with its run.")
        self.session_name = session_name or "qitos"
        if not re.fullmatch(r"\w[\w -]*", self.session_name):
            raise ConfigError('session_name may hold only letters, digits, spaces, "_" and "-".')
        self.terminal = TmuxTerminal(self.session_name, columns, rows)
        self.inside: Env = create("env", inside, workspace_root=os.fspath(workspace_root))
        self.workspace_root = self.inside.workspace_root
        self.isolated = self.inside.isolated
        self.lost_on_resume = (
            "The terminal was restarted with a new shell: its programs, variables and working "
            f"folder are gone. {self.inside.lost_on_resume or ''}"
        ).strip()

    def reset(
        self, task: Task | None = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        self.close()
        try:
            self.inside.reset(task, workspace or self.workspace_root)
            self.workspace_root = self.inside.workspace_root
            if not self.inside.has_ops("process"):
                raise EnvError(f"A terminal cannot run inside {type(self.inside).__name__}.")
            self._start_terminal(self.inside.get_ops("process"))
            return self.observe()
        except BaseException:
            self.close()
            raise

    def _start_terminal(self, ops: ProcessOps) -> None:
        """Few images have tmux, so this machine's can lend a container its terminal."""
        if isinstance(ops, ContainerProcessOps) and ops.shell != "sh" and not ops.which("tmux"):
            self.terminal.start(HostProcessOps("/"), ops.terminal_command())
        else:
            self.terminal.start(ops)

    def observe(self, state: Any = None) -> EnvObservation:
        if isinstance(self.inside, ConfinedEnv):  # the terminal may outlive it
            self.inside.observe()
        return EnvObservation({"terminal": self.terminal.screen()})

    def get_ops(self, group: str) -> Any:
        return self.terminal if group == "terminal" else self.inside.get_ops(group)

    def has_ops(self, group: str) -> bool:
        return group == "terminal" or self.inside.has_ops(group)

    def close(self) -> None:
        try:
            self.terminal.close()
        finally:
            self.inside.close()
