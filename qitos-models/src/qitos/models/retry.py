"""The one retry layer, and the request rate that all models of a server share."""

from __future__ import annotations

import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from qitos.models.failures import ServerError
from qitos.sdk import ModelError, check_cancelled, emit, seconds_left, sleep

T = TypeVar("T")

FIRST_DELAY = 0.5
MAX_DELAY = 30.0
MAX_RETRY_AFTER = 600.0

_jitter = random.Random()  # our own, so that a user's seeded sequence is left alone
_lock = threading.Lock()
_next_turn: dict[str, float] = {}


def with_retries(attempt: Callable[[], T], max_retries: int) -> T:
    """Call ``attempt`` until it succeeds, fails for good, or waiting would pass the time budget."""
    retries = 0
    while True:
        try:
            return attempt()
        except ServerError as error:
            check_cancelled()  # the watchdog may be what broke the connection
            if not error.transient:
                raise
            delay = _delay(retries, error.retry_after)
            if why := _why_give_up(retries, max_retries, delay):
                raise ServerError(f"{error} ({why})", status=error.status) from error
            retries += 1
            emit(
                "model_retry",
                attempt=retries,
                delay_s=round(delay, 3),
                status=error.status,
                error=str(error),
            )
        sleep(delay)


def _delay(retries: int, retry_after: float | None) -> float:
    if retry_after is not None:  # never sooner than asked, and not all callers at once
        return retry_after + _jitter.uniform(0, min(retry_after / 10, 1.0))
    return min(FIRST_DELAY * 2.0 ** min(retries, 16), MAX_DELAY) * _jitter.uniform(0.5, 1.0)


def _why_give_up(retries: int, max_retries: int, delay: float) -> str | None:
    if (left := seconds_left()) is not None and delay >= left:
        return "the run's time budget leaves no room to try again"
    if retries >= max_retries:
        return f"tried {retries + 1} times" if retries else "tried once"
    if delay > MAX_RETRY_AFTER + 1:
        return f"the server asks for a wait of over {MAX_RETRY_AFTER:.0f} s"
    return None


def wait_for_turn(base_url: str, requests_per_minute: float | None) -> None:
    """Space this process's requests to one server evenly."""
    if requests_per_minute is None:
        return
    server, left = base_url.rstrip("/"), seconds_left()
    with _lock:
        now = time.monotonic()
        wait = max(_next_turn.get(server, now) - now, 0.0)
        if left is not None and wait > 0 and wait >= left:
            raise ModelError("The run's time budget ends before requests_per_minute allows a call.")
        _next_turn[server] = now + wait + 60 / requests_per_minute
    sleep(wait)
