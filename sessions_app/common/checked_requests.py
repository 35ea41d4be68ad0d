"""Outgoing connections to hosts that a user or a model has named, under the rule on addresses."""

import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from .addresses import AddressScope, is_localhost, resolve_in_thread
from .hosts import HostRule, destination_of
from .outbound import proxy_for, tls_context


class CheckedRoute(NamedTuple):
    """The way to a host: through the machine's proxy if there is one, and else to one of these addresses."""

    addresses: list[str]
    proxy: str | None


async def checked_route(scheme: str, destination: HostRule, widest: AddressScope) -> CheckedRoute:
    """Raises AddressRefused if the host leads beyond the `widest` scope, and OSError if it is unknown."""
    host = destination.host
    proxy = None if is_localhost(host) else proxy_for(scheme, host, destination.port or 0)
    try:
        return CheckedRoute(await resolve_in_thread(host, widest), proxy)
    except socket.gaierror:
        if not proxy:
            raise
        return CheckedRoute([], proxy)  # on many networks, only the proxy can look up outside names


@asynccontextmanager
async def checked_request(
    method: str, url: str, widest: AddressScope, **options: Any
) -> AsyncIterator[aiohttp.ClientResponse]:
    """Make one request, with aiohttp's `options`, and follow no redirect.

    Raises AddressRefused, ValueError for a bad URL, OSError, or aiohttp.ClientError.
    """
    destination = destination_of(url)
    target = URL(url).with_host(destination.host)
    route = await checked_route(target.scheme, destination, widest)
    resolver = None if route.proxy else FixedResolver(route.addresses)
    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(resolver=resolver, ssl=tls_context())) as client,
        client.request(method, target, proxy=route.proxy, allow_redirects=False, **options) as response,
    ):
        yield response


class FixedResolver(AbstractResolver):
    """Gives the addresses that were checked, as a second lookup could give others."""

    def __init__(self, addresses: list[str]) -> None:
        self._addresses = addresses

    async def resolve(self, host: str, port: int = 0, family: int = 0) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=address,
                port=port,
                family=socket.AF_INET6 if ":" in address else socket.AF_INET,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        """It holds nothing open."""
