"""Process ops on this machine, and the base of those that run behind a wrapper program."""

from __future__ import annotations

import atexit
import copy
import math
import os
import selectors
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Self

from qitos.core._unshared import unshared
from qitos.core.effects import check_cancelled, current_scope
from qitos.core.errors import ToolError
from qitos.core.host._boundary import Boundary
from qitos.core.host._output import OutputBuffer
from qitos.core.host._warden import Warden, current_custody
from qitos.core.ops import CommandResult, Process, ProcessOps
from qitos.core.secrets import child_environment

TIMED_OUT = 124  # as timeout(1) and the shell report them
NOT_FOUND = 127

# Nobody is there to page or type a password, and a killed command must have shown its output.
UNATTENDED = {"PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1"}

_CHUNK = 1 << 16
_POLL_SECONDS = 0.02
_DRAIN_SECONDS = 0.1


class HostProcessOps(ProcessOps):
    """The ``process`` ops for this machine.

    To run commands elsewhere, override ``wrap``, and as needed ``shell`` and ``spawn``.
    """

    def __init__(self, root: str | os.PathLike[str], pass_env: Iterable[str] = ()) -> None:
        self.boundary = Boundary(root)
        self.pass_env = tuple(pass_env)
        self._owner = object()  # shared with narrowed copies, so that close() ends theirs too

    def within(self, directory: str) -> Self:
        narrowed = copy.copy(self)
        narrowed.boundary = self.boundary.within(directory)
        return narrowed

    @property
    def directory(self) -> str:
        return self.boundary.root

    @property
    def shell(self) -> str:
        """The program that runs a string, given ``-c``."""
        return "bash" if shutil.which("bash") else "sh"

    def wrap(self, argv: list[str], env: Mapping[str, str]) -> list[str]:
        """What to start on this machine in order to run ``argv`` with ``env`` added."""
        return argv

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        """The variables of the program that is started on this machine."""
        inherited = child_environment(self.pass_env)
        return {**inherited, "PATH": _path_with_python(inherited), "PWD": self.directory, **env}

    def spawn(
        self, argv: list[str], env: Mapping[str, str], stdin: int | IO[bytes], stderr: int
    ) -> HostProcess:
        """Start ``argv``. Set ``on_stop`` on the result to end what a signal cannot reach."""
        if not os.path.isdir(self.boundary.root):
            raise ToolError("The workspace folder does not exist.")
        try:
            wrapped, variables, warden = self.wrap(argv, env), self.environment(env), Warden()
            with warden.starting() as mark:
                child = subprocess.Popen(
                    wrapped,
                    cwd=self.boundary.root,
                    env=variables | warden.variables,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=stderr,
                    pass_fds=[mark],
                    start_new_session=True,
                )
                warden.watch(child.pid)
                return HostProcess(child, self._owner, warden)
        except FileNotFoundError:
            raise _NotFoundError(f"{argv[0]}: command not found") from None
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise ToolError(f"The command cannot start: {reason}.") from error

    def run(
        self,
        command: str | Sequence[str],
        *,
        timeout: float | None = 30,
        max_output: int = 30_000,
        stdin: bytes | None = None,
        env: Mapping[str, str] | None = None,
    ) -> CommandResult:
        with ExitStack() as stack:
            source: int | IO[bytes] = subprocess.DEVNULL
            if stdin is not None:  # from a file, so that a command which never reads blocks nothing
                source = stack.enter_context(tempfile.TemporaryFile())
                source.write(stdin)
                source.seek(0)
            try:
                process = self._launch(command, env, source, subprocess.PIPE)
            except _NotFoundError as error:
                return CommandResult(NOT_FOUND, "", f"{error}\n")
        return _collect(process, timeout, max_output)

    def start(
        self,
        command: str | Sequence[str],
        *,
        merge_stderr: bool = True,
        env: Mapping[str, str] | None = None,
    ) -> Process:
        stderr = subprocess.STDOUT if merge_stderr else subprocess.DEVNULL
        return self._launch(command, env, subprocess.PIPE, stderr)

    def close(self) -> None:
        """End every command that these ops started, and all that those left running."""
        for process in list(_running):
            if process.owner is self._owner:
                process.stop()

    def _launch(
        self,
        command: str | Sequence[str],
        env: Mapping[str, str] | None,
        stdin: int | IO[bytes],
        stderr: int,
    ) -> HostProcess:
        argv = [self.shell, "-c", command] if isinstance(command, str) else list(command)
        if not argv:
            raise ToolError("The command is empty.")
        check_cancelled()
        return self.spawn(argv, {**UNATTENDED, **(env or {})}, stdin, stderr)


