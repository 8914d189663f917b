"""The long-lived program behind an env.

Every back end ends, and cleans up after itself, when its standard input closes. The system closes
that pipe however this process dies, so even ``kill -9`` leaves nothing behind.
"""

from __future__ import annotations

import os
import select
import time
from collections import deque
from collections.abc import Mapping
from contextlib import suppress

from qitos.sdk import EnvError, HostProcess, Process, ProcessOps, check_cancelled, shorten

_POLL_SECONDS = 0.05
_CLOSE_SECONDS = 15


class Backend:
    """A process that is spoken to in lines. No call waits without a deadline."""

    def __init__(self, name: str, process: Process) -> None:
        self.name = name
        self._process = process
        self._lines: deque[bytes] = deque()
        self._partial = bytearray()
        self._unsent = b""
        self._ended = False
        if isinstance(process, HostProcess):
            process.allow_cleanup(_CLOSE_SECONDS)
        for pipe in (process.stdin, process.stdout):
            os.set_blocking(pipe.fileno(), False)

    @property
    def alive(self) -> bool:
        return not self._ended and self._process.poll() is None

    def send(self, line: str) -> None:
        """Queue a line. It goes out while ``receive`` waits, so a full pipe blocks nothing."""
        self._unsent += line.encode(errors="surrogateescape") + b"\n"

    def poll(self, timeout: float) -> str | None:
        """The next line, or None if there is none within ``timeout`` seconds."""
        deadline = time.monotonic() + timeout
        while not self._lines:
            if self._ended:
                raise self.death()
            check_cancelled()
            left = deadline - time.monotonic()
            if not self._exchange(min(max(left, 0), _POLL_SECONDS)) and left <= 0:
                return None
        return self._lines.popleft().decode(errors="replace")

    def receive(self, timeout: float) -> str:
        """The next line. Silence means that the back end is stuck."""
        line = self.poll(timeout)
        if line is None:
            raise EnvError(f"The {self.name} has not answered for {timeout:g} seconds.")
        return line

    def await_ready(self, prefix: str, timeout: float) -> list[str]:
        """The lines up to one that starts with ``prefix``. If none comes, they say why."""
        lines: list[str] = []
        try:
            while not lines or not lines[-1].startswith(prefix):
                lines.append(self.receive(timeout))
        except EnvError as error:
            said = " ".join(filter(None, lines[-5:])) or str(error)
            raise EnvError(f"The {self.name} could not start: {shorten(said, 1000)}") from None
        return lines

    def death(self) -> EnvError:
        return EnvError(f"The {self.name} has died, and what was running in it is lost.")

    def close(self) -> None:
        deadline = time.monotonic() + _CLOSE_SECONDS
        self._unsent = b""
        try:
            if not (stdin := self._process.stdin).closed:
                with suppress(BlockingIOError, BrokenPipeError):
                    # An empty line ends it too, in case a forked child of ours shares the pipe.
                    os.write(stdin.fileno(), b"\n")
                stdin.close()
            while not self._ended and time.monotonic() < deadline:
                self._exchange(_POLL_SECONDS)
        finally:
            self._ended = True
            self._process.stop()

    def _exchange(self, wait: float) -> bool:
        """Move bytes both ways, and say whether there were any to move."""
        stdin, stdout = self._process.stdin, self._process.stdout
        if stdout.closed:  # stopped from another thread, or at exit
            self._ended = True
            return True
        poller = select.poll()
        poller.register(stdout, select.POLLIN)
        if self._unsent:
            poller.register(stdin, select.POLLOUT)
        ready = dict(poller.poll(wait * 1000))
        if self._unsent and stdin.fileno() in ready:
            self._write(stdin.fileno())
        if stdout.fileno() in ready:
            with suppress(BlockingIOError):  # close() and an abandoned call may both be reading
                self._read(stdout.fileno())
        elif not ready and self._process.poll() is not None:
            self._ended = True  # an orphan of the back end is holding the pipe open
        return bool(ready) or self._ended

    def _write(self, descriptor: int) -> None:
        try:
            with suppress(BlockingIOError):
                self._unsent = self._unsent[os.write(descriptor, self._unsent) :]
        except BrokenPipeError:  # reading reports the death
            self._unsent = b""

    def _read(self, descriptor: int) -> None:
        data = os.read(descriptor, 1 << 20)
        self._ended = not data
        self._partial += data
        if b"\n" in data:
            *lines, self._partial = self._partial.split(b"\n")
            self._lines.extend(map(bytes, lines))


def running(backend: Backend | None, name: str) -> Backend:
    """``backend``, unless it is not started or has died."""
    if backend is None:
        raise EnvError(f"The {name} is not running. Call reset() first.")
    if not backend.alive:
        raise backend.death()
    return backend


def require_programs(ops: ProcessOps, name: str, packages: Mapping[str, str]) -> None:
    """Explain a failed start by what is missing. ``packages`` has the Debian name of each."""
    if missing := [program for program in packages if ops.which(program) is None]:
        raise EnvError(
            f"The {name} needs {' and '.join(missing)}, where its commands run. "
            f"Install with: apt install {' '.join(packages[program] for program in missing)}"
        )
