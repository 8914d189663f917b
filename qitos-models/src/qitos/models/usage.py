"""Token counts in one shape, and what they cost."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from qitos.core.data import dumps
from qitos.core.effects import token_counter
from qitos.core.model import ModelResponse
from qitos.models.dialect import Json

_SPELLINGS = {
    "prompt_tokens": ("prompt_tokens", "input_tokens"),
    "completion_tokens": ("completion_tokens", "output_tokens"),
    "total_tokens": ("total_tokens",),
    "cached_tokens": ("cached_tokens", "prompt_cache_hit_tokens"),
    "cache_write_tokens": ("cache_write_tokens",),
    "reasoning_tokens": ("reasoning_tokens",),
}


@dataclass(frozen=True)
class Prices:
    """For a million tokens, in any one currency."""

    input: float
    output: float
    cached: float

    def cost(self, usage: Json) -> float:
        prompt = usage["prompt_tokens"]
        cached = min(usage.get("cached_tokens", 0), prompt)
        output = usage["total_tokens"] - prompt  # Gemini counts its thinking in the total alone
        cost = (prompt - cached) * self.input + cached * self.cached + output * self.output
        return float(cost) / 1e6


def read_usage(reported: Any) -> Json:
    """The counts that the server gave, under our names."""
    if not isinstance(reported, dict):
        return {}
    flat = dict(reported)
    for details in reported.values():
        if isinstance(details, dict):
            flat = details | flat
    return {
        name: int(flat[spelling])
        for name, spellings in _SPELLINGS.items()
        for spelling in reversed(spellings)
        if type(flat.get(spelling)) in (int, float) and 0 <= flat[spelling] < 1e12
    }


def complete_usage(
    response: ModelResponse, estimate_prompt: Callable[[], int], prices: Prices | None
) -> Json:
    """The reply's usage with any gap estimated, and its cost if that can be known."""
    usage = dict(response.usage or {})
    if not usage.get("prompt_tokens"):  # zero is how some servers say that they did not count
        usage |= {"prompt_tokens": estimate_prompt(), "estimated": True}
    if not usage.get("completion_tokens"):
        rest = [part for part in (response.tool_calls, response.extra) if part]
        written = token_counter().count(response.text + (dumps(rest) if rest else ""))
        usage |= {"completion_tokens": written} | ({"estimated": True} if written else {})
    total = usage["prompt_tokens"] + usage["completion_tokens"]
    usage["total_tokens"] = max(usage.get("total_tokens", 0), total)
    if prices:
        usage["cost"] = prices.cost(usage)
    return usage
