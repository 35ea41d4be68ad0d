import subprocess
import sys

import genai_prices
import pytest

from sessions_app.llm.prices import context_window, cost
from sessions_app.llm.types import Endpoint, Prices, Usage

OPENAI, ANTHROPIC = "https://api.openai.com/v1", "https://api.anthropic.com"
GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai/"


@pytest.mark.parametrize("prompt", [50_000, 300_000])
@pytest.mark.parametrize(
    ("api", "url", "owner", "name"),
    [
        ("responses", OPENAI, "openai", "gpt-4o"),
        ("messages", ANTHROPIC, "anthropic", "claude-sonnet-4-5"),
        ("messages", "https://api.anthropic.com/", "anthropic", "claude-opus-4-6"),
        ("chat", GEMINI, "google", "gemini-2.5-pro"),
        ("chat", "https://openrouter.ai/api/v1", "openrouter", "anthropic/claude-sonnet-4.5"),
    ],
)
def test_costs_agree_with_the_librarys_own_arithmetic(api, url, owner, name, prompt):
    theirs = genai_prices.Usage(
        input_tokens=prompt, output_tokens=700, cache_read_tokens=30_000, cache_write_tokens=9_000
    )
    expected = float(genai_prices.calc_price(theirs, name, provider_id=owner).total_price)
    assert cost(Endpoint(api, name, url, ""), Usage(prompt, 700, 30_000, 9_000)) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("url", "name"),
    [
        ("http://localhost:8000/v1", "gpt-4o"),
        ("https://gateway.example/v1", "gpt-4o"),
        ("https://api.openai.com.example/v1", "gpt-4o"),
        (OPENAI, "no-such-model"),
    ],
)
def test_a_namesake_has_no_price_or_window(url, name):
    endpoint = Endpoint("chat", name, url, "")
    assert cost(endpoint, Usage(10, 10)) is None and context_window(endpoint) is None


async def test_windows(llm):
    assert await llm.window(Endpoint("chat", "gpt-4o", OPENAI, "")) == 128_000
    assert context_window(Endpoint("chat", "gpt-4o", OPENAI, "", context_window=9_000)) == 9_000


def test_a_local_model_does_not_load_the_table():
    program = (
        "import sys; from sessions_app.llm import client, prices, types;"
        "prices.cost(types.Endpoint('chat', 'm', 'http://localhost/v1', ''), types.Usage());"
        "sys.exit('genai_prices' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0


def test_the_providers_figure_comes_first_and_then_the_models_own_prices():
    endpoint = Endpoint("chat", "gpt-4o", OPENAI, "", prices=Prices(2, 10, cache_read=0))
    assert cost(endpoint, Usage(1000, 100, cost=0.5)) == 0.5
    assert cost(endpoint, Usage(1000, 100, 600, 300, 100)) == pytest.approx((200 + 400 + 400 + 1000) / 1e6)


def test_an_hour_in_the_cache_costs_twice_the_input():
    endpoint = Endpoint("messages", "claude-opus-4-6", ANTHROPIC, "")
    assert cost(endpoint, Usage(1000, 0, 0, 1000, 1000)) == pytest.approx(2 * cost(endpoint, Usage(1000)))
