"""Waiting for a call no longer than a limit. A thread cannot be killed, so a late call is
abandoned: it is told to stop, and whatever it then asks of the run is refused.
"""

from __future__ import annotations

import contextvars
import os
import queue
import threading
import time
import weakref
from collections.abc import Callable
from typing import TypeVar

from qitos.core.effects import (
    GRACE_SECONDS,
    Leaf,
    Scope,
    _Limit,
    _limit,
    check_cancelled,
    current_scope,
    entered,
)
from qitos.core.errors import ToolError

T = TypeVar("T")

_POLL_SECONDS = 0.05


class TimedOut(ToolError):
    """A call was abandoned at its limit. It may still be running."""

    def __init__(self, seconds: float) -> None:
        super().__init__(f"The call timed out after {round(seconds, 2):g} seconds.")


def under(limit: _Limit, call: Callable[[], T]) -> T:
    """Make ``call`` so that it can tell when it has been abandoned."""
    scope, token = current_scope(), _limit.set(limit)
    if scope and scope.leaf:
        scope = Scope(scope.run, scope.path, Leaf(scope.leaf.kind, scope.leaf.usage))
    try:
        with entered(scope):
            return call()
    finally:
        _limit.reset(token)


class CallThread:
    """A thread that makes calls for another, one at a time. It ends when this object goes."""

    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()
        self._pid = os.getpid()
        self._is_stuck = False
        threading.Thread(target=_serve, args=(self._jobs,), daemon=True).start()
        weakref.finalize(self, self._jobs.put, None)

    @property
    def is_free(self) -> bool:
        return not self._is_stuck and self._pid == os.getpid()

    def call(self, call: Callable[[], T], seconds: float, *, cancellable: bool = True) -> T:
        """The value of ``call``, or ``TimedOut``."""
        limit, context, done = _Limit(), contextvars.copy_context(), threading.Event()
        values: list[T] = []
        errors: list[BaseException] = []

        def work() -> None:
            try:
                values.append(context.run(under, limit, call))
            except BaseException as error:  # raised again below, on the calling thread
                errors.append(error)
            done.set()

        deadline = time.monotonic() + seconds
        self._jobs.put(work)
        try:
            while not done.wait(min(max(deadline - time.monotonic(), 0), _POLL_SECONDS)):
                if cancellable:
                    check_cancelled()
                if time.monotonic() >= deadline:
                    raise TimedOut(seconds)
        except BaseException as reason:
            limit.has_passed = self._is_stuck = True
            done.wait(0 if isinstance(reason, TimedOut) else GRACE_SECONDS)
            raise
        if errors:
            raise errors[0]
        return values[0]


def with_timeout(call: Callable[[], T], seconds: float | None) -> T:
    """The value of ``call``, or ``TimedOut``. Without a limit, it is made on this thread."""
    return call() if seconds is None else CallThread().call(call, seconds)


def _serve(jobs: queue.SimpleQueue[Callable[[], None] | None]) -> None:
    while job := jobs.get():
        job()
        del job  # an idle thread must not keep a finished run alive
