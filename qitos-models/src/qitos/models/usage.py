"""Token counts in one shape, and their cost."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from qitos.models.dialect import Json
from qitos.models.prices import Prices
from qitos.sdk import ModelResponse, dumps, token_counter

_SPELLINGS = {
    "prompt_tokens": ("prompt_tokens", "input_tokens", "promptTokenCount"),
    "completion_tokens": ("completion_tokens", "output_tokens", "candidatesTokenCount"),
    "total_tokens": ("total_tokens", "totalTokenCount"),
    "cached_tokens": (
        "cached_tokens",
        "prompt_cache_hit_tokens",
        "cache_read_input_tokens",
        "cachedContentTokenCount",
    ),
    "cache_write_tokens": ("cache_write_tokens", "cache_creation_input_tokens"),
    "cache_write_1h_tokens": ("ephemeral_1h_input_tokens",),
    "reasoning_tokens": ("reasoning_tokens", "thinking_tokens", "thoughtsTokenCount"),
}
_NAMES = {s: name for name, spellings in _SPELLINGS.items() for s in reversed(spellings)}
_SPENT = ("completion_tokens", "reasoning_tokens", "total_tokens", "cost")


def read_usage(reported: Any) -> Json:
    """The counts and the cost that the server gave, under our names."""
    if not isinstance(reported, dict):
        return {}
    flat = dict(reported)
    for details in reported.values():
        if isinstance(details, dict):
            flat = details | flat
    usage: Json = {
        _NAMES[spelling]: int(flat[spelling])
        for spelling in filter(flat.__contains__, _NAMES)
        if _is_amount(flat[spelling])
    }
    # With the user's own key, a router's cost is only its fee.
    upstream = [flat.get("upstream_inference_cost")] if flat.get("is_byok") else []
    charges: list[Any] = [flat.get("total_cost", flat.get("cost")), *upstream]
    if all(map(_is_amount, charges)):
        usage |= {"cost": sum(charges), "cost_reported": True}
    return usage


def _is_amount(value: Any) -> bool:
    return type(value) in (int, float) and 0 <= value < 1e12


def complete_usage(
    response: ModelResponse, estimate_prompt: Callable[[], int], prices: Prices | None
) -> Json:
    """The reply's usage with any gap estimated, and its cost if that can be known.

    The user's prices outrank a cost that the server reports, which outranks a price list.
    """
    usage = dict(response.usage or {})
    if not usage.get("prompt_tokens"):  # zero is how some servers say that they did not count
        usage |= {"prompt_tokens": estimate_prompt(), "estimated": True}
    if not usage.get("completion_tokens"):
        rest = [part for part in (response.tool_calls, response.extra) if part]
        written = token_counter().count(response.text + (dumps(rest) if rest else ""))
        usage |= {"completion_tokens": written} | ({"estimated": True} if written else {})
    total = usage["prompt_tokens"] + usage["completion_tokens"]
    usage["total_tokens"] = max(usage.get("total_tokens", 0), total)
    if prices and (prices.source == "user" or "cost" not in usage):
        usage.pop("cost_reported", None)
        usage["cost"] = prices.cost(usage)
    return usage


def with_earlier(usage: Json, earlier: Sequence[Json]) -> Json:
    """``usage`` and what the earlier replies of the same call cost.

    The prompt's counts stay those of the last request, since a run sizes its history by them.
    """
    spent = {name: [u[name] for u in (usage, *earlier) if name in u] for name in _SPENT}
    return usage | {name: sum(amounts) for name, amounts in spent.items() if amounts}
