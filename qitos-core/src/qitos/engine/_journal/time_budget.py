"""The time budget cuts short a call to a model, an env, a memory, an approver or an effect.

Such an object may work on one thread only, as a SQLite connection does. So on the main thread the
call stays where it is, and a signal interrupts it. No signal can reach any other thread, so all
the calls of such a thread go to one stand-in.
"""

from __future__ import annotations

import math
import signal
import threading
from collections.abc import Callable
from typing import TypeVar

from qitos.core._time_limit import CallThread, TimedOut, under
from qitos.core.effects import GRACE_SECONDS, _Limit
from qitos.core.errors import Cancelled, QitosRuntimeError
from qitos.engine._journal.signals import uninterrupted

T = TypeVar("T")

_SIGNAL = signal.SIGURG  # ignored by default, and unlike SIGALRM seldom wanted by others
_SLACK_SECONDS = 0.25  # a call that watches the budget by itself can say better what was cut off
_LEAST_SECONDS = 1.0  # the step in which time runs out still observes, remembers and ends
_stand_ins = threading.local()


class OutOfTime(QitosRuntimeError):
    """The time budget ended during a call."""


def in_time(call: Callable[[], T], seconds_left: float | None, what: str) -> T:
    """The value of ``call``, or ``OutOfTime``, whose message names the call as ``what``."""
    if seconds_left is None:
        return call()
    seconds = min(max(seconds_left + _SLACK_SECONDS, _LEAST_SECONDS), threading.TIMEOUT_MAX)
    own_timeouts: list[TimedOut] = []  # those of tools that the call has used

    def attempt() -> T:
        try:
            return call()
        except TimedOut as error:
            own_timeouts.append(error)
            raise

    try:
        if _can_interrupt():
            return _until_signal(attempt, seconds)
        return _stand_in().call(attempt, seconds)
    except TimedOut as error:
        if error in own_timeouts:
            raise
        raise OutOfTime(f"The run's time budget ended during {what}.") from None


def on_the_same_thread(call: Callable[[], T], seconds_left: float | None) -> T:
    """Make ``call`` where ``in_time`` would, but to its end: cleaning up is never cut short."""
    if seconds_left is None or _can_interrupt():
        return call()
    return _stand_in().call(call, math.inf, cancellable=False)


def _can_interrupt() -> bool:
    is_main = threading.current_thread() is threading.main_thread()
    return is_main and signal.getsignal(_SIGNAL) == signal.SIG_DFL


def _stand_in() -> CallThread:
    thread: CallThread | None = getattr(_stand_ins, "thread", None)
    if thread is None or not thread.is_free:
        thread = _stand_ins.thread = CallThread()
    return thread


def _until_signal(call: Callable[[], T], seconds: float) -> T:
    main, depth, done = threading.get_ident(), uninterrupted.depth, threading.Event()
    limit, is_calling = _Limit(), True

    def ring() -> None:
        # Again and again, since a call may catch everything and go on.
        while not done.wait(GRACE_SECONDS if limit.has_passed else seconds):
            limit.has_passed = True
            signal.pthread_kill(main, _SIGNAL)

    def interrupt(number: int, frame: object) -> None:
        if is_calling and limit.has_passed and uninterrupted.depth == depth:
            raise Cancelled

    alarm = threading.Thread(target=ring, daemon=True)
    alarm.start()
    try:
        try:
            signal.signal(_SIGNAL, interrupt)
            value = under(limit, call)
        finally:
            is_calling = False
        if not limit.has_passed:
            return value
    except (Exception, Cancelled):
        if not limit.has_passed:
            raise
    finally:
        done.set()
        alarm.join()
        signal.signal(_SIGNAL, signal.SIG_DFL)
    raise TimedOut(seconds)
