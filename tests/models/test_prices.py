"""What a call costs, and whose word counts."""

from datetime import UTC, datetime

import pytest
from models.wire import (
    HELLO,
    USAGE,
    served,
)

from qitos.models import (
    OllamaModel,
    OpenAICompatibleModel,
)
from qitos.models.prices import listed_prices
from support.http import completion


def cost_of(usage, **options):
    with served(completion("ok", usage=USAGE | usage), **options) as (llm, _):
        return llm.generate(HELLO).usage.get("cost")


def test_whose_price_counts():
    own = {"input_price": 1000, "output_price": 0}
    upstream = {"is_byok": True, "cost_details": {"upstream_inference_cost": 2}}
    assert cost_of({"cost": 0.5}, model="gpt-6-sol", **own) == 1
    assert cost_of({"cost": 0.5}, model="gpt-6-sol") == 0.5
    assert cost_of({"cost": 0.5, **upstream}) == 2.5
    assert 0 < cost_of({}, model="openai/gpt-6-sol") == cost_of({}, model="gpt-6-sol") < 0.5


def test_cache_writes():
    written = {"prompt_tokens_details": {"cache_write_tokens": 1000}}
    own = {"input_price": 1000, "output_price": 0}
    assert cost_of(written, cache_write_price=3000, **own) == 3
    assert cost_of(written, model="claude-sonnet-5-5", **own) == 1.25


def test_a_listed_price_is_that_of_the_service_that_is_called():
    def source(cls, model, url):
        prices = cls(model, base_url=url).profile.details["prices"]
        return prices and prices["source"].split()[-1].partition("/")[0]

    local, groq = "http://127.0.0.1:9/v1", "https://api.groq.com/openai/v1"
    assert source(OpenAICompatibleModel, "openai/gpt-oss-120b", groq) == "groq"
    assert source(OpenAICompatibleModel, "openai/gpt-oss-120b", local) is None
    assert source(OllamaModel, "gpt-4o", local) is None


@pytest.mark.parametrize("seller", ["openai", "anthropic", "google", "deepseek"])
@pytest.mark.parametrize("prompt", [5000, 200_000, 300_000])
def test_costs_agree_with_genai_prices(seller, prompt):
    import genai_prices

    usage = {"prompt_tokens": prompt, "total_tokens": prompt + 700, "cached_tokens": 1000}
    usage |= {"cache_write_tokens": 500, "cache_write_1h_tokens": 200}
    theirs = genai_prices.Usage(
        **{"input_tokens": prompt, "output_tokens": 700, "cache_read_tokens": 1000},
        **{"cache_write_tokens": 500, "cache_write_1h_tokens": 200},
    )
    models = genai_prices.data_snapshot.get_snapshot().find_provider(None, seller, None).models
    ours = {m.id: prices for m in models if (prices := listed_prices(m.id, None, seller, {}))}
    assert len(ours) > len(models) / 2
    when = {"provider_id": seller, "genai_request_timestamp": datetime.now(UTC)}
    for name, prices in ours.items():
        expected = genai_prices.calc_price(theirs, name, **when).total_price
        assert prices.cost(usage) == pytest.approx(float(expected)), name
