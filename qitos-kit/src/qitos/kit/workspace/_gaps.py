"""Tells the user what a tool has had to go on without."""

from __future__ import annotations

import logging

from qitos.sdk import current_run, emit, redact


def warn(message: str) -> None:
    """In a run, the warning is in the trace as well as the log."""
    if current_run():
        emit("warning", message=message)
    else:
        logging.getLogger("qitos").warning("%s", redact(message))
