"""Commands in a container, through the command line that podman and Docker share."""

from __future__ import annotations

import csv
import io
import logging
import os
import re
import resource
import shutil
import tarfile
import tempfile
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from qitos.envs._container_client import Client, new_name, own_label
from qitos.envs._container_ops import ContainerProcessOps, MountedBoundary, variable_options
from qitos.envs._shell_files import ShellFileOps
from qitos.envs.confined import (
    INIT_SCRIPT,
    START_SECONDS,
    ConfinedEnv,
    secrets_in,
)
from qitos.sdk import ConfigError, EnvError, HostFileOps

log = logging.getLogger("qitos")

_PROXIES = ("HTTP_PROXY", "HTTPS_PROXY", "FTP_PROXY", "ALL_PROXY")

WORKSPACE = "/workspace"

_HIGHEST_ULIMIT = 32768
_PULL_SECONDS = 1800
_WAYS_OUT = ("-v", "--volume", "--mount", "--device", "--privileged", "--net", "--pid=", "--ipc")
_LIMIT_DROPPED = re.compile(r"limit.*(?:ignored|discarded)", re.IGNORECASE)

# $0 is the container and $1 the copy of the workspace, if there is one.
_KEEPER = """
trap : TERM
copy=$1; shift
"$@" || "$1" rm --force "$0" >/dev/null 2>&1
[ -z "$copy" ] || { chmod -R u+rwX "$copy"; rm -rf "$copy"; } 2>/dev/null
"""
# Run inside, as root. $0 is the working folder and $1 its user, if there is one.
_MAKE_FOLDER = """
[ -d "$0" ] || { mkdir -p "$0" && { [ -z "$1" ] || chown "$1" "$0"; }; } || exit
cd "$0" && pwd -P
"""


