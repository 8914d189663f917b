"""Commands in a container, through the command line that podman and Docker share."""

from __future__ import annotations

import csv
import io
import logging
import os
import re
import resource
import shutil
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from typing import IO, Any, Literal

from qitos.core.boundary import Boundary
from qitos.core.errors import ConfigError, EnvError
from qitos.core.host_files import HostFileOps
from qitos.core.host_process import HostProcess
from qitos.core.ops import CommandResult
from qitos.core.process_tree import kill_tree
from qitos.envs.confined import (
    INIT_SCRIPT,
    START_SECONDS,
    ConfinedEnv,
    ConfinedProcessOps,
    is_under,
    secrets_in,
)

log = logging.getLogger("qitos")

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY")

WORKSPACE = "/workspace"

_HIGHEST_ULIMIT = 32768
_KILL_SECONDS = 30
_PULL_SECONDS = 1800
_MARK = "QITOS_COMMAND"
_LIMIT_DROPPED = re.compile(r"limit.*(?:ignored|discarded)", re.IGNORECASE)

# $0 is the container and $1 the copy of the workspace, if there is one.
_KEEPER = """
trap : TERM
copy=$1; shift
"$@" || "$1" rm --force "$0" >/dev/null 2>&1
[ -z "$copy" ] || { chmod -R u+rwX "$copy"; rm -rf "$copy"; } 2>/dev/null
"""
# Run inside. A signal to `exec` is not passed on, so a command is found by its variable.
_KILL_MARKED = """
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


class ContainerEnv(ConfinedEnv):
    """A container that lasts for the run, with the workspace at ``/workspace``.

    Args:
        workspace_root: The folder to work in.
        image: Any image that has ``sh``, ``head`` and ``grep``.
        workspace_mode: ``copy`` works on a copy that goes with the container.
        network: Give the container the engine's default network.
        memory_mb: The most memory for all processes together.
        max_processes: The most processes and threads at one time.
        cpus: The most processor time, in cores.
        read_only: More paths of this machine to show, each under its own name.
        pass_env: Names of variables that commands inherit.
        program: ``podman``, ``docker`` or a path. By default, the first that is installed.
        pull: Download the image if it is missing.
        run_args: More options for ``run``. They come last, so they win.
    """

    noun = "container"

    def __init__(
        self,
        workspace_root: str | os.PathLike[str] = ".",
        image: str = "docker.io/library/python:3.12-slim",
        *,
        workspace_mode: Literal["mount", "copy"] = "mount",
        network: bool = False,
        memory_mb: int | None = 4096,
        max_processes: int | None = 512,
        cpus: float | None = None,
        read_only: Sequence[str] = (),
        pass_env: Sequence[str] = (),
        program: str | None = None,
        pull: bool = False,
        run_args: Sequence[str] = (),
    ) -> None:
        super().__init__(
            workspace_root,
            network=network,
            memory_mb=memory_mb,
            max_processes=max_processes,
            read_only=read_only,
            pass_env=pass_env,
        )
        if not image or image.startswith("-"):
            raise ConfigError(f'"{image}" is not the name of an image.')
        if workspace_mode not in ("mount", "copy"):
            raise ConfigError(f'workspace_mode is "mount" or "copy", not "{workspace_mode}".')
        self.image = image
        self.workspace_mode = workspace_mode
        self.cpus = cpus
        self.program = program
        self.pull = pull
        self.run_args = tuple(run_args)
        self.container_name = ""
        self.lost_on_resume = "The container was replaced by a new one. " + (
            "All your changes to files are gone, and so is every process."
            if workspace_mode == "copy"
            else "The workspace is intact, but processes and changes outside it are gone."
        )
        self._client = ""
        self._copy: str | None = None

    def make_ops(self, group: str) -> Any:
        root = self._copy or self._root()
        if group == "file":
            ops: HostFileOps | _ContainerProcessOps = HostFileOps(root)
        elif group == "process":
            ops = _ContainerProcessOps(self, root)
        else:
            return None
        ops.boundary = _MountedBoundary(root, root, self._root())
        return ops

    def has_ops(self, group: str) -> bool:
        return group in ("file", "process")

    def get_ops(self, group: str) -> Any:
        if self.workspace_mode == "copy" and self._copy is None and self.has_ops(group):
            self.check_running()  # the original must never stand in for the copy
        return super().get_ops(group)

    def exec_command(self, *options: str) -> list[str]:
        """What to put before a command in order to run it inside."""
        self.check_running()
        return [self._client, "exec", *options, self.container_name]

    def close(self) -> None:
        try:
            super().close()
        finally:
            copy, self._copy = self._copy, None
            if copy is not None:  # still there only if the container never started
                shutil.rmtree(copy, ignore_errors=True)

    def _start(self) -> None:
        self._client = self._find_client()
        self.container_name = f"qitos-{os.urandom(8).hex()}"
        if self.workspace_mode == "copy":
            self._copy_workspace()
        keeper = ["/bin/sh", "-c", _KEEPER, self.container_name, self._copy or ""]
        run = [self._client, "run", *self._run_options(), self.image, "-c", INIT_SCRIPT]
        try:
            said = self._open([*keeper, *run], _PULL_SECONDS if self.pull else START_SECONDS)
        except EnvError as error:
            if not any(words in str(error) for words in ("image not known", "No such image")):
                raise
            raise EnvError(
                f'The image "{self.image}" is not on this machine. Build it, set pull: true, or '
                f"download it with: {os.path.basename(self._client)} pull {self.image}"
            ) from error
        for line in filter(_LIMIT_DROPPED.search, said):
            log.warning("The container runs without some of its limits: %s", line)

    def _find_client(self) -> str:
        names = [self.program] if self.program else ["podman", "docker"]
        for name in names:
            if found := self._find(name):
                return found
        raise EnvError(
            f"The container env needs the program {' or '.join(names)}. "
            "Install one with: apt install podman"
        )

    def _copy_workspace(self) -> None:
        copy = self._copy = os.path.realpath(tempfile.mkdtemp(prefix="qitos-copy-"))

        def left_out(folder: str, names: list[str]) -> list[str]:
            paths = {os.path.join(folder, name): name for name in names}
            plain = (os.path.isfile, os.path.isdir, os.path.islink)
            return [n for p, n in paths.items() if p == copy or not any(f(p) for f in plain)]

        try:
            shutil.copytree(self._root(), copy, symlinks=True, ignore=left_out, dirs_exist_ok=True)
        except OSError as error:
            raise EnvError(f"The workspace could not be copied: {error}") from error

    def _run_options(self) -> list[str]:
        argv = ["--rm", "--interactive", "--name", self.container_name, "--stop-timeout", "0"]
        argv += ["--pull", "missing" if self.pull else "never", "--entrypoint", "sh"]
        argv += ["--hostname", "container", "--security-opt", "no-new-privileges"]
        argv += [] if self.network else ["--network", "none"]
        argv += ["--mount", _bind(self._copy or self._root(), WORKSPACE), "--workdir", WORKSPACE]
        for path in self._shared_paths():
            argv += ["--mount", _bind(path, path, "readonly")]
        for name in self.pass_env:
            argv += ["--env", name]
        if "podman" in os.path.basename(self._client):
            argv.append("--http-proxy=false")  # a proxy's address may hold a password
        else:
            argv += ["--user", f"{os.getuid()}:{os.getgid()}"]  # or root would own the new files
            # Docker adds the proxies of its config.json, with any password, unless they are set.
            names = (name for proxy in _PROXIES for name in (proxy, proxy.lower()))
            argv += [f"--env={name}=" for name in names if name not in self.pass_env]
        return [*argv, *self._limits(), *self.run_args]

    def _limits(self) -> list[str]:
        argv = []
        if self.memory_mb is not None:
            argv += ["--memory", f"{self.memory_mb}m", "--memory-swap", f"{self.memory_mb}m"]
        argv += ["--pids-limit", str(self.max_processes or -1)]
        argv += [] if self.cpus is None else ["--cpus", str(self.cpus)]
        # podman's defaults exceed what a nested or restricted machine may grant.
        for name, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
            if (hard := resource.getrlimit(kind)[1]) != resource.RLIM_INFINITY:
                limit = min(hard, _HIGHEST_ULIMIT)
                argv += ["--ulimit", f"{name}={limit}:{limit}"]
        return argv


class _MountedBoundary(Boundary):
    """Also knows the workspace by its path in the container, and by that of a copy's original."""

    def __init__(self, root: str, mounted: str, original: str) -> None:
        super().__init__(root)
        self._mounted, self._original = mounted, original

    def within(self, directory: str) -> Boundary:
        return _MountedBoundary(self.resolve(directory), self._mounted, self._original)

    def resolve(self, path: str) -> str:
        for alias in (self._mounted, self._original, WORKSPACE):
            if is_under(path, alias):
                path = os.path.relpath(self._mounted, self.root) + path[len(alias) :]
                break
        return super().resolve(path)

    @property
    def inside(self) -> str:
        return WORKSPACE + self.root[len(self._mounted) :]


