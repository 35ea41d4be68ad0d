"""Prices and context windows, from the table that ships with genai-prices."""

import re
from functools import lru_cache
from typing import TYPE_CHECKING

from sessions_app.llm.types import Endpoint, Prices, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

LONG_CACHE_WRITE_FACTOR = 2  # of the price of input


def cost(endpoint: Endpoint, usage: Usage) -> float | None:
    """The cost of one call in USD: the provider's figure, else by the model's prices, else by the table."""
    if usage.cost is not None:
        return usage.cost
    if endpoint.prices:
        return _cost_at(endpoint.prices, usage)
    if not (found := _find(endpoint.base_url, endpoint.name)):
        return None
    import genai_prices

    model, provider = found
    counts = genai_prices.Usage(
        input_tokens=usage.prompt_tokens,
        output_tokens=usage.completion_tokens,
        cache_read_tokens=usage.cached_tokens,
        cache_write_tokens=usage.cache_write_tokens,
        cache_write_1h_tokens=usage.long_cache_write_tokens,
    )
    return float(model.calc_price(counts, provider).total_price)


def context_window(endpoint: Endpoint) -> int | None:
    if endpoint.context_window:
        return endpoint.context_window
    found = _find(endpoint.base_url, endpoint.name)
    return found[0].context_window if found else None


@lru_cache(maxsize=1024)
def namesake_window(name: str) -> int | None:
    """The window of a model with this name anywhere, for gateways that the table does not know."""
    from genai_prices.data import providers

    models = (provider.find_model(name, all_providers=providers) for provider in providers)
    return max((model.context_window or 0 for model in models if model), default=0) or None


def _cost_at(prices: Prices, usage: Usage) -> float:
    read, write = (prices.input if p is None else p for p in (prices.cache_read, prices.cache_write))
    per_million = (
        (usage.prompt_tokens - usage.cached_tokens - usage.cache_write_tokens) * prices.input
        + usage.cached_tokens * read
        + (usage.cache_write_tokens - usage.long_cache_write_tokens) * write
        + usage.long_cache_write_tokens * prices.input * LONG_CACHE_WRITE_FACTOR
        + usage.completion_tokens * prices.output
    )
    return per_million / 1e6


@lru_cache(maxsize=1024)
def _find(url: str, name: str) -> "tuple[ModelInfo, Provider] | None":
    """The table's entry for the model. The address decides: a name says nothing about who is charging."""
    if not url.startswith("https://"):  # which spares local servers the import
        return None
    from genai_prices.data import providers

    for provider in providers:
        found = re.match(provider.api_pattern, url)
        # Many patterns are open at the end, and would match a longer host name too.
        if found and (found[0][-1] in "/:." or url[found.end() :][:1] in ("", "/", ":", "?")):
            model = provider.find_model(name.removeprefix("models/"), all_providers=providers)
            return (model, provider) if model and model.prices != [] else None
    return None
