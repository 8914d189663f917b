"""Ends a request that is blocked on its socket once its run is cancelled or out of time."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Callable
from typing import TYPE_CHECKING

from qitos.sdk import cancellation_check, current_run

if TYPE_CHECKING:
    from qitos.models.line import Line

_POLL_SECONDS = 0.1


class Watchdog:
    """One thread for all requests, which lives only while there are some."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._watched: dict[Line, Callable[[], bool]] = {}
        self._is_running = False

    def watch(self, line: Line) -> None:
        if current_run() is None:
            return
        with self._lock:
            self._watched[line] = cancellation_check()
            if not self._is_running:
                threading.Thread(target=self._patrol, name="qitos-watchdog", daemon=True).start()
                self._is_running = True

    def release(self, line: Line) -> None:
        with self._lock:
            self._watched.pop(line, None)

    def _patrol(self) -> None:
        while True:
            time.sleep(_POLL_SECONDS)
            with self._lock:  # so that a line is never cut after it has passed to another request
                if not self._watched:
                    self._is_running = False
                    return
                for line, is_over in self._watched.items():
                    if is_over():
                        line.hang_up()


watchdog = Watchdog()

if hasattr(os, "register_at_fork"):  # a child has none of its parent's threads
    os.register_at_fork(after_in_child=watchdog.reset)
