"""Commands confined by bubblewrap.

One sandbox lasts for the run and each command joins it with ``nsenter``, so commands share
``/tmp``, the loopback interface and the process table, as they would on the host.
"""

from __future__ import annotations

import functools
import glob
import os
import re
import resource
import signal
import subprocess
import sys
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import IO, Any

from qitos.envs.confined import INIT_SCRIPT, ConfinedEnv, ConfinedProcessOps, is_under, secrets_in
from qitos.sdk import ConfigError, EnvError, HostProcess, session_members

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64")
# Named one by one, because the rest of /etc holds keys and passwords.
_SETTINGS = (
    "alternatives ca-certificates fonts group hosts java* ld.so.cache localtime mime.types "
    "nsswitch.conf os-release passwd pki/ca-trust pki/tls/certs protocols python3* resolv.conf "
    "services ssl/certs ssl/openssl.cnf terminfo"
)
_INHERITED = ("PATH", "LANG", "LC_ALL", "LC_CTYPE", "TERM", "TZ")
_HOME = "/tmp/.home"
_GRACE_SECONDS = 0.5

# $0 is the cgroup, if there is one. It can only be removed once its last process has gone.
_KEEPER = """
trap : TERM
"$@" 3>&1
for try in 1 2 3 4 5 6 7 8 9 10; do
    [ -d "$0" ] && ! rmdir "$0" 2>/dev/null || break
    sleep 0.05
done
"""


