"""Prices and context windows, from the table that ships with genai-prices."""

import re
from datetime import UTC, datetime
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from sessions_app.llm import wire
from sessions_app.llm.types import Endpoint, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo


def cost(endpoint: Endpoint, usage: Usage) -> float | None:
    """The cost of one call in USD, or None if the price is unknown."""
    if usage.cost is not None:
        return usage.cost
    model = _find(wire.base_url(endpoint), endpoint.name)
    if model is None:
        return None
    # The library's own arithmetic is in Decimal and validates the table on every call.
    prices = vars(model.get_prices(datetime.now(UTC)))
    prompt = usage.prompt_tokens
    plain = _rate(prices.get("input_mtok"), prompt, 0.0)
    per_million = (
        max(0, prompt - usage.cached_tokens - usage.cache_write_tokens) * plain
        + usage.cached_tokens * _rate(prices.get("cache_read_mtok"), prompt, plain)
        + usage.cache_write_tokens * _rate(prices.get("cache_write_mtok"), prompt, plain)
        + usage.completion_tokens * _rate(prices.get("output_mtok"), prompt, 0.0)
    )
    return per_million / 1e6 + _rate(prices.get("requests_kcount"), prompt, 0.0) / 1e3


def context_window(endpoint: Endpoint) -> int | None:
    if endpoint.context_window:
        return endpoint.context_window
    model = _find(wire.base_url(endpoint), endpoint.name)
    return model.context_window if model else None


@lru_cache(maxsize=1024)
def namesake_window(name: str) -> int | None:
    """The window of a model with this name anywhere, for gateways that the table does not know."""
    from genai_prices.data import providers

    models = (provider.find_model(name, all_providers=providers) for provider in providers)
    return max((model.context_window or 0 for model in models if model), default=0) or None


def _rate(price: Any, prompt_tokens: int, otherwise: float) -> float:
    if price is None:
        return otherwise
    if not hasattr(price, "tiers"):
        return float(price)
    return float(next((t.price for t in reversed(price.tiers) if prompt_tokens > t.start), price.base))


@lru_cache(maxsize=1024)
def _find(url: str, name: str) -> "ModelInfo | None":
    """The address decides whose prices apply: a name alone says nothing about who is charging."""
    if not url.startswith("https://"):  # which spares local servers the import
        return None
    from genai_prices.data import providers

    for provider in providers:
        found = re.match(provider.api_pattern, url)
        # Many patterns are open at the end, and would match a longer host name too.
        if found and (found[0][-1] in "/:." or url[found.end() :][:1] in ("", "/", ":", "?")):
            model = provider.find_model(name.removeprefix("models/"), all_providers=providers)
            return model if model and model.prices != [] else None
    return None
