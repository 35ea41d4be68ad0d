"""Lists of allowed hosts: how an entry is written, and what a call may reach through them."""

import re
from collections.abc import Iterable
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, Field
from typing_extensions import TypedDict
from yarl import URL

from .addresses import AddressRefused, AddressScope, parse_address, written_scope
from .registries import registry_urls

REGISTRIES = "registries"
ANY_HOST = "*"  # only ever in the policy of a session at FULL
WEB_PORTS = (80, 443)
MOST_ENTRIES = 200
LONGEST_ENTRY = 270
ENTRY = re.compile(
    r"(?P<wildcard>\*\.)?(?P<host>\[[0-9a-fA-F:.]+\]|[^\s:/@?#*%\[\]\\]+)(:(?P<port>[0-9]{1,5}))?"
)
NAME = re.compile(r"([a-z0-9_-]{1,63}\.)*[a-z0-9_-]{1,63}")


class HostRule(NamedTuple):
    """One entry, or with a port and no wildcard, one destination."""

    host: str  # in lower-case ASCII, or an address in its usual form
    port: int | None = None  # None means WEB_PORTS
    wildcard: bool = False  # it covers the names below `host`, and not `host` itself

    def __str__(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'*.' * self.wildcard}{host}{f':{self.port}' if self.port else ''}"

    @property
    def short(self) -> str:
        """The entry that a person would write to allow this destination."""
        return str(self._replace(port=None) if self.port in WEB_PORTS else self)

    @property
    def is_private(self) -> bool:
        """Whether it spells out an address that is not public, or localhost."""
        return written_scope(self.host) is not AddressScope.PUBLIC

    def covers(self, other: "HostRule") -> bool:
        if not (self.port == other.port or (self.port is None and other.port in WEB_PORTS)):
            return False
        if self.host == other.host:
            return self.wildcard == other.wildcard
        return self.wildcard and other.host.endswith(f".{self.host}")


def parse_rule(entry: str) -> HostRule:
    """Read `example.com`, `*.example.com` or `HOST:PORT`. Raises ValueError with a message for the user."""
    match = ENTRY.fullmatch(entry) if len(entry) <= LONGEST_ENTRY else None
    host = _normal_host(match["host"]) if match else ""
    port = int(match["port"]) if match and match["port"] else None
    is_wildcard = bool(match and match["wildcard"])
    if not host or (port is not None and not 0 < port < 65536) or (is_wildcard and parse_address(host)):
        raise ValueError(
            f"{entry[:100]!r} is not a host: write example.com, *.example.com, HOST:PORT or {REGISTRIES}"
        )
    return HostRule(host, port, is_wildcard)


def _normal_host(host: str) -> str:
    """One spelling for each host, so that no other spelling gets round a rule. Empty if it is not a host."""
    try:
        host = host if host.isascii() else URL.build(scheme="http", host=host).raw_host or ""
    except ValueError:
        return ""
    host = host.lower().removesuffix(".")
    if address := parse_address(host):
        return str(address)
    return host if NAME.fullmatch(host) and not host.rpartition(".")[2].isdigit() else ""


def destination_of(url: str) -> HostRule:
    """The host and port of an http or https URL. Raises ValueError."""
    parsed = URL(url)
    if parsed.scheme not in ("http", "https") or not parsed.raw_host:
        raise ValueError("it must be a whole http:// or https:// address")
    destination = parse_rule(f"{parsed.host_subcomponent}:{parsed.port}")
    if destination.wildcard:
        raise ValueError("its host cannot hold *")
    return destination


def normal_entries(entries: Iterable[str]) -> list[str]:
    """Each entry once, in the spelling that is stored. Raises ValueError."""
    stripped = (entry.strip() for entry in entries)
    return list(
        dict.fromkeys(REGISTRIES if e.lower() == REGISTRIES else str(parse_rule(e)) for e in stripped)
    )


HostEntries = Annotated[list[str], Field(max_length=MOST_ENTRIES), AfterValidator(normal_entries)]


def private_entries(entries: Iterable[str]) -> list[str]:
    """Those that, on the server, only an admin may allow."""
    return [entry for entry in entries if entry != REGISTRIES and parse_rule(entry).is_private]


def rules_of(entries: Iterable[str]) -> list[HostRule]:
    """The entries as rules, with `registries` replaced by those of the machine that this runs on."""
    rules = []
    for entry in entries:
        rules += _registry_rules() if entry == REGISTRIES else [parse_rule(entry)]
    return rules


def _registry_rules() -> list[HostRule]:
    rules = []
    for url in registry_urls():
        try:
            rules.append(parse_rule(destination_of(url).short))
        except ValueError:  # such as a URL with a variable in place of its host
            continue
    return rules


def missing_entries(wanted: Iterable[str], allowed: list[str]) -> list[str]:
    """Those of the wanted entries that the allowed ones do not already cover."""
    others = [entry for entry in wanted if entry not in allowed]
    rules = rules_of(allowed) if others else []
    return [entry for entry in others if entry == REGISTRIES or not _is_covered(parse_rule(entry), rules)]


def _is_covered(wanted: HostRule, rules: list[HostRule]) -> bool:
    return any(rule.covers(wanted) for rule in rules)


class HostPolicy(TypedDict):
    """What one call may reach. It crosses to a runner as JSON."""

    operator: list[str]  # RETINUE_ALLOWED_HOSTS
    session: list[str]
    this_call: list[str]  # approved for this call alone
    private_names: bool  # whether the names in the last two may lead to addresses that are not public


NO_HOSTS = HostPolicy(operator=[], session=[], this_call=[], private_names=False)


class HostNotAllowed(AddressRefused):
    """No entry covers the destination."""


class Allowlist:
    """A policy's rules, each with the widest scope of addresses that it may lead to."""

    def __init__(self, policy: HostPolicy) -> None:
        self.allows_any = ANY_HOST in policy["session"]
        session = [entry for entry in policy["session"] if entry != ANY_HOST]
        self._rules = _scoped(policy["operator"], True) + _scoped(session, policy["private_names"])
        self._rules += _scoped(policy["this_call"], policy["private_names"])

    @property
    def rules(self) -> list[HostRule]:
        return [rule for rule, _ in self._rules]

    def allows(self, destination: HostRule) -> bool:
        return self.allows_any or _is_covered(destination, self.rules)

    def widest_scope(self, destination: HostRule) -> AddressScope:
        """How far the destination's addresses may lead. Raises HostNotAllowed."""
        if not self.allows(destination):
            raise HostNotAllowed(f"{destination.short} is not an allowed host.")
        scopes = (scope for rule, scope in self._rules if rule.covers(destination))
        return AddressScope.METADATA if self.allows_any else max(scopes)


def _scoped(entries: list[str], private_names: bool) -> list[tuple[HostRule, AddressScope]]:
    return [
        (rule, _widest_scope(rule, private_names or entry == REGISTRIES))
        for entry in entries
        for rule in rules_of([entry])
    ]


def _widest_scope(rule: HostRule, private_names: bool) -> AddressScope:
    if rule.is_private:  # a member cannot put such an entry on a list, so an admin has allowed it
        return written_scope(rule.host)
    if not private_names:
        return AddressScope.PUBLIC
    # Strangers may be able to make names under a wildcard, and point them at this machine.
    return AddressScope.PRIVATE if rule.wildcard else AddressScope.THIS_MACHINE
