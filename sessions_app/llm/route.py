"""How one model is reached, and what this process has learned about its server."""

import re
import ssl

from yarl import URL

from sessions_app.common import outbound
from sessions_app.common.strings import Json, storable
from sessions_app.llm.adjustments import Adjustment, Adjustments
from sessions_app.llm.cache_gate import CacheGate
from sessions_app.llm.formats.table import FORMATS
from sessions_app.llm.limiter import Limiter
from sessions_app.llm.providers import is_openai_address
from sessions_app.llm.types import Endpoint, ProviderError, Refused

OLLAMA_PORT = 11434
_LONGEST_MESSAGE = 2_000
_SHORTEST_SECRET = 4  # a placeholder such as "x" would be found in every word
_SHORTEST_SECRET_HEADER = 8  # nor is a value such as "true" a secret
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")
_HEADER_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_HEADERS_OF_THE_CONNECTION = ("content-length", "transfer-encoding", "connection")


def check_settings(endpoint: Endpoint) -> URL:
    """Return the base URL. Raises Refused unless it, the key and the headers can be sent."""
    key = endpoint.api_key.strip()
    if not (key.isascii() and key.isprintable()):
        raise Refused("The API key holds a character that no key has: enter it again.")
    base = _parse(endpoint.base_url.strip().rstrip("/"), "model's base URL")
    for number, (name, value) in enumerate(endpoint.extra_headers, 1):
        if not (_HEADER_NAME.fullmatch(name) and value.isascii() and value.isprintable()):
            raise Refused(f"Extra header {number} holds a character that a header cannot have.")
        if name.lower() in _HEADERS_OF_THE_CONNECTION or (base.user and name.lower() == "authorization"):
            raise Refused(f"The header {name} is set by Retinue, and cannot be an extra header.")
    return base


class Route:
    def __init__(self, endpoint: Endpoint) -> None:
        request = FORMATS[endpoint.format].request
        self.base = check_settings(endpoint)
        root = self.base.path.rstrip("/")
        self.url, self.models_url = (
            self.base.with_path(root + URL(path).path).with_query({**self.base.query, **URL(path).query})
            for path in request.paths(root)
        )
        self.limiter = Limiter()
        self.cache_gate = CacheGate()
        self.has_prefix_cache = request.has_prefix_cache or is_openai_address(endpoint.base_url)
        self.is_ollama = self.base.port == OLLAMA_PORT or "ollama" in (self.base.host or "")
        self.adjustments: Adjustments = frozenset()  # those that this server has been found to need
        proxy = _proxy_for(self.base)
        common = {"proxy": proxy, "ssl": _tls_for(self.base), "allow_redirects": False}
        self._options = [common | {"headers": self._headers(endpoint, other)} for other in (False, True)]
        base = self.base
        secrets = [endpoint.api_key.strip(), base.password, base.raw_password, base.raw_query_string]
        secrets += [proxy.password, proxy.raw_password] if proxy else []
        words = (word for _, value in endpoint.extra_headers for word in value.split())
        secrets += [word for word in words if len(word) >= _SHORTEST_SECRET_HEADER]
        self._secrets = [secret for secret in secrets if secret and len(secret) >= _SHORTEST_SECRET]

    def options(self, adjustments: Adjustments = frozenset()) -> Json:
        """aiohttp's arguments for a request to this server."""
        return self._options[Adjustment.KEY_IN_OTHER_HEADER in adjustments]

    def _headers(self, endpoint: Endpoint, use_other_header: bool) -> dict[str, str]:
        has_user = bool(self.base.user)  # a user and password in the URL take the Authorization header
        own = FORMATS[endpoint.format].request.headers(endpoint.api_key.strip(), use_other_header or has_user)
        if has_user:
            own.pop("Authorization", None)
        own |= {"Content-Type": "application/json", "User-Agent": "retinue"}
        replaced = {name.lower() for name, _ in endpoint.extra_headers}
        kept = {name: value for name, value in own.items() if name.lower() not in replaced}
        return kept | dict(endpoint.extra_headers)

    def make_fit_to_show(self, error: ProviderError) -> None:
        """Take secrets and control characters out of the error's message, and shorten it."""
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
    """Look the proxy up once. aiohttp's `trust_env` would do it for every request, in a thread."""
    proxy = outbound.proxy_for(url.scheme, url.host or "", url.port or 0)
    return _parse(proxy, "proxy named in the environment") if proxy else None


def _tls_for(url: URL) -> ssl.SSLContext | bool:
    try:
        return outbound.tls_context() if url.scheme == "https" else True
    except outbound.BadCertificates as error:
        raise Refused(str(error)) from None
