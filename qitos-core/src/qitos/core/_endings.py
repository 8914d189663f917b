"""What a ``finish_reason`` says of a reply, in the words of any server."""

from __future__ import annotations

import functools
import re
from typing import Literal

Breakage = Literal["length", "window", "format", "filter", "outage"]

_WORDS: dict[Breakage, str] = {
    "length": r"^(?:(?:model_)?length|max_(?:output_|completion_)?tokens|continuation)$",
    "window": r"context",
    "format": r"malformed|unexpected_tool|too_many_tool|schema_enforcement|^function_call_filter$",
    "filter": r"filter|sensitive|refusal|safety|recitation|blocklist|prohibited|spii|guardrail"
    r"|armor|^language|escalation|pup_limited",
    "outage": r"error|insufficient|abort|cancel|fail|time_?out|overload|^other",
}


@functools.lru_cache(maxsize=256)
def breakage_of(finish_reason: str | None) -> Breakage | None:
    """What broke a reply off, or None for a whole one. A detail may follow the reason's colon."""
    reason = (finish_reason or "").partition(":")[0].lower()
    return next((kind for kind, words in _WORDS.items() if re.search(words, reason)), None)
