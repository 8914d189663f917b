"""What tokens cost: the user's own prices, or those that ``genai-prices`` ships with."""

from __future__ import annotations

import functools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from qitos.models.dialect import Json
from qitos.sdk import ConfigError

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo

_SERVICE_FIELDS = ("service_tier", "speed", "inference_geo")


@dataclass(frozen=True)
class Prices:
    """For a million tokens, in any one currency, except that ``request`` is for one request.

    Each of ``tiers`` replaces these prices for a prompt of more than its ``above`` tokens.
    """

    input: float
    output: float
    cached: float
    cache_write: float
    cache_write_1h: float
    request: float = 0.0
    source: str = "user"
    above: int = 0
    tiers: tuple[Prices, ...] = ()

    def cost(self, usage: Json) -> float:
        prompt = usage["prompt_tokens"]
        rate = next((tier for tier in reversed(self.tiers) if prompt > tier.above), self)
        cached = min(usage.get("cached_tokens", 0), prompt)
        written = min(usage.get("cache_write_tokens", 0), prompt - cached)
        for_an_hour = min(usage.get("cache_write_1h_tokens", 0), written)
        output = usage["total_tokens"] - prompt  # Gemini counts its thinking in the total alone
        cost = (
            (prompt - cached - written) * rate.input
            + cached * rate.cached
            + (written - for_an_hour) * rate.cache_write
            + for_an_hour * rate.cache_write_1h
            + output * rate.output
        )
        return float(cost) / 1e6 + rate.request

    def with_markup_of(self, listed: Prices) -> Prices:
        """These prices, with cache writes as far above the input price as they are ``listed``."""
        scale = self.input / listed.input
        short, long = listed.cache_write * scale, listed.cache_write_1h * scale
        return replace(self, cache_write=short, cache_write_1h=long)


def given_prices(
    prompt: float | None, output: float | None, cached: float | None, write: float | None
) -> Prices | None:
    given = [price for price in (prompt, output, cached, write) if price is not None]
    if not given:
        return None
    if prompt is None or output is None or not all(0 <= price < math.inf for price in given):
        raise ConfigError(
            "Give both input_price and output_price, for a million tokens each, and none below 0."
        )
    write = prompt if write is None else write
    return Prices(prompt, output, prompt if cached is None else cached, write, write)


def listed_prices(
    model: str, url: str | None, seller: str | None, fields: Mapping[str, Any]
) -> Prices | None:
    """Today's prices in US dollars at the service at ``url``, or else at the model's ``seller``."""
    if not (found := _find(model, url or "", seller)):
        return None
    source, info = found
    service = {name: str(fields[name]) for name in _SERVICE_FIELDS if name in fields}
    rates = vars(info.get_prices(datetime.now(UTC), service))
    if rates.get("input_mtok") is None or rates.get("output_mtok") is None:
        return None
    starts = {tier.start for rate in rates.values() for tier in getattr(rate, "tiers", ())}
    return _tier(rates, source, 0, tuple(_tier(rates, source, at, ()) for at in sorted(starts)))


def _tier(rates: Mapping[str, Any], source: str, above: int, tiers: tuple[Prices, ...]) -> Prices:
    def price(*names: str) -> float:
        rate = next((rates[name] for name in names if rates.get(name) is not None), 0)
        reached = [tier.price for tier in getattr(rate, "tiers", ()) if tier.start <= above]
        return float(reached[-1] if reached else getattr(rate, "base", rate))

    return Prices(
        price("input_mtok"),
        price("output_mtok"),
        price("cache_read_mtok", "input_mtok"),
        price("cache_write_mtok", "input_mtok"),
        price("cache_write_1h_mtok", "cache_write_mtok", "input_mtok"),
        price("requests_kcount") / 1000,
        source,
        above,
        tiers,
    )


@functools.lru_cache(maxsize=256)
def _find(model: str, url: str, seller: str | None) -> tuple[str, ModelInfo] | None:
    if not seller and not url.startswith("https:"):  # spares a local server the slow import
        return None
    import genai_prices

    snapshot = genai_prices.data_snapshot.get_snapshot()
    try:
        provider = snapshot.find_provider(None, None, url)
    except LookupError:
        if not seller:
            return None
        provider = snapshot.find_provider(None, seller, None)
    for name in (model, model.rpartition("/")[2]):
        if info := provider.find_model(name, all_providers=snapshot.providers):
            return f"genai-prices {genai_prices.__version__}: {provider.id}/{info.id}", info
    return None
