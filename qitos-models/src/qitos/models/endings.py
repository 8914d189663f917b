"""Why a reply ended. One that the server broke off is an error, whatever it has said so far."""

from __future__ import annotations

import re

from qitos.models.failures import ServerError
from qitos.sdk import ContextOverflowError, ModelError, ModelFormatError

LENGTH = "length"
PAUSED = "pause_turn"
"""The model has more to say, once it is sent what it has said."""

_CUT_OFF = re.compile(r"(?:model_)?length|max_(?:output_|completion_)?tokens|continuation", re.I)
_FULL_WINDOW = re.compile(r"context", re.I)
_BAD_FORMAT = re.compile(r"malformed|unexpected_tool|too_many_tool|schema_enforcement", re.I)
_FILTER = re.compile(
    r"filter|sensitive|refusal|safety|recitation|blocklist|prohibited|spii|guardrail|armor"
    r"|^language|escalation|pup_limited",
    re.I,
)
_OUTAGE = re.compile(r"error|insufficient|abort|cancel|fail|time_?out|overload|^other", re.I)
_UNFINISHED = (_FULL_WINDOW, _BAD_FORMAT, _FILTER, _OUTAGE)


def ending(reason: str | None, detail: str | None = None) -> str | None:
    """A server's reason as a ``finish_reason``. A detail follows a colon."""
    if not reason:
        return None
    return LENGTH if _CUT_OFF.fullmatch(reason) else f"{reason}: {detail}" if detail else reason


def strict_ending(reason: str | None, detail: str | None = None) -> str | None:
    """The ending of a reply that is known not to be whole, even if its reason is new to us."""
    return ending(reason, detail) if reason and is_unfinished(reason) else f"error: {reason}"


def is_unfinished(reason: str | None) -> bool:
    return ending(reason) == LENGTH or any(kind.search(reason or "") for kind in _UNFINISHED)


def error_of(reason: str | None, url: str) -> ModelError | None:
    """The error that a ``finish_reason`` stands for. A reply cut off by length is not one."""
    kind = (reason or "").partition(":")[0]
    if _FULL_WINDOW.search(kind):
        return ContextOverflowError(f"{url} broke off its reply at a full window ({reason}).")
    if _BAD_FORMAT.search(kind) or kind == "function_call_filter":
        return ModelFormatError(str(reason))  # the model reads this, so no address
    if _FILTER.search(kind):
        return ServerError(f"The content filter of {url} withheld the reply ({reason}).")
    if _OUTAGE.search(kind):
        return ServerError(f"{url} failed part of the way through ({reason}).", transient=True)
    return None