class SandboxEnv(ConfinedEnv):
    """An env whose commands run in a bubblewrap sandbox.

    Only the workspace is writable. The home folder, secrets and the network are out of reach.

    Args:
        workspace_root: The folder to work in. It has the same path inside.
        network: Share this machine's network.
        memory_mb: The most that one process may allocate, and that ``/tmp`` may hold.
        max_processes: The most processes and threads at one time.
        read_only: More paths to show, beside the system's programs and this Python.
        pass_env: Names of variables that commands inherit, beside ``PATH`` and the locale.
        hide: Files and folders to hide among those that are shown, such as a package's answers.
    """

    noun = "sandbox"
    lost_on_resume = (
        "The sandbox was restarted. The workspace is intact, but background processes and "
        "files in /tmp are gone."
    )

    def __init__(
        self,
        workspace_root: str | os.PathLike[str] = ".",
        *,
        network: bool = False,
        memory_mb: int | None = 4096,
        max_processes: int | None = 512,
        read_only: Sequence[str] = (),
        pass_env: Sequence[str] = (),
        hide: Sequence[str] = (),
    ) -> None:
        super().__init__(
            workspace_root,
            network=network,
            memory_mb=memory_mb,
            max_processes=max_processes,
            read_only=read_only,
            pass_env=pass_env,
        )
        if isinstance(hide, str):
            raise ConfigError(f'hide is a list of paths, as in ["{hide}"].')
        self.hide = tuple(hide)
        self._entry: list[str] = []
        self._init: tuple[str, str | None] = ("", None)  # its first process and mount namespace

    @property
    def is_running(self) -> bool:
        """Its id alone would not do: one that has been reused would lead a command to the host."""
        pid, namespace = self._init
        return super().is_running and namespace is not None and _mounts_of(pid) == namespace

    def make_ops(self, group: str) -> Any:
        if group == "process":
            return _SandboxProcessOps(self, self.workspace_root)
        return super().make_ops(group)

    def entry_command(self) -> list[str]:
        """What to put before a command in order to run it inside, limited and unprivileged."""
        self.check_running()
        return self._entry

    def bwrap_command(self) -> list[str]:
        """``bwrap`` and the options that built this sandbox at its last reset."""
        bwrap = self._require("bwrap", "bubblewrap")
        # With any other uid, bwrap nests a second user namespace that nsenter cannot work from.
        argv = [bwrap, "--unshare-all", "--unshare-user", "--uid", "0", "--gid", "0"]
        argv += ["--share-net"] if self.network else []
        argv += ["--cap-drop", "ALL", "--new-session", "--as-pid-1", "--hostname", "sandbox"]
        argv += ["--clearenv", "--proc", "/proc", "--dev", "/dev"]
        limited = self.memory_mb is not None and _limits_tmpfs(bwrap)
        for folder in ("/tmp", "/dev/shm"):
            argv += ["--size", str((self.memory_mb or 0) << 20)] if limited else []
            argv += ["--tmpfs", folder]
        argv += ["--dir", _HOME, *self._mounts()]
        return [*argv, "--remount-ro", "/dev", "--remount-ro", "/", "--chdir", "/"]

    def _start(self) -> None:
        bwrap, nsenter = self.bwrap_command(), self._require("nsenter", "util-linux")
        restrict = self._restrictions()
        tasks = _limit_roots_processes(self.max_processes)
        keeper = ["/bin/sh", "-c", _KEEPER, os.path.dirname(tasks)]
        said = self._open([*keeper, *bwrap, "--info-fd", "3", "/bin/sh", "-c", INIT_SCRIPT])
        (pid,) = re.findall(r'"child-pid": (\d+)', "".join(said))
        self._init = pid, _mounts_of(pid)
        join = ["/bin/sh", "-c", 'echo 0 >"$0" && exec "$@"', tasks] if tasks else []
        spaces = ["--user", "--mount", "--pid", "--ipc", "--uts"]
        spaces += [] if self.network else ["--net"]
        enter = [nsenter, "--target", pid, *spaces, "--preserve-credentials"]
        self._entry = [*join, *enter, *restrict]
        if self._init[1] is None:
            raise EnvError("The sandbox cannot be joined. It needs a bwrap that is not setuid.")

    def _restrictions(self) -> list[str]:
        """Joining a user namespace grants every capability in it, so they are dropped again."""
        argv = [_system_program("setpriv"), "--no-new-privs", "--bounding-set=-all"]
        argv += ["--inh-caps=-all", _system_program("prlimit"), "--core=0"]
        if self.memory_mb is not None:
            argv.append(f"--data={_allowed(resource.RLIMIT_DATA, self.memory_mb << 20)}")
        if self.max_processes is not None:
            argv.append(f"--nproc={_allowed(resource.RLIMIT_NPROC, self.max_processes)}")
        return argv

    def _mounts(self) -> list[str]:
        root, home = self._root(), os.path.realpath(os.path.expanduser("~"))
        if is_under(home, root):
            raise EnvError(
                f'The workspace "{root}" holds the home folder, which a sandbox must hide. '
                "Use a folder of its own as the workspace."
            )
        python = [p for p in _python_folders() if not is_under(home, p)]
        shown = [*_SYSTEM, *_settings_files(), *python, *self._shared_paths()]
        mounts = {path: ["--ro-bind-try", path, path] for path in shown}
        mounts |= {p: ["--symlink", os.readlink(p), p] for p in _SYSTEM if os.path.islink(p)}
        # Empty and read-only, so that a write just outside the workspace fails and is not lost.
        covered = [home] if any(is_under(home, path) for path in _SYSTEM) else []
        covered += re.findall(r"^/tmp/[^/]+(?=/)", root)
        covered = [path for path in covered if path not in mounts and os.path.isdir(path)]
        hidden = self._hidden_among([path for path in shown if mounts[path][0] != "--symlink"])
        covered += [path for path in hidden if os.path.isdir(path)]
        mounts |= {path: ["--ro-bind", os.devnull, path] for path in hidden}
        mounts |= {path: ["--tmpfs", path] for path in covered}
        mounts[root] = ["--bind", root, root]
        sealed = [word for path in covered for word in ("--remount-ro", path)]
        return [word for path in sorted(mounts) for word in mounts[path]] + sealed

    def _hidden_among(self, shown: Sequence[str]) -> list[str]:
        """Every place inside where a path of ``hide`` would appear, whichever link leads to it."""
        places = set()
        for path in self.hide:
            real = os.path.realpath(os.path.expanduser(path))
            if not os.path.exists(real):
                raise EnvError(f'The hide path "{path}" does not exist.')
            if is_under(real, self._root()):  # file tools read the workspace from outside
                raise EnvError(f'"{path}" is in the workspace, where nothing can be hidden.')
            for place in shown:
                source = os.path.realpath(place)
                if is_under(real, source):
                    places.add(os.path.normpath(os.path.join(place, os.path.relpath(real, source))))
        return sorted(places)

    def _require(self, program: str, package: str) -> str:
        if found := self._find(program):
            return found
        raise _missing(program, package)


