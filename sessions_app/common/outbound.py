"""The proxy and the certificates that the environment sets for outgoing connections."""

import os
import re
import ssl
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network
from urllib.request import getproxies, proxy_bypass

CA_VARIABLES = ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE")
_WITH_PORT = re.compile(r"(\[.+\]|[^:]+):(\d+)")


class BadCertificates(ValueError):
    """Its message names the variable whose certificates cannot be read."""


def proxy_for(scheme: str, host: str, port: int) -> str | None:
    """The URL of the proxy to use, or None for a direct connection, as to every loopback address.

    As in curl, a range in NO_PROXY applies only to hosts that are written as addresses: no name is resolved.
    """
    proxies = getproxies()
    proxy = proxies.get({"ws": "http", "wss": "https"}.get(scheme, scheme)) or proxies.get("all")
    host = host.lower().strip("[]").rstrip(".")
    address = _address(host)
    if not proxy or host == "localhost" or (address and address.is_loopback):
        return None
    entries = proxies.get("no", "").lower().replace(",", " ").split()
    if any(_exempts(entry, host, port) for entry in entries):
        return None
    if not entries and proxy_bypass(host):  # macOS keeps its exceptions in the system's settings
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def tls_context() -> ssl.SSLContext:
    """Trusts the system's certificates, or SSL_CERT_FILE's, and those that CA_VARIABLES name as well.

    The context is shared, so do not change it. Raises BadCertificates.
    """
    names = (*CA_VARIABLES, "SSL_CERT_FILE", "SSL_CERT_DIR")
    return _tls_context(tuple((name, os.environ.get(name, "")) for name in names))


@lru_cache(maxsize=1)
def _tls_context(variables: tuple[tuple[str, str], ...]) -> ssl.SSLContext:
    context = ssl.create_default_context()
    for name, path in variables:
        if path and name in CA_VARIABLES:
            try:
                context.load_verify_locations(*((None, path) if os.path.isdir(path) else (path, None)))
            except OSError as error:
                raise BadCertificates(f"{name} names {path}, which cannot be read: {error}") from None
    return context


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        return ip_address(host)
    except ValueError:
        return None


def _exempts(entry: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY covers the host: `*`, a domain, an address or a range, with any port."""
    if with_port := _WITH_PORT.fullmatch(entry):
        entry = with_port[1]
        if int(with_port[2]) != port:
            return False
    if entry == "*":
        return True
    if address := _address(host):
        try:
            return address in ip_network(entry.replace("[", "").replace("]", ""), strict=False)
        except ValueError:
            return False
    domain = entry.lstrip("*").strip(".")
    return host == domain or host.endswith(f".{domain}")
