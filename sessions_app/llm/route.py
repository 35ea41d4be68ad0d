"""How one endpoint is reached, worked out once."""

import re
import ssl

from yarl import URL

from sessions_app.common import outbound
from sessions_app.common.strings import storable
from sessions_app.llm import wire
from sessions_app.llm.limiter import Limiter
from sessions_app.llm.types import Endpoint, ProviderError, Refused

ANTHROPIC_VERSION = "2026-10-21"
OLLAMA_PORT = 11434
_LONGEST_MESSAGE = 2_000
_SHORTEST_SECRET = 4  # a placeholder such as "x" would be found in every word
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


class Route:
    def __init__(self, endpoint: Endpoint) -> None:
        key = endpoint.api_key.strip()
        if not (key.isascii() and key.isprintable()):
            raise Refused("The API key holds a character that no key has: enter it again.")
        self.base = _parse(wire.base_url(endpoint), "model's base URL")
        self.headers = {"Content-Type": "application/json", "User-Agent": "retinue"}
        if key and not self.base.user:  # a user and password in the URL take this header
            self.headers["Authorization"] = f"Bearer {key}"
        path = "chat/completions"
        if endpoint.provider == "anthropic":
            path = "messages" if self.base.path.endswith("/v1") else "v1/messages"
            self.headers["anthropic-version"] = ANTHROPIC_VERSION
            if key:
                self.headers["x-api-key"] = key  # all that many compatible servers read
        self.url = self.base.with_path(f"{self.base.path.rstrip('/')}/{path}", keep_query=True)
        self.proxy = _proxy_for(self.base)
        self.tls = _tls_for(self.base)
        self.limiter = Limiter()
        self.is_ollama = self.base.port == OLLAMA_PORT or "ollama" in (self.base.host or "")
        self.omit: frozenset[wire.Omission] = frozenset()  # what this server has been found to refuse
        secrets = [key, self.base.password, self.base.raw_password, self.base.raw_query_string]
        secrets += [self.proxy.password, self.proxy.raw_password] if self.proxy else []
        self._secrets = [secret for secret in secrets if secret and len(secret) >= _SHORTEST_SECRET]

    def make_fit_to_show(self, error: ProviderError) -> None:
        message = str(error)
        for secret in self._secrets:
            message = message.replace(secret, "[hidden]")
        error.args = (storable(" ".join(_CONTROL.sub(" ", message[:_LONGEST_MESSAGE]).split())),)


def _parse(address: str, what: str) -> URL:
    try:
        url = URL(address)
        if url.scheme in ("http", "https") and url.host and url.port:
            return url
    except ValueError:
        pass
    raise Refused(f"The {what} is not a valid address that starts with http:// or https://.")


def _proxy_for(url: URL) -> URL | None:
    """aiohttp's own `trust_env` would do this again for every request, in a thread."""
    proxy = outbound.proxy_for(url.scheme, url.host or "", url.port or 0)
    return _parse(proxy, "proxy named in the environment") if proxy else None


def _tls_for(url: URL) -> ssl.SSLContext | bool:
    try:
        return outbound.tls_context() if url.scheme == "https" else True
    except outbound.BadCertificates as error:
        raise Refused(str(error)) from None
