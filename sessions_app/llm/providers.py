"""The vendors that a model's name can begin with, and what their own addresses offer."""

import re
from typing import NamedTuple


class Provider(NamedTuple):
    label: str
    base_url: str  # of its own service
    format: str  # the one that compatible servers speak


PROVIDERS = {
    "openai": Provider("OpenAI or compatible", "https://api.openai.com/v1", "chat"),
    "anthropic": Provider("Anthropic", "https://api.anthropic.com", "messages"),
}

_OPENAI_ADDRESS = re.compile(
    r"https?://([^/]*@)?([\w.-]+\.)?"
    r"(api\.openai\.com|(openai|cognitiveservices|services\.ai)\.azure\.(com|us|cn))(:\d+)?([/?]|$)",
    re.IGNORECASE,
)
_AZURE_CHAT_ONLY_PATH = re.compile(r"/deployments/|/models/?(\?|$)")


def is_openai_address(url: str) -> bool:
    """Whether it is OpenAI's own service, or Azure's."""
    return bool(_OPENAI_ADDRESS.match(url.strip()))


def usual_format(provider: str, url: str) -> str:
    """The format to speak at this address when none is named."""
    if provider == "openai" and is_openai_address(url) and not _AZURE_CHAT_ONLY_PATH.search(url):
        return "responses"
    return PROVIDERS[provider].format
