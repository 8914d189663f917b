"""Why a reply ended. One that the server broke off is an error, whatever it has said so far."""

from __future__ import annotations

from qitos.models.failures import ServerError
from qitos.sdk import ContextOverflowError, ModelError, ModelFormatError, breakage_of

LENGTH = "length"
PAUSED = "pause_turn"
"""The model has more to say, once it is sent what it has said."""


def ending(reason: str | None, detail: str | None = None) -> str | None:
    """A server's reason as a ``finish_reason``. A detail follows a colon."""
    if not reason:
        return None
    return LENGTH if breakage_of(reason) == LENGTH else f"{reason}: {detail}" if detail else reason


def strict_ending(reason: str | None, detail: str | None = None) -> str | None:
    """The ending of a reply that is known not to be whole, even if its reason is new to us."""
    return ending(reason, detail) if breakage_of(reason) else f"error: {reason}"


def error_of(reason: str | None, url: str) -> ModelError | None:
    """The error that a ``finish_reason`` stands for. A reply cut off by length is not one."""
    match breakage_of(reason):
        case "window":
            return ContextOverflowError(f"{url} broke off its reply at a full window ({reason}).")
        case "format":
            return ModelFormatError(str(reason))  # the model reads this, so no address
        case "filter":
            return ServerError(f"The content filter of {url} withheld the reply ({reason}).")
        case "outage":
            return ServerError(f"{url} failed part of the way through ({reason}).", transient=True)
    return None
