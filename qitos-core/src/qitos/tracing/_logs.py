"""The files that runs append to, kept within the process's limit on open files.

While runs are few, each keeps its files open. Once they are many, each hands its lock to a keeper
and opens a file for every write, which leaves the descriptors to the sockets of their models.
"""

from __future__ import annotations

import errno
import logging
import os
import resource
import threading
import weakref
from contextlib import AbstractContextManager, nullcontext
from io import FileIO
from pathlib import Path

from qitos.tracing._assets import write_all
from qitos.tracing._files import EVENTS
from qitos.tracing._keeper import Keeper

_FILES_FOR_A_RUN = 4  # its two logs, a socket, and one for a moment
_WRITERS_AT_ONCE = 4
_KEEPERS_OWN_FILES = 8

log = logging.getLogger("qitos")


class Logs:
    """A run's ``events.jsonl``, which is given open and locked, and its ``steps.jsonl``."""

    def __init__(self, run_dir: Path, events: FileIO) -> None:
        self._run_dir, self._streams = run_dir, {EVENTS: events}
        self._lock, self._pid = threading.RLock(), os.getpid()
        self._kept: tuple[Keeper, bytes] | None = None
        self._is_closed = False
        crowd.join(self)

    def turn(self) -> AbstractContextManager[object]:
        """Hold this while another of the run's files is open."""
        return crowd.turn if self._kept else nullcontext()

    def append(self, name: str, data: bytes, fsync: bool = False) -> None:
        with self._lock:
            if self._is_closed:
                raise ValueError("The run's files are closed.")
            if not self._kept:
                if name not in self._streams:
                    self._streams[name] = FileIO(self._run_dir / name, "ab")
                write_all(self._streams[name], data, fsync)
            elif self._pid != os.getpid():
                raise OSError(errno.EBADF, "A forked process cannot write its parent's trace")
            else:
                with crowd.turn, FileIO(self._run_dir / name, "ab") as stream:
                    write_all(stream, data, fsync)

    def cut_events(self, size: int) -> None:
        with self._lock:
            os.truncate(self._run_dir / EVENTS, size)
            if not self._kept:
                self._streams[EVENTS].seek(size)

    def hand_over(self, keeper: Keeper) -> None:
        with self._lock:
            if not self._is_closed:
                self._kept = keeper, keeper.hold(self._streams[EVENTS])
                self._close_streams()

    def close(self) -> None:
        with self._lock:
            kept, self._kept, self._is_closed = self._kept, None, True
            self._close_streams()
        if self._pid == os.getpid():
            crowd.leave(self, kept)

    def _close_streams(self) -> None:
        while self._streams:
            self._streams.popitem()[1].close()


class _Crowd:
    """This process's live runs."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.turn = threading.Semaphore(_WRITERS_AT_ONCE)
        self._lock = threading.Lock()
        self._open: weakref.WeakSet[Logs] = weakref.WeakSet()
        self._keepers: list[Keeper] = []

    def join(self, logs: Logs) -> None:
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        with self._lock:
            self._open.add(logs)
            runs = len(self._open) + sum(len(keeper.tickets) for keeper in self._keepers)
            if limit == resource.RLIM_INFINITY or runs * _FILES_FOR_A_RUN <= limit:
                return
            try:
                for each in list(self._open):
                    each.hand_over(self._keeper_with_room(limit - _KEEPERS_OWN_FILES))
                    self._open.discard(each)
            except OSError as error:
                log.warning("%d runs may need more than %d open files: %s.", runs, limit, error)

    def leave(self, logs: Logs, kept: tuple[Keeper, bytes] | None) -> None:
        with self._lock:
            self._open.discard(logs)
            if kept:
                keeper, ticket = kept
                keeper.release(ticket)
                if not keeper.tickets:
                    self._keepers.remove(keeper)
                    keeper.end()

    def _keeper_with_room(self, room: int) -> Keeper:
        for keeper in self._keepers:
            if len(keeper.tickets) < room and keeper.is_alive:
                return keeper
        self._keepers.append(Keeper())
        return self._keepers[-1]


crowd = _Crowd()

os.register_at_fork(after_in_child=crowd.reset)  # a child has none of its parent's runs
