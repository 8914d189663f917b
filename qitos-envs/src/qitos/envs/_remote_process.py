"""Commands on a machine that is reached by scripts. Each has a folder there for its streams."""

from __future__ import annotations

import copy
import os
import posixpath
import re
import shlex
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import Self

from qitos.envs._container_ops import KILL_MARKED, MARK
from qitos.envs._remote_shell import RemoteShell, failure
from qitos.envs._shell_files import ShellFileOps
from qitos.sdk import (
    CommandResult,
    EnvError,
    OutputBuffer,
    Process,
    ProcessOps,
    ToolError,
    check_cancelled,
    secret_reach,
)

_UNATTENDED = {"PAGER": "cat", "GIT_TERMINAL_PROMPT": "0", "PYTHONUNBUFFERED": "1"}
_TIMED_OUT, _KILLED = 124, -9
_CHUNK = 1 << 20
_POLL_SECONDS, _KILL_SECONDS, _KILL_TRIES = 0.05, 10, 3
_REPORT = re.compile(rb"(\d+) +(\d+) +(\d+)\n")

# In a session of its own, so that its jobs outlive the terminal that a call may have been given.
_LAUNCH = f"{MARK}=$mark $(command -v setsid) sh $folder/run"
# Prints the status and the sizes, and then of each stream at most $keep bytes from either end.
_RUN = f"""
{{ {_LAUNCH} <$folder/in >$folder/out 2>$folder/err; }} 2>/dev/null
status=$? out=$(wc -c <$folder/out) err=$(wc -c <$folder/err)
ends() {{
    [ $2 -gt $((2 * keep)) ] || {{ head -c $2 $1; return; }}
    head -c $keep $1; tail -c +$(($2 - keep + 1)) $1 2>/dev/null | head -c $keep
}}
echo $status $out $err; ends $folder/out $out; ends $folder/err $err
rm -rf $folder
"""
# The sleeper holds the command's input open between the scripts that write to it.
_START = f"""
mkfifo $folder/in && : >$folder/out && exec 3<>$folder/in 4<$folder/in || exit
exec >/dev/null 2>&1
trap '' HUP
{MARK}=${{mark}}input sleep 2147483647 4<&- &
{{
    (trap - HUP; {_LAUNCH} <&4 4<&- >>$folder/out 2>>$errors)
    echo $? >$folder/ending && mv $folder/ending $folder/status
}} 3<&- &
"""
# Waits a while for news. Prints a line with the status, if there is one, and then the new output.
_FOLLOW = f"""
exec 2>/dev/null
turns=0
while [ ! -e $folder/status ] && [ $(wc -c <$folder/out) -le $seen ] && [ $turns -lt 200 ]; do
    sleep 0.1; turns=$((turns + 1))
done
[ -e $folder/out ] && echo "$(cat $folder/status)" || echo {_KILLED}
tail -c +$((seen + 1)) $folder/out | head -c {_CHUNK}
"""


class _Job:
    """One command's files and processes, which are found by their ``mark``."""

    def __init__(self, shell: RemoteShell, mark: str) -> None:
        self.shell, self.mark, self.folder = shell, mark, f"/tmp/.qitos-{mark}"

    def script(self, body: str, **variables: object) -> str:
        given = {"mark": self.mark, "folder": self.folder, **variables}
        return " ".join(f"{name}={value}" for name, value in given.items()) + f"\n{body}"

    def writing(self, name: str, data: bytes) -> str:
        return f"{self.shell.appending(self.folder, name, data)} || exit\n"


def killing(mark: str) -> str:
    """A script that ends every command whose mark begins so, and all that those started."""
    return f"sh -c {shlex.quote(KILL_MARKED)} {MARK}={mark} >/dev/null 2>&1\n"


