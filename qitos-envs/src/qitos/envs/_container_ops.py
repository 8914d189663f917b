"""The paths and commands of a running container."""

from __future__ import annotations

import copy
import os
import posixpath
import re
import subprocess
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, Self

from qitos.envs.confined import ConfinedEnv, ConfinedProcessOps, is_under, secrets_in
from qitos.sdk import Boundary, CommandResult, EnvError, HostProcess, kill_tree

_KILL_SECONDS = 30
MARK = "QITOS_COMMAND"

# Run inside. A signal to `exec` is not passed on, so a command is found by its variable.
KILL_MARKED = """
for round in 1 2; do
    for file in $(grep -ls "$0" /proc/[0-9]*/environ); do
        pid=${file#/proc/}; pid=${pid%/*}
        kill -9 "-$pid" "$pid"
    done
done
"""
# Run inside. `exec` stops reading when the command ends, and a job left in the background would
# die on its next write. So its pipes are held open, and drained once `exec` has had its share.
_KEEP_JOBS = """
"$0" -c "$1"
status=$?
if [ -r /proc/$$/fd/1 ]; then
    { (sleep 3; cat <&8 & cat <&9) >/dev/null 2>&1 & } 8</proc/$$/fd/1 9</proc/$$/fd/2
fi
exit $status
"""
_BACKGROUND = re.compile(r"(?<![&>|<])&(?![&>])")

_Entry = Callable[..., list[str]]


class MountedBoundary(Boundary):
    """Also knows the folder that is ``mounted`` by its ``aliases``, such as its path inside."""

    def __init__(self, root: str, mounted: str, aliases: Sequence[str]) -> None:
        super().__init__(root)
        self._mounted, self._aliases = mounted, aliases

    def within(self, directory: str) -> Boundary:
        return MountedBoundary(self.resolve(directory), self._mounted, self._aliases)

    def resolve(self, path: str) -> str:
        for alias in (self._mounted, *self._aliases):
            if is_under(path, alias):
                path = os.path.relpath(self._mounted, self.root) + path[len(alias) :]
                break
        return super().resolve(path)


class ContainerProcessOps(ConfinedProcessOps):
    """``entry`` makes the ``exec`` command, and commands start in ``directory``."""

    def __init__(
        self, env: ConfinedEnv, root: str, entry: _Entry, directory: str, user: str | None
    ) -> None:
        super().__init__(env, root)
        self._entry, self._directory, self._user = entry, directory, user

    @property
    def directory(self) -> str:
        return self._directory

    def within(self, directory: str) -> Self:
        here = self._env.get_ops("file").within(self._directory)
        narrowed = copy.copy(self)
        narrowed._directory = posixpath.normpath(
            posixpath.join(self._directory, here.relative(directory))
        )
        return narrowed

    def as_user(self, user: str) -> Self:
        """The same ops for another user of the image, by name or number."""
        other = copy.copy(self)
        other._user = user
        return other

    def exec_command(self, *options: str) -> list[str]:
        user = [] if self._user is None else [f"--user={self._user}"]
        return self._entry(*user, *options)

    def terminal_command(self) -> list[str]:
        """What to put before a command in order to run it inside, on the caller's terminal."""
        variables = variable_options({"TERM": "screen", "LC_ALL": "C.UTF-8"})
        return self.exec_command("-it", "--detach-keys=", "--workdir", self.directory, *variables)

    def run(self, command: str | Sequence[str], **options: Any) -> CommandResult:
        if isinstance(command, str) and _BACKGROUND.search(command):
            command = ["sh", "-c", _KEEP_JOBS, self.shell, command]
        return super().run(command, **options)

    def wrap(self, argv: list[str], env: Mapping[str, str]) -> list[str]:
        options = ["--interactive", "--workdir", self.directory, *variable_options(env)]
        return [*self.exec_command(*options), *argv]

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """For the client alone, which runs helpers from its own ``PATH``."""
        return {**super().environment({}), "PATH": self._env.trusted_path, **secrets_in(env)}

    def spawn(
        self, argv: list[str], env: Mapping[str, str], stdin: int | IO[bytes], stderr: int
    ) -> HostProcess:
        mark = os.urandom(8).hex()
        process = super().spawn(argv, {**env, MARK: mark}, stdin, stderr)
        process.on_stop = lambda: self._kill(process, f"{MARK}={mark}")
        return process

    def _kill(self, process: HostProcess, variable: str) -> None:
        kill_tree(process.child)  # first, or a command that is still starting would be missed
        if not self._env.is_running:
            return
        argv = [*self.exec_command(), "sh", "-c", KILL_MARKED, variable]
        try:
            subprocess.run(
                argv,
                input=b"",
                capture_output=True,
                timeout=_KILL_SECONDS,
                env=self.environment({}),
            )
        except subprocess.TimeoutExpired:
            raise EnvError(f"The container has not answered for {_KILL_SECONDS} seconds.") from None


def variable_options(env: Mapping[str, str]) -> list[str]:
    """A secret is given by its name alone, and the client takes it from its own environment."""
    secrets = secrets_in(env)
    return [f"--env={n}" if n in secrets else f"--env={n}={v}" for n, v in env.items()]
