"""Work for a tracker is done on a thread of its own, so that no run ever waits for one."""

from __future__ import annotations

import atexit
import importlib
import importlib.util
import logging
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from qitos.sdk import ConfigError, describe_error, install_command, printable

MAX_PENDING = 20_000

_STARTUP_SECONDS = 90

log = logging.getLogger("qitos")


def require(module: str, extra: str) -> None:
    if importlib.util.find_spec(module) is None:
        command = install_command("qitos-qita", extra)
        raise ConfigError(f"This trace processor needs {module}. Install it with: {command}")


class Outbox:
    """The jobs for one destination, done in order. Processors with one destination share it."""

    def __init__(self, name: str) -> None:
        self._name = name
        self._jobs: deque[tuple[Callable[[], object], float]] = deque()
        self._changed = threading.Condition()
        self._overdue_at = 0.0
        self._warned: set[str] = set()

    def put(self, job: Callable[[], object], timeout: float, droppable: bool = False) -> None:
        with self._changed:
            if droppable and len(self._jobs) >= MAX_PENDING:
                return self._warn("is far behind, so some steps are not sent to it")
            self._jobs.append((job, timeout))
            if len(self._jobs) == 1:
                self._overdue_at = time.monotonic() + timeout
                threading.Thread(target=self._work, name="qitos-tracker", daemon=True).start()

    def flush(self) -> None:
        """Wait until all is sent, or until one job has taken longer than its timeout."""
        with self._changed:
            while self._jobs and (left := self._overdue_at - time.monotonic()) > 0:
                self._changed.wait(left)
            if self._jobs:
                self._warn("does not answer, so some metrics have not been sent")

    @contextmanager
    def starting_up(self) -> Iterator[None]:
        """Importing a library or making its database is slow, and says nothing about a server."""
        with self._changed:
            self._overdue_at = time.monotonic() + _STARTUP_SECONDS
        yield
        with self._changed:
            self._restart_clock()

    def _work(self) -> None:
        while True:
            try:
                self._jobs[0][0]()
            except Exception as error:
                self._warn(f"failed: {describe_error(error)}", type(error).__name__)
            with self._changed:
                self._jobs.popleft()
                self._restart_clock()
                if not self._jobs:
                    return

    def _restart_clock(self) -> None:
        if self._jobs:
            self._overdue_at = time.monotonic() + self._jobs[0][1]
        self._changed.notify_all()

    def _warn(self, problem: str, kind: str = "") -> None:
        if (kind or problem) not in self._warned:
            self._warned.add(kind or problem)
            log.warning(
                "%s %s. Runs and their traces are unharmed.", self._name, printable(problem)
            )


_outboxes: dict[tuple[str, object], Outbox] = {}


def outbox_for(name: str, destination: object = None) -> Outbox:
    return _outboxes.setdefault((name, destination), Outbox(name))


def _flush_all() -> None:
    for outbox in list(_outboxes.values()):
        outbox.flush()


# By the time of `atexit`, thread pools refuse work and cannot even be imported, and the trackers'
# libraries need them. This earlier hook is the one that they use themselves, and the last one
# registered runs first. It also runs in multiprocessing's workers, which `atexit` does not.
# It is private, so a Python that lacks it gets `atexit`.
for _pools in ("concurrent.futures.thread", "concurrent.futures.process"):
    importlib.import_module(_pools)
getattr(threading, "_register_atexit", atexit.register)(_flush_all)
os.register_at_fork(after_in_child=_outboxes.clear)  # a forked child has none of their threads