class _SandboxProcessOps(ConfinedProcessOps):
    _env: SandboxEnv

    def wrap(self, argv: list[str], env: Mapping[str, str]) -> list[str]:
        # Variables are added last, so that none can steer the programs that confine the command.
        secrets = secrets_in(env)
        variables = [f"{name}={value}" for name, value in env.items() if name not in secrets]
        start = ["/usr/bin/env", "--chdir", self.directory, "--", *variables]
        if "=" in argv[0]:  # env would take it for one more variable
            argv = ["/bin/sh", "-c", 'exec "$0" "$@"', *argv]
        return [*self._env.entry_command(), *start, *argv]

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        ours = super().environment({})
        kept = {name: ours[name] for name in (*_INHERITED, *self.pass_env) if name in ours}
        return {"HOME": _HOME, "PWD": self.directory, **kept, **secrets_in(env)}

    def spawn(
        self, argv: list[str], env: Mapping[str, str], stdin: int | IO[bytes], stderr: int
    ) -> HostProcess:
        process = super().spawn(argv, env, stdin, stderr)
        process.on_stop = lambda: _end_before_nsenter(process.child)
        return process


def _end_before_nsenter(nsenter: subprocess.Popen[bytes]) -> None:
    """A command that outlives nsenter falls to this machine's init, and the sandbox cannot end
    until that has reaped it.
    """
    members: set[int] = set()
    for number in (signal.SIGTERM, signal.SIGKILL):
        if nsenter.poll() is None:
            members |= session_members(nsenter.pid) - {nsenter.pid}
        for pid in members:
            with suppress(ProcessLookupError):
                os.kill(pid, number)
        with suppress(subprocess.TimeoutExpired):
            nsenter.wait(_GRACE_SECONDS)


def _mounts_of(pid: str) -> str | None:
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/mnt")
    return None


def _missing(program: str, package: str) -> EnvError:
    return EnvError(
        f'The sandbox needs Linux and the program "{program}". '
        f"Install it with: apt install {package}"
    )


def _system_program(name: str) -> str:
    """A program that runs inside, where only the system's folders can be trusted."""
    for path in (f"/usr/bin/{name}", f"/bin/{name}"):
        if os.path.exists(path):
            return path
    raise _missing(name, "util-linux")


@functools.cache
def _settings_files() -> list[str]:
    return [path for name in _SETTINGS.split() for path in glob.glob(f"/etc/{name}")]


def _python_folders() -> set[str]:
    """This Python by every name that leads to it, unless it is the system's."""
    folders = {sys.prefix, sys.base_prefix, os.path.realpath(sys.base_prefix)}
    if os.path.islink(sys.executable) and os.path.isabs(target := os.readlink(sys.executable)):
        folders.add(target)
    return {
        path
        for path in folders
        if not any(is_under(path, other) for other in (*_SYSTEM, *folders - {path}))
    }


def _allowed(kind: int, wanted: int) -> int:
    hard = resource.getrlimit(kind)[1]
    return wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)


@functools.cache
def _limits_tmpfs(bwrap: str) -> bool:
    """Versions before 0.7 cannot."""
    return b"--size" in subprocess.run([bwrap, "--help"], capture_output=True, check=False).stdout


def _limit_roots_processes(limit: int | None) -> str:
    """The kernel exempts root from ``RLIMIT_NPROC``, so root's sandbox gets a cgroup.

    Returns the file by which a process joins it, or nothing.
    """
    if limit is None or os.getuid() != 0:
        return ""
    version_1 = os.path.isdir("/sys/fs/cgroup/pids")
    group = f"/sys/fs/cgroup{'/pids' if version_1 else ''}/qitos-{os.urandom(6).hex()}"
    try:
        os.mkdir(group)
        try:
            with open(f"{group}/pids.max", "r+") as setting:
                setting.write(str(limit))
        except OSError:
            os.rmdir(group)
            raise
    except OSError as error:
        warnings.warn(
            f"The sandbox cannot enforce max_processes for root without a cgroup ({error}). "
            "Run as another user, or set max_processes to None.",
            stacklevel=2,
        )
        return ""
    return f"{group}/{'tasks' if version_1 else 'cgroup.procs'}"