class RemoteProcessOps(ProcessOps):
    """Commands start in ``directory``, and ``interpreter`` runs those that are strings."""

    def __init__(self, shell: RemoteShell, directory: str, interpreter: str) -> None:
        self._shell, self._directory, self._interpreter = shell, directory, interpreter
        self._mark = os.urandom(8).hex()
        self._started: list[RemoteProcess] = []  # shared with narrowed copies

    @property
    def directory(self) -> str:
        return self._directory

    def within(self, directory: str) -> Self:
        narrowed, inner = copy.copy(self), ShellFileOps(self, self._shell).relative(directory)
        narrowed._directory = posixpath.normpath(posixpath.join(self._directory, inner))
        return narrowed

    def run(
        self,
        command: str | Sequence[str],
        *,
        timeout: float | None = 30,
        max_output: int = 30_000,
        stdin: bytes | None = None,
        env: Mapping[str, str] | None = None,
    ) -> CommandResult:
        job, files = self._prepare(command, env)
        keep = max_output + secret_reach()
        files += job.writing("in", stdin or b"")
        answer = self._shell.begin(job.script(files + _RUN, keep=keep))
        try:
            timed_out = not _comes_in_time(answer, timeout)
        finally:
            for _ in range(_KILL_TRIES):  # at first, the command may not have started yet
                if not answer.done():
                    self._shell.do(killing(job.mark))
                    wait([answer], _KILL_SECONDS)
        if not answer.done():
            return CommandResult(_TIMED_OUT, "", "The command could not be ended.", timed_out=True)
        status, out, err = _read_report(answer.result(), keep, max_output)
        status, truncated = _TIMED_OUT if timed_out else status, out.truncated or err.truncated
        return CommandResult(status, out.text(), err.text(), timed_out, truncated)

    def start(
        self,
        command: str | Sequence[str],
        *,
        merge_stderr: bool = True,
        env: Mapping[str, str] | None = None,
    ) -> Process:
        job, files = self._prepare(command, env)
        errors = f"{job.folder}/out" if merge_stderr else "/dev/null"
        self._shell.do(job.script(files + _START, errors=errors))
        self._started.append(process := RemoteProcess(job))
        return process

    def detach(self) -> None:
        """Stop listening to the commands, and leave them running."""
        while self._started:
            self._started.pop().detach()

    def close(self) -> None:
        self.detach()
        self._shell.do(f"{killing(self._mark)}rm -rf /tmp/.qitos-{self._mark}*")

    def _prepare(
        self, command: str | Sequence[str], env: Mapping[str, str] | None
    ) -> tuple[_Job, str]:
        """A new job, and a script that writes its command."""
        argv = [self._interpreter, "-c", command] if isinstance(command, str) else list(command)
        variables = [f"{name}={value}" for name, value in {**_UNATTENDED, **(env or {})}.items()]
        text = f"cd {shlex.quote(self._directory)} && export {shlex.join(variables)} && "
        text += f"exec {shlex.join(argv)}"
        if not argv or re.search("[\0\ud800-\udc7f\udd00-\udfff]", text):
            raise ToolError("The command cannot start: it is empty, or is not valid text.")
        check_cancelled()
        job = _Job(self._shell, self._mark + os.urandom(8).hex())
        return job, job.writing("run", os.fsencode(text))


def _comes_in_time(answer: Future[bytes], timeout: float | None) -> bool:
    start = time.monotonic()
    while not wait([answer], _POLL_SECONDS).done:
        check_cancelled()
        if timeout is not None and time.monotonic() - start >= timeout:
            return False
    return True


def _read_report(report: bytes, keep: int, limit: int) -> tuple[int, OutputBuffer, OutputBuffer]:
    if not (head := _REPORT.match(report)):
        raise failure(report)
    status, *sizes = map(int, head.groups())
    rest, buffers = report[head.end() :], (OutputBuffer(limit), OutputBuffer(limit))
    for size, buffer in zip(sizes, buffers, strict=True):
        sent = min(size, 2 * keep)
        buffer.add(rest[: min(sent, keep)])
        for left in range(size - sent, 0, -_CHUNK):  # so that it counts what stayed there
            buffer.add(bytes(min(left, _CHUNK)))
        buffer.add(rest[keep:sent])
        rest = rest[sent:]
    return status, *buffers


class RemoteProcess(Process):
    """Two threads relay its input and its output, a script at a time."""

    def __init__(self, job: _Job) -> None:
        self._job = job
        self._status: int | None = None
        self._is_detached = False
        (self._input, stdin), (self._output, stdout) = socket.socketpair(), socket.socketpair()
        self.stdin, self.stdout = os.fdopen(stdin.detach(), "wb"), os.fdopen(stdout.detach(), "rb")
        for relay, end in ((self._relay_input, self._input), (self._relay_output, self._output)):
            threading.Thread(target=self._relay, args=(relay, end), daemon=True).start()

    def poll(self) -> int | None:
        return self._status

    def stop(self) -> None:
        if not self._is_detached:
            self.detach()
            self._job.shell.do(f"{killing(self._job.mark)}rm -rf {self._job.folder}")

    def detach(self) -> None:
        self._is_detached = True
        self._end(_KILLED)
        for end in (self._input, self._output):
            with suppress(OSError):  # its thread has closed it
                end.shutdown(socket.SHUT_RDWR)
        for pipe in (self.stdin, self.stdout):
            with suppress(OSError):  # what it had not flushed is of no use now
                pipe.close()

    def _end(self, status: int) -> None:
        self._status = status if self._status is None else self._status

    def _relay(self, relay: Callable[[], None], end: socket.socket) -> None:
        with end:
            try:
                relay()
            except (EnvError, OSError):  # the next call of the env's will name the cause
                self._end(_KILLED)

    def _relay_input(self) -> None:
        job = self._job
        while (data := self._input.recv(_CHUNK)) and not self._is_detached:
            job.shell.do(job.writing("in", data))
        if not self._is_detached:
            job.shell.do(killing(f"{job.mark}input"))

    def _relay_output(self) -> None:
        seen = 0
        while self._status is None:
            news = self._job.shell.output(self._job.script(_FOLLOW, seen=seen))
            status, _, data = news.partition(b"\n")
            self._output.sendall(data)
            seen += len(data)
            if status and len(data) < _CHUNK:
                self._end(int(status))
