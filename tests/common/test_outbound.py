import os

import pytest

from sessions_app.common import outbound

PROXY = "http://proxy.test:3128"


@pytest.fixture(autouse=True)
def office(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", "proxy.test:3128")


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("", "models.test", False),
        ("", "127.0.0.2", True),
        ("", "[::1]", True),
        ("", "LOCALHOST", True),
        ("a.test, *", "models.test", True),
        ("10.0.0.0/8", "10.1.2.3", True),
        ("10.1.2.3/8", "10.9.9.9", True),
        ("10.0.0.0/8", "11.1.2.3", False),
        ("10.0.0.0/8", "models.test", False),
        ("10.0.0.0/8", "fd00::1", False),
        ("2.3,10.0.0.0/99", "10.1.2.3", False),
        ("fd00::/8", "[fd00::1]", True),
        ("[fd00::1]:443", "fd00:0::1", True),
        (".Office.test", "models.office.test.", True),
        ("a.test *.office.test", "models.office.test", True),
        ("office.test", "backoffice.test", False),
        ("office.test:443", "office.test", True),
        ("office.test:8443", "office.test", False),
        (".,,", "office.test", False),
    ],
)
def test_no_proxy_takes_domains_addresses_ranges_and_ports(monkeypatch, no_proxy, host, is_direct):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    assert outbound.proxy_for("https", host, 443) == (None if is_direct else PROXY)


def test_each_scheme_has_its_own_proxy():
    found = [outbound.proxy_for(scheme, "a.test", 1) for scheme in ("http", "ws", "wss")]
    assert found == [None, None, PROXY]


def test_certificates_that_cannot_be_read_are_traced_to_their_variable(monkeypatch, tmp_path):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "missing.pem"))
    with pytest.raises(outbound.BadCertificates, match=r"REQUESTS_CA_BUNDLE names .*missing\.pem"):
        outbound.tls_context()
