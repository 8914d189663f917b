"""A process that holds runs' locks, so that they do not count against this one's open files.

A ``flock`` lasts while any copy of its descriptor does. The keeper ends when its socket closes, so
the locks still die with the process that took them, however that dies.
"""

from __future__ import annotations

import itertools
import os
import socket
import subprocess
import sys
from contextlib import suppress
from io import FileIO

from qitos.core._unshared import no_fork, unshared

_TICKET_BYTES = 8
# A ticket comes with a descriptor to hold, or alone to close that. It is echoed once that is done.
_PROGRAM = f"""
import os, socket
line, held = socket.socket(fileno=0), dict()
while True:
    ticket, given, _, _ = socket.recv_fds(line, {_TICKET_BYTES}, 1)
    if not ticket:
        break
    if given:
        held[ticket] = given[0]
    else:
        os.close(held.pop(ticket))
    line.sendall(ticket)
"""


class Keeper:
    """``tickets`` has one for each file that it holds. One thread at a time may use it."""

    def __init__(self) -> None:
        self.tickets: set[bytes] = set()
        self._numbers = itertools.count()
        with no_fork:
            ours, theirs = socket.socketpair()
            with theirs:
                self._line = unshared(lambda: ours)
                self._process = subprocess.Popen(
                    [sys.executable, "-I", "-S", "-c", _PROGRAM],
                    cwd="/",
                    env={n: os.environ[n] for n in ["LD_LIBRARY_PATH"] if n in os.environ},
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,  # Ctrl-C is for the runs, which end in their own time
                )
        self._line.setblocking(True)  # whatever the program's default timeout is

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def hold(self, file: FileIO) -> bytes:
        ticket = next(self._numbers).to_bytes(_TICKET_BYTES)
        self._ask(ticket, [file.fileno()])
        self.tickets.add(ticket)
        return ticket

    def release(self, ticket: bytes) -> None:
        self.tickets.remove(ticket)
        with suppress(OSError):  # it has died, and the lock with it
            self._ask(ticket, [])

    def end(self) -> None:
        self._line.close()
        self._process.wait()

    def _ask(self, ticket: bytes, descriptors: list[int]) -> None:
        socket.send_fds(self._line, [ticket], descriptors)
        while (echo := self._line.recv(_TICKET_BYTES)) != ticket:  # Ctrl-C may have left one unread
            if not echo:
                raise ConnectionError("the process that keeps the locks has ended")
