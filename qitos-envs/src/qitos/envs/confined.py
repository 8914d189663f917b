"""What the sandbox and the container share: one enclosure that every command is run inside."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from qitos.envs.backend import Backend, running
from qitos.sdk import (
    CommandResult,
    ConfigError,
    EnvError,
    EnvObservation,
    HostEnv,
    HostProcessOps,
    is_secret_name,
    redact,
)

if TYPE_CHECKING:
    from qitos.sdk import Task

# The enclosure's first process. It reaps orphans while it waits for a line or the end of its
# input, and outlives a command that kills every process it can.
INIT_SCRIPT = """
trap exit TERM
printf 'ready '; command -v bash || echo sh
while head -n 1 >/dev/null 2>&1; [ $? -gt 128 ]; do :; done 2>/dev/null
"""

START_SECONDS = 120
_LOST_CODES = (-9, 125, 126, 137, 255)  # how a command ends when its enclosure goes


class ConfinedEnv(HostEnv):
    """Commands run in the enclosure. File ops work on the workspace from outside it."""

    noun: str

    def __init__(
        self,
        workspace_root: str | os.PathLike[str],
        *,
        network: bool,
        memory_mb: int | None,
        max_processes: int | None,
        read_only: Sequence[str],
        pass_env: Sequence[str],
    ) -> None:
        super().__init__(workspace_root, pass_env)
        for name, limit in (("memory_mb", memory_mb), ("max_processes", max_processes)):
            if limit is not None and limit < 1:
                raise ConfigError(f"{name} must be 1 or more, or None for no limit, not {limit}.")
        if isinstance(read_only, str):
            raise ConfigError(f'read_only is a list of paths, as in ["{read_only}"].')
        self.network = network
        self.isolated = None if network else True
        self.memory_mb = memory_mb
        self.max_processes = max_processes
        self.read_only = tuple(read_only)
        self.shell = "sh"
        self.trusted_path = os.devnull
        self._backend: Backend | None = None

    def reset(
        self, task: Task | None = None, workspace: str | None = None, **kwargs: Any
    ) -> EnvObservation:
        self.close()
        observation = super().reset(task, workspace)
        self.trusted_path = _path_outside(self._root())
        try:
            self._start()
        except BaseException:
            self.close()
            raise
        return observation

    def observe(self, state: Any = None) -> EnvObservation:
        if self._backend is not None:
            self.check_running()
        return EnvObservation()

    def close(self) -> None:
        backend, self._backend = self._backend, None
        try:
            if backend is not None:
                backend.close()
        finally:
            super().close()

    @property
    def is_running(self) -> bool:
        return self._backend is not None and self._backend.alive

    def check_running(self) -> None:
        backend = running(self._backend, self.noun)
        if not self.is_running:
            raise backend.death()

    def _start(self) -> None:
        raise NotImplementedError

    def _open(
        self, argv: list[str], timeout: float = START_SECONDS, env: Mapping[str, str] | None = None
    ) -> list[str]:
        """Start the program that runs ``INIT_SCRIPT``, and return what it printed until ready."""
        host = HostProcessOps(self._root(), self.pass_env)
        process = host.start(argv, env={**(env or {}), "PATH": self.trusted_path})
        self._backend = Backend(self.noun, process)
        *lines, ready = self._backend.await_ready("ready ", timeout)
        self.shell = ready.removeprefix("ready ")
        return lines

    def _root(self) -> str:
        return os.path.realpath(os.path.expanduser(self.workspace_root))

    def _shared_paths(self) -> list[str]:
        paths = [os.path.abspath(os.path.expanduser(path)) for path in self.read_only]
        for path in paths:
            if not os.path.exists(path):
                raise EnvError(f'The read_only path "{path}" does not exist.')
        return paths

    def _find(self, program: str) -> str | None:
        found = shutil.which(program, path=self.trusted_path)
        return found and os.path.abspath(found)


class ConfinedProcessOps(HostProcessOps):
    def __init__(self, env: ConfinedEnv, root: str) -> None:
        super().__init__(root, env.pass_env)
        self._env = env

    @property
    def shell(self) -> str:
        return self._env.shell

    def run(self, command: str | Sequence[str], **options: Any) -> CommandResult:
        result = super().run(command, **options)
        if result.returncode != 0:
            self._env.check_running()
        if result.returncode in _LOST_CODES:
            probe = super().run([self.shell, "-c", ":"])
            if probe.returncode != 0:
                raise EnvError(f"The {self._env.noun} has died. {probe.stderr}".strip())
        return result


def _path_outside(root: str) -> str:
    """``PATH`` for what runs unconfined: without folders where a command could plant a program."""
    folders = filter(os.path.isabs, os.get_exec_path())
    trusted = (folder for folder in folders if not is_under(os.path.realpath(folder), root))
    return os.pathsep.join(trusted) or os.devnull  # an empty PATH means the current folder


def secrets_in(env: Mapping[str, str]) -> dict[str, str]:
    """The variables to keep off command lines, which every user of the machine can read."""
    return {n: value for n, value in env.items() if is_secret_name(n) or redact(value) != value}


def is_under(path: str, folder: str) -> bool:
    return path == folder or path.startswith(os.path.join(folder, ""))
