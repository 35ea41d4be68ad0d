"""The rules on addresses and hosts. Nothing here connects or asks a name server."""

import socket
from ipaddress import ip_address

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sessions_app.common import addresses
from sessions_app.common.addresses import AddressRefused, AddressScope, resolve, scope_of, written_scope
from sessions_app.common.hosts import (
    NO_HOSTS,
    Allowlist,
    HostNotAllowed,
    destination_of,
    missing_entries,
    normal_entries,
    parse_rule,
    private_entries,
)

SCOPES = {
    AddressScope.PUBLIC: "93.184.216.34 2606:4700::1 ::ffff:93.184.216.34 example.com localhost.example.com",
    AddressScope.PRIVATE: "10.250.0.9 172.31.250.9 192.168.250.9 100.64.250.9 fd12::9 fec0::1 224.0.0.1 "
    "255.255.255.255 2002:7f00:1:: ::127.0.0.1 64:ff9b::10.250.0.9",
    AddressScope.THIS_MACHINE: "127.0.0.1 127.9.9.9 127.1 2130706433 0x7f.1 0177.0.0.1 0 0.0.0.0 :: [::1] "
    "::ffff:127.0.0.1 localhost LOCALHOST. app.localhost",
    AddressScope.METADATA: "169.254.169.254 0xa9fea9fe fd00:ec2::254 100.100.100.200 "
    "168.63.129.16 fe80::1%eth0",
}


@pytest.mark.parametrize(("host", "scope"), [(h, s) for s, hosts in SCOPES.items() for h in hosts.split()])
def test_every_spelling_of_an_address_has_its_scope(host, scope):
    assert written_scope(host) is scope


def test_the_machines_own_public_address_is_not_public(monkeypatch):
    monkeypatch.setattr(addresses, "_own_addresses", lambda: {ip_address("93.184.216.34")})
    assert scope_of(ip_address("93.184.216.34")) is AddressScope.THIS_MACHINE


def test_one_private_address_among_a_names_public_ones_refuses_it(monkeypatch):
    found = [(0, 0, 0, "", (address, 0)) for address in ("93.184.216.34", "10.250.0.9")]
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: found)
    with pytest.raises(AddressRefused, match=r"mixed\.test leads to a private address"):
        resolve("mixed.test")
    assert resolve("mixed.test", AddressScope.PRIVATE) == ["93.184.216.34", "10.250.0.9"]


def test_entries_are_stored_in_one_spelling():
    written = [" Example.COM. ", "example.com", "*.Bücher.de:8443", "0x7f.1:80", "[0::1]:9", "Registries"]
    stored = ["example.com", "*.xn--bcher-kva.de:8443", "127.0.0.1:80", "[::1]:9", "registries"]
    assert normal_entries(written) == stored
    assert private_entries(stored) == ["127.0.0.1:80", "[::1]:9"]
    assert private_entries(normal_entries(["\uff11\uff12\uff17.0.0.1", "*.localhost"])) == [
        "127.0.0.1",
        "*.localhost",
    ]


@pytest.mark.parametrize(
    "entry",
    [
        "",
        "*",
        "a.*.com",
        "https://a.com",
        "a.com/x",
        "a.com:0",
        "a.com:65536",
        "u@a.com",
        "*.0.1",
        "a b",
        "a'b",
        "1.2.3.256",
        "a\0",
    ],
)
def test_a_bad_entry_is_refused_with_the_forms_that_work(entry):
    with pytest.raises(ValueError, match="is not a host: write example"):
        normal_entries([entry])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.text("aZ01x.:*[]-é。", max_size=12) | st.text(max_size=12))
def test_a_stored_entry_reads_back_as_itself(text):
    try:
        rule = parse_rule(text)
    except ValueError:
        return
    assert parse_rule(str(rule)) == rule and str(rule).isascii()


@pytest.mark.parametrize(
    ("entry", "allowed", "refused"),
    [
        ("a.com", "http://a.com https://A.com./x", "https://a.com:8443 https://b.a.com http://a.com@b.com"),
        ("*.a.com", "https://b.a.com https://c.b.a.com", "https://a.com https://ba.com https://b.a.com.x"),
        ("a.com:8443", "https://a.com:8443", "https://a.com"),
        ("registries", "https://pypi.org https://registry.npmjs.org", "https://upload.pypi.org"),
    ],
)
def test_what_an_entry_covers(entry, allowed, refused):
    allowlist = Allowlist(NO_HOSTS | {"session": [entry]})
    assert all(allowlist.allows(destination_of(url)) for url in allowed.split())
    for url in refused.split():
        with pytest.raises(HostNotAllowed):
            allowlist.widest_scope(destination_of(url))


def test_only_what_is_not_covered_is_asked_for():
    wanted = ["b.a.com", "*.b.a.com", "*.c.com", "c.com:443", "c.com:22", "pypi.org", "d.com"]
    allowed = ["*.a.com", "c.com", "registries", "d.com:443"]
    assert missing_entries(wanted, allowed) == ["*.c.com", "c.com:22", "d.com"]


@pytest.mark.parametrize(
    ("policy", "scope"),
    [
        ({"session": ["a.b.test"]}, AddressScope.PUBLIC),
        ({"this_call": ["a.b.test"]}, AddressScope.PUBLIC),
        ({"session": ["a.b.test"], "private_names": True}, AddressScope.THIS_MACHINE),
        ({"operator": ["a.b.test"]}, AddressScope.THIS_MACHINE),
        ({"operator": ["*.b.test"]}, AddressScope.PRIVATE),
    ],
)
def test_how_far_a_name_may_lead_depends_on_who_allowed_it(policy, scope):
    assert Allowlist(NO_HOSTS | policy).widest_scope(parse_rule("a.b.test:443")) is scope


def test_registries_include_the_machines_own_and_no_other_url_in_its_settings(tmp_path, monkeypatch):
    files = {
        ".config/pip/pip.conf": "\ufeff[global]\r\nproxy = http://no.test:1\r\nextra-index-url =\r\n"
        "  http://u:secret@pip.test:3141/simple\r\n  https://pip2.test/\r\n",
        ".npmrc": "; registry=http://no.test:2\nproxy=http://no.test:3\n@acme:registry = https://npm.test/\n",
        ".config/uv/uv.toml": '[[index]]\nurl = "https://uv.test"\npublish-url = "http://no.test:4"\n',
        ".cargo/config.toml": '[source.mirror]\nregistry = "sparse+https://cargo.test/"\n',
        ".condarc": "channels: [unclosed",
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    for name in ("XDG_CONFIG_HOME", "CARGO_HOME", "NPM_CONFIG_USERCONFIG", "npm_config_userconfig"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("GOPROXY", "https://go.test,direct")
    allowlist = Allowlist(NO_HOSTS | {"session": ["registries"]})
    own = {str(rule) for rule in allowlist.rules if rule.host.endswith(".test")}
    assert own == {"pip.test:3141", "pip2.test", "npm.test", "uv.test", "cargo.test", "go.test"}
    assert allowlist.widest_scope(parse_rule("pip.test:3141")) is AddressScope.THIS_MACHINE