class _ContainerProcessOps(ConfinedProcessOps):
    _env: ContainerEnv
    boundary: _MountedBoundary

    @property
    def directory(self) -> str:
        return self.boundary.inside

    def run(self, command: str | Sequence[str], **options: Any) -> CommandResult:
        if isinstance(command, str) and _BACKGROUND.search(command):
            command = ["sh", "-c", _KEEP_JOBS, self.shell, command]
        return super().run(command, **options)

    def wrap(self, argv: list[str], env: Mapping[str, str]) -> list[str]:
        secrets = secrets_in(env)
        variables = [f"--env={n}" if n in secrets else f"--env={n}={v}" for n, v in env.items()]
        options = ["--interactive", "--workdir", self.directory, *variables]
        return [*self._env.exec_command(*options), *argv]

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """For the client alone, which runs helpers from its own ``PATH``."""
        return {**super().environment({}), "PATH": self._env.trusted_path, **secrets_in(env)}

    def spawn(
        self, argv: list[str], env: Mapping[str, str], stdin: int | IO[bytes], stderr: int
    ) -> HostProcess:
        mark = os.urandom(8).hex()
        process = super().spawn(argv, {**env, _MARK: mark}, stdin, stderr)
        process.on_stop = lambda: self._kill(process, f"{_MARK}={mark}")
        return process

    def _kill(self, process: HostProcess, variable: str) -> None:
        kill_tree(process.child)  # first, or a command that is still starting would be missed
        if not self._env.is_running:
            return
        argv = [*self._env.exec_command(), "sh", "-c", _KILL_MARKED, variable]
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


def _bind(source: str, target: str, *flags: str) -> str:
    """``--mount`` reads a CSV record, which lets a path hold commas and colons."""
    record = io.StringIO()
    csv.writer(record).writerow(["type=bind", f"source={source}", f"target={target}", *flags])
    return record.getvalue().removesuffix("\r\n")
