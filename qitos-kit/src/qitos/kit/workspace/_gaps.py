"""Tells the user what a tool has had to go on without."""

from __future__ import annotations

import logging

from qitos.core.effects import current_scope, emit
from qitos.core.secrets import redact


def warn(message: str) -> None:
    """In a run, the warning is in the trace as well as the log."""
    if current_scope():
        emit("warning", message=message)
    else:
        logging.getLogger("qitos").warning("%s", redact(message))