class HostProcess(Process):
    """A command on this machine. Its ``warden`` ends it if this process dies first."""

    def __init__(
        self, child: subprocess.Popen[bytes], owner: object, warden: Warden | None = None
    ) -> None:
        assert child.stdout is not None
        self.child = child
        self.owner = owner
        self.stdout = child.stdout
        if (stdin := child.stdin) is not None:
            self.stdin = unshared(lambda: stdin)
        if warden is None:
            warden = Warden()
            warden.watch(child.pid)
        self._warden = warden
        self.on_stop: Callable[[], object] | None = None
        self._stopping = threading.Lock()
        self._leftovers = _leftovers_of_run()
        self._leftovers.add(self.stop)
        _running.add(self)

    def poll(self) -> int | None:
        return self.child.poll()

    def allow_cleanup(self, seconds: int) -> None:
        """If this process dies, give the command time to notice that its input has closed."""
        self._warden.allow_cleanup(seconds)

    def stop(self) -> None:
        with self._stopping:
            if self not in _running:
                return
            try:
                if self.on_stop is not None:
                    self.on_stop()
            finally:
                self._warden.end_all(self.child.poll)
                self._close_pipes()
                self._forget()

    def _forget_if_all_ended(self) -> None:
        with self._stopping:
            if self in _running and not self._warden.finds_any():
                self._warden.dismiss()
                self._forget()

    def _forget(self) -> None:
        _running.discard(self)
        self._leftovers.discard(self.stop)

    def _close_pipes(self) -> None:
        if self.child.stdin is None:
            return  # run() reads these pipes, and closes them itself
        for pipe in (self.stdin, self.stdout):
            # Closing the buffer would wait for a reader whom an escaped daemon keeps waiting.
            pipe.raw.close()  # type: ignore[attr-defined]


class _NotFoundError(ToolError):
    pass


class _Pipes:
    """A command's two output pipes, read into bounded buffers."""

    def __init__(self, child: subprocess.Popen[bytes], limit: int) -> None:
        self.buffers = (OutputBuffer(limit), OutputBuffer(limit))
        self._selector = selectors.PollSelector()
        for pipe, buffer in zip((child.stdout, child.stderr), self.buffers, strict=True):
            assert pipe is not None
            self._selector.register(pipe, selectors.EVENT_READ, (pipe, buffer))

    @property
    def open(self) -> bool:
        return bool(self._selector.get_map())

    def read(self, wait: float | None) -> bool:
        """Whether anything happened within ``wait`` seconds."""
        ready = self._selector.select(wait) if self.open else []
        for key, _ in ready:
            pipe, buffer = key.data
            if data := os.read(key.fd, _CHUNK):
                buffer.add(data)
            else:
                self._selector.unregister(pipe)
                pipe.close()
        return bool(ready)

    def drain(self) -> None:
        """Take what is waiting, though a background child may write for ever."""
        deadline = time.monotonic() + _DRAIN_SECONDS
        while self.read(_POLL_SECONDS) and time.monotonic() < deadline:
            pass

    def release(self) -> None:
        """Keep reading for a background child, which a closed pipe would kill."""

        def read_to_end() -> None:
            while self.open:
                self.read(None)

        if self.open:
            threading.Thread(target=read_to_end, daemon=True).start()


def _collect(process: HostProcess, timeout: float | None, max_output: int) -> CommandResult:
    pipes = _Pipes(process.child, max_output)
    try:
        returncode = _wait(process, pipes, math.inf if timeout is None else timeout)
        if returncode is None:
            process.stop()
        else:
            process._forget_if_all_ended()
        pipes.drain()
        out, err = pipes.buffers
        return CommandResult(
            TIMED_OUT if returncode is None else returncode,
            out.text(),
            err.text(),
            timed_out=returncode is None,
            truncated=out.truncated or err.truncated,
        )
    except BaseException:
        process.stop()
        raise
    finally:
        pipes.release()


def _wait(process: HostProcess, pipes: _Pipes, timeout: float) -> int | None:
    deadline = time.monotonic() + timeout
    while process.poll() is None and time.monotonic() < deadline:
        check_cancelled()
        if pipes.open:
            pipes.read(_POLL_SECONDS)
        else:
            with suppress(subprocess.TimeoutExpired):
                process.child.wait(_POLL_SECONDS)
    return process.poll()


def _path_with_python(variables: Mapping[str, str]) -> str:
    """Make ``python`` this virtual environment's, unless the user has activated another."""
    folders = variables.get("PATH", os.defpath).split(os.pathsep)
    ours = os.path.dirname(sys.executable)
    if ours not in folders:
        first = sys.prefix != sys.base_prefix and "VIRTUAL_ENV" not in variables
        folders.insert(0 if first else len(folders), ours)
    return os.pathsep.join(folders)


def _leftovers_of_run() -> set[Callable[[], None]]:
    """What a tool starts ends with the run. What an env or a toolset starts is theirs to close."""
    scope, custody = current_scope(), current_custody()
    is_tools = scope and scope.leaf and scope.leaf.kind == "tool"
    return custody.outermost.leftovers if custody and is_tools else set()


def _stop_everything() -> None:
    for process in list(_running):
        process.stop()


_running: set[HostProcess] = set()
atexit.register(_stop_everything)
os.register_at_fork(after_in_child=_running.clear)
