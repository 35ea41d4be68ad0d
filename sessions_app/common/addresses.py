"""Which network addresses are public, and name lookups that refuse the others.

To be safe from a name that changes its address, connect to what `resolve` returns, never to the name again.
"""

import asyncio
import re
import socket
import threading
from concurrent.futures import Future
from enum import IntEnum
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

import psutil

Address = IPv4Address | IPv6Address

# The metadata services that lie outside the link-local ranges: Azure's, Alibaba's, Oracle's, AWS's, Google's.
METADATA = frozenset(
    map(ip_address, ["168.63.129.16", "100.100.100.200", "192.0.0.192", "fd00:ec2::254", "fd20:ce::254"])
)
# The last 32 bits of these are an IPv4 address, to which the system or a gateway passes the connection.
WRAPPING_IPV4 = (ip_network("::ffff:0:0/96"), ip_network("64:ff9b::/96"))
# Python counts parts of these as public, in some versions.
RESERVED = (ip_network("192.0.0.0/24"), ip_network("2002::/16"), ip_network("2001::/32"))
PUBLIC_IPV6 = ip_network("2000::/3")


class AddressScope(IntEnum):
    """Where an address leads. Whoever may reach one scope may reach those before it."""

    PUBLIC = 0
    PRIVATE = 1
    THIS_MACHINE = 2
    METADATA = 3  # and every other link-local address


SCOPE_NAMES = {
    AddressScope.PRIVATE: "a private address",
    AddressScope.THIS_MACHINE: "an address of the machine that Retinue runs on",
    AddressScope.METADATA: "a link-local or cloud metadata address",
}


class AddressRefused(Exception):
    """A host may not be reached. The message names it, and says why."""


def parse_address(host: str) -> Address | None:
    """The address that a host is written as, in any form that the system takes, such as `0x7f.1`."""
    try:
        if re.fullmatch(r"[0-9a-fA-FxX.]+", host):
            return IPv4Address(socket.inet_aton(host))
        return IPv6Address(host.removeprefix("[").removesuffix("]").partition("%")[0])
    except (OSError, ValueError):
        return None


def scope_of(address: Address) -> AddressScope:
    if any(address in network for network in WRAPPING_IPV4):
        address = IPv4Address(address.packed[-4:])
    if address.is_link_local or address in METADATA:
        return AddressScope.METADATA
    if address.is_loopback or address.is_unspecified or address in _own_addresses():
        return AddressScope.THIS_MACHINE
    is_reserved = address.is_multicast or any(address in network for network in RESERVED)
    is_routed = address.is_global and (address.version == 4 or address in PUBLIC_IPV6)
    return AddressScope.PUBLIC if is_routed and not is_reserved else AddressScope.PRIVATE


def is_localhost(host: str) -> bool:
    return f".{host.lower().rstrip('.')}".endswith(".localhost")


def written_scope(host: str) -> AddressScope:
    """The scope that a host has by its spelling alone. Any ordinary name counts as public."""
    if address := parse_address(host):
        return scope_of(address)
    return AddressScope.THIS_MACHINE if is_localhost(host) else AddressScope.PUBLIC


def require_within(host: str, addresses: list[Address], widest: AddressScope) -> None:
    """Raise AddressRefused if any of a host's addresses lies beyond the `widest` scope."""
    if (scope := max(map(scope_of, addresses))) > widest:
        raise AddressRefused(f"{host} leads to {SCOPE_NAMES[scope]}, which only an admin can allow.")


def resolve(host: str, widest: AddressScope = AddressScope.PUBLIC) -> list[str]:
    """Look up a host's addresses. This blocks. Raises AddressRefused, or OSError if there is no such host."""
    if address := parse_address(host):
        addresses = [address]
    elif is_localhost(host):
        addresses = [ip_address("127.0.0.1"), ip_address("::1")]
    else:
        try:
            found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
        except UnicodeError:
            raise socket.gaierror(socket.EAI_NONAME, "It is not a valid name") from None
        addresses = list(dict.fromkeys(ip_address(each[4][0]) for each in found))
    require_within(host, addresses, widest)
    return [str(address) for address in addresses]


async def resolve_in_thread(host: str, widest: AddressScope = AddressScope.PUBLIC) -> list[str]:
    """Like `resolve`. It has a thread to itself, so that a slow name server holds up no shared one."""
    answer: Future[list[str]] = Future()
    answer.set_running_or_notify_cancel()

    def look_up() -> None:
        try:
            answer.set_result(resolve(host, widest))
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=look_up, name="resolver", daemon=True).start()
    return await asyncio.wrap_future(answer)


def _own_addresses() -> set[Address | None]:
    """A service that listens on every interface also answers at the machine's public address."""
    interfaces = psutil.net_if_addrs().values()
    internet = (socket.AF_INET, socket.AF_INET6)
    return {
        parse_address(each.address) for listed in interfaces for each in listed if each.family in internet
    }
