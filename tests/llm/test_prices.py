import subprocess
import sys

import genai_prices
import pytest

from sessions_app.llm.prices import context_window, cost
from sessions_app.llm.types import Endpoint, Usage

GEMINI = "https://generativelanguage.googleapis.com/v1beta/openai/"


@pytest.mark.parametrize("prompt", [50_000, 300_000])
@pytest.mark.parametrize(
    ("api", "url", "owner", "name"),
    [
        ("openai", "", "openai", "gpt-4o"),
        ("anthropic", "", "anthropic", "claude-sonnet-4-5"),
        ("anthropic", "https://api.anthropic.com/", "anthropic", "claude-opus-4-6"),
        ("openai", GEMINI, "google", "gemini-2.5-pro"),
        ("openai", "https://openrouter.ai/api/v1", "openrouter", "anthropic/claude-sonnet-4.5"),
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
        ("", "no-such-model"),
    ],
)
def test_a_namesake_has_no_price_or_window(url, name):
    endpoint = Endpoint("openai", name, url, "")
    assert cost(endpoint, Usage(10, 10)) is None and context_window(endpoint) is None


async def test_windows(llm):
    assert await llm.window(Endpoint("openai", "gpt-4o", "", "")) == 128_000
    assert context_window(Endpoint("openai", "gpt-4o", "", "", context_window=9_000)) == 9_000


def test_a_local_model_does_not_load_the_table():
    program = (
        "import sys; from sessions_app.llm import client, prices, types;"
        "prices.cost(types.Endpoint('openai', 'm', 'http://localhost/v1', ''), types.Usage());"
        "sys.exit('genai_prices' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