class ContainerEnv(ConfinedEnv):
    """A container that lasts for the run, with the workspace at ``/workspace`` by default.

    Args:
        workspace_root: The folder to work in.
        image: Any image that has ``sh``, ``head`` and ``grep``.
        workspace_mode: ``copy`` works on a copy that goes with the container. ``image``
            works in the image's own folder, to which the workspace's files are added.
        network: Give the container the engine's default network.
        memory_mb: The most memory for all processes together.
        max_processes: The most processes and threads at one time.
        cpus: The most processor time, in cores.
        read_only: More paths of this machine to show, each under its own name.
        pass_env: Names of variables that commands inherit.
        program: ``podman``, ``docker`` or a path. By default, the first that is installed.
        pull: Download the image if it is missing.
        run_args: More options for ``run``. They come last, so they win.
        build: A Dockerfile, or its folder, to build the image from. It replaces ``image``.
        workdir: The working folder inside. In the mode ``image``, it defaults to the image's.
        user: Who runs the commands, by name or number. By default, the image's user.
        variables: Environment variables for everything that runs inside.
        entrypoint: Start through the image's entrypoint, which must then run its arguments.
    """

    noun = "container"

    def __init__(
        self,
        workspace_root: str | os.PathLike[str] = ".",
        image: str = "docker.io/library/python:3.12-slim",
        *,
        workspace_mode: Literal["mount", "copy", "image"] = "mount",
        network: bool = False,
        memory_mb: int | None = 4096,
        max_processes: int | None = 512,
        cpus: float | None = None,
        read_only: Sequence[str] = (),
        pass_env: Sequence[str] = (),
        program: str | None = None,
        pull: bool = False,
        run_args: Sequence[str] = (),
        build: str | None = None,
        workdir: str | None = None,
        user: str | int | None = None,
        variables: Mapping[str, str] | None = None,
        entrypoint: bool = False,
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
        if workspace_mode not in ("mount", "copy", "image"):
            raise ConfigError(
                f'workspace_mode is "mount" or "copy" or "image", not "{workspace_mode}".'
            )
        if workdir is not None and not workdir.startswith("/"):
            raise ConfigError(f'workdir is an absolute path inside, not "{workdir}".')
        self.image = image
        self.workspace_mode = workspace_mode
        self.cpus = cpus
        self.program = program
        self.pull = pull
        self.run_args = tuple(run_args)
        if any(str(argument).startswith(_WAYS_OUT) for argument in self.run_args):
            self.isolated = False
        self.build = build
        self.workdir = workdir and os.path.normpath(workdir)
        self.user = None if user is None else str(user)
        self.variables = dict(variables or {})
        self.entrypoint = entrypoint
        self.container_name = ""
        self.lost_on_resume = "The container was replaced by a new one. " + (
            "All your changes to files are gone, and so is every process."
            if workspace_mode != "mount"
            else "The workspace is intact, but processes and changes outside it are gone."
        )
        self._client = Client("", "")
        self._directory = self.workdir or WORKSPACE
        self._copy: str | None = None

    def make_ops(self, group: str) -> Any:
        root = self._copy or self._root()
        if group == "process":
            return ContainerProcessOps(self, root, self.exec_command, self._directory, self.user)
        if group != "file":
            return None
        if self.workspace_mode == "image":
            return ShellFileOps(self.get_ops("process"))
        files = HostFileOps(root)
        files.boundary = MountedBoundary(root, root, (self._root(), self._directory))
        return files

    def has_ops(self, group: str) -> bool:
        return group in ("file", "process")

    def get_ops(self, group: str) -> Any:
        if self.workspace_mode != "mount" and self._copy is None and self.has_ops(group):
            self.check_running()  # the workspace must never stand in for what is inside
        return super().get_ops(group)

    def exec_command(self, *options: str) -> list[str]:
        """What to put before a command in order to run it inside."""
        self.check_running()
        return [self._client.program, "exec", *options, self.container_name]

    def close(self) -> None:
        try:
            super().close()
        finally:
            copy, self._copy = self._copy, None
            if copy is not None:  # still there only if the container never started
                shutil.rmtree(copy, ignore_errors=True)

    def _start(self) -> None:
        client = self._client = Client(self._find_client(), self.trusted_path)
        client.remove_abandoned()
        image = client.build(self.build, self._build_options()) if self.build else self.image
        self.container_name = new_name()
        if self.workspace_mode == "copy":
            self._copy_workspace()
        keeper = ["/bin/sh", "-c", _KEEPER, self.container_name, self._copy or ""]
        shell = [image, "sh"] if self.entrypoint else ["--entrypoint", "sh", image]
        script = f'echo "folder $(pwd -P)"{INIT_SCRIPT}'
        run = [client.program, "run", *self._run_options(), *shell, "-c", script]
        try:
            seconds = _PULL_SECONDS if self.pull else START_SECONDS
            said = self._open([*keeper, *run], seconds, secrets_in(self.variables))
        except EnvError as error:
            if not any(words in str(error) for words in ("image not known", "No such image")):
                raise
            raise EnvError(
                f'The image "{self.image}" is not on this machine. Build it, set pull: true, or '
                f"download it with: {os.path.basename(client.program)} pull {self.image}"
            ) from error
        for line in filter(_LIMIT_DROPPED.search, said):
            log.warning("The container runs without some of its limits: %s", line)
        if self.workspace_mode == "image":
            *_, folder = (line for line in said if line.startswith("folder /"))
            self._enter_image(folder.removeprefix("folder "))
        if self.user and (tried := self.get_ops("process").run(["sh", "-c", ":"])).returncode:
            raise EnvError(f'Commands cannot run as "{self.user}": {tried.stderr}')

    def _enter_image(self, own_folder: str) -> None:
        """Settle the working folder, and add the workspace's files to it."""
        self._directory, wanted = own_folder, self.workdir
        if self.entrypoint and not wanted:  # which may have gone to another folder
            wanted = self._client.working_folder(self.container_name)
        if wanted and wanted != own_folder:
            root = ContainerProcessOps(self, self._root(), self.exec_command, "/", "0")
            made = root.run(["sh", "-c", _MAKE_FOLDER, wanted, self.user or ""])
            if made.returncode != 0:
                raise EnvError(f'The workdir "{wanted}" could not be made: {made.stderr}')
            self._directory = made.stdout.removesuffix("\n")
        if os.listdir(self._root()):
            files = _archive(self._root())
            done = self.get_ops("process").run(["tar", "-xpf", "-"], stdin=files, timeout=None)
            if done.returncode != 0:
                raise EnvError(f"The workspace could not be copied with tar: {done.stderr}")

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
        argv += ["--pull", "missing" if self.pull else "never", "--label", own_label()]
        argv += ["--hostname", "container", "--security-opt", "no-new-privileges"]
        argv += [] if self.network else ["--network", "none"]
        if is_mounted := self.workspace_mode != "image":
            mount = _bind(self._copy or self._root(), self._directory)
            argv += ["--mount", mount, "--workdir", self._directory]
        for path in self._shared_paths():
            argv += ["--mount", _bind(path, path, "readonly")]
        for name in self.pass_env:
            argv += ["--env", name]
        if self._client.is_podman:
            argv.append("--http-proxy=false")  # a proxy's address may hold a password
        else:
            if is_mounted:  # or root would own the new files
                argv += ["--user", f"{os.getuid()}:{os.getgid()}"]
            # Docker adds the proxies of its config.json, with any password, unless they are set.
            names = (name for proxy in _PROXIES for name in (proxy, proxy.lower()))
            argv += [f"--env={name}=" for name in names if name not in self.pass_env]
        return [*argv, *variable_options(self.variables), *self._limits(), *self.run_args]

    def _build_options(self) -> list[str]:
        argv = [] if self.pull or self.network else ["--network", "none"]
        if self._client.is_podman:  # in its own format, it ignores SHELL
            argv += ["--format=docker", "--http-proxy=false", *_ulimits()]
            argv += [] if self.pull else ["--pull=never"]
        return argv

    def _limits(self) -> list[str]:
        argv = []
        if self.memory_mb is not None:
            argv += ["--memory", f"{self.memory_mb}m", "--memory-swap", f"{self.memory_mb}m"]
        argv += ["--pids-limit", str(self.max_processes or -1)]
        argv += [] if self.cpus is None else ["--cpus", str(self.cpus)]
        return [*argv, *_ulimits()]


def _ulimits() -> list[str]:
    """podman's defaults exceed what a nested or restricted machine may grant."""
    argv = []
    for name, kind in (("nofile", resource.RLIMIT_NOFILE), ("nproc", resource.RLIMIT_NPROC)):
        if (hard := resource.getrlimit(kind)[1]) != resource.RLIM_INFINITY:
            limit = min(hard, _HIGHEST_ULIMIT)
            argv += ["--ulimit", f"{name}={limit}:{limit}"]
    return argv


def _archive(folder: str) -> bytes:
    """What is in ``folder``, to be owned by whoever unpacks it."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for name in os.listdir(folder):
            archive.add(os.path.join(folder, name), name, filter=_disowned)
    return buffer.getvalue()


def _disowned(member: tarfile.TarInfo) -> tarfile.TarInfo:
    member.uid, member.gid, member.uname, member.gname = 0, 0, "", ""
    return member


def _bind(source: str, target: str, *flags: str) -> str:
    """``--mount`` reads a CSV record, which lets a path hold commas and colons."""
    record = io.StringIO()
    csv.writer(record).writerow(["type=bind", f"source={source}", f"target={target}", *flags])
    return record.getvalue().removesuffix("\r\n")
