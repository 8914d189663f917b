"""Ends a request that is blocked on its socket once its run is cancelled or out of time."""

from __future__ import annotations

import os
import resource
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from qitos.sdk import cancellation_check, current_run

if TYPE_CHECKING:
    import httpx2

_POLL_SECONDS = 0.1
_CONNECTED = ("connect_tcp.complete", "start_tls.complete")


class Line:
    """An HTTP client that serves one request at a time, and so has one socket."""

    def __init__(self, client: httpx2.Client) -> None:
        self.client = client
        self._socket: socket.socket | None = None

    def trace(self, event: str, info: Mapping[str, Any]) -> None:
        """The HTTP library's ``trace`` extension, which is how it shows a new socket."""
        if event.endswith(_CONNECTED):
            self._socket = info["return_value"].get_extra_info("socket")

    @property
    def is_scarce(self) -> bool:
        """Whether half of the allowed files were open as it connected. Numbers go lowest first."""
        limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        return self._socket is not None and 0 < limit <= 2 * self._socket.fileno()

    def hang_up(self) -> None:
        if self._socket is not None:
            with suppress(OSError):  # it is closed already
                # Not SSLSocket's own method, which would pull the session from under the reader.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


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
