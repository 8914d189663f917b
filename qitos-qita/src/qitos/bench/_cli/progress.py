"""Shows how far an experiment is, on standard error."""

from __future__ import annotations

import logging
import math
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from typing import TYPE_CHECKING

from qitos.sdk import printable

if TYPE_CHECKING:
    from qitos.bench._execution.runner import Tally

_SECONDS_BETWEEN_LINES = 30


def describe_progress(tally: Tally, seconds: float) -> str:
    scored, finished = tally.done - tally.errors, tally.done - tally.earlier
    parts = [f"{tally.done}/{tally.total} trials"]
    parts += [f"score {tally.passed / scored:.1%}"] if scored else []
    parts += [f"{tally.errors} in error"] if tally.errors else []
    bound = "at least " if tally.unpriced else ""
    parts += ["cost unknown" if tally.cost is None else f"cost {bound}{tally.cost:.4f}"]
    if finished and tally.done < tally.total:
        left = seconds / finished * (tally.total - tally.done)
        parts.append(f"{timedelta(seconds=round(left))} left")
    return ", ".join(parts)


@contextmanager
def showing_progress() -> Iterator[Callable[[Tally], None]]:
    """A bar on a terminal, and elsewhere a line now and then."""
    started = time.monotonic()
    with _bar() if sys.stderr.isatty() else _lines() as show:
        yield lambda tally: show(tally, describe_progress(tally, time.monotonic() - started))


@contextmanager
def _lines() -> Iterator[Callable[[Tally, str], None]]:
    last = -math.inf

    def show(tally: Tally, text: str) -> None:
        nonlocal last
        if tally.done == tally.total or time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            print(text, file=sys.stderr, flush=True)

    yield show


@contextmanager
def _bar() -> Iterator[Callable[[Tally, str], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn

    console = Console(stderr=True)

    def above_the_bar(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            console.out(printable(record.getMessage()), highlight=False)
        return False

    columns = BarColumn(bar_width=20), TextColumn("{task.description}")
    logging.getLogger("qitos").addFilter(above_the_bar)
    try:
        with Progress(*columns, console=console, redirect_stdout=False) as bar:
            task = bar.add_task("reading the experiment", total=None)
            yield lambda t, text: bar.update(
                task, total=t.total, completed=t.done, description=text
            )
    finally:
        logging.getLogger("qitos").removeFilter(above_the_bar)
