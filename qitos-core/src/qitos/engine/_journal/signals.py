"""Ctrl-C and SIGTERM end a run in good order, and never in the middle of a journal write."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_DEFAULTS: dict[int, Any] = {
    signal.SIGINT: signal.default_int_handler,
    signal.SIGTERM: signal.SIG_DFL,
}


class Interrupted(KeyboardInterrupt, SystemExit):
    """Raised by ``run`` once an interrupted run is closed. Uncaught, it exits with no traceback."""

    def __init__(self, signal_number: int = signal.SIGINT, result: Any = None) -> None:
        super().__init__()
        self.code = 128 + signal_number
        self.result = result


class _Uninterrupted(threading.local):
    depth = 0

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *exception: object) -> None:
        self.depth -= 1


uninterrupted = _Uninterrupted()
"""Inside this, a first signal only cancels the run, which ends at its next effect."""


@contextmanager
def signals_caught(cancel: Callable[[], None]) -> Iterator[list[int]]:
    """Yield the signals received. A program's own handlers are left alone."""
    received: list[int] = []

    def handle(number: int, frame: object) -> None:
        received.append(number)
        cancel()
        if not uninterrupted.depth or len(received) > 1:
            raise Interrupted(number)

    is_main = threading.current_thread() is threading.main_thread()
    ours = [n for n, default in _DEFAULTS.items() if is_main and signal.getsignal(n) == default]
    for number in ours:
        signal.signal(number, handle)
    try:
        yield received
    finally:
        for number in ours:
            signal.signal(number, _DEFAULTS[number])
