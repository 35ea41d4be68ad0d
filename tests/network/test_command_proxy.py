"""A command's proxy, driven by real clients. Every server here is the test's own, on loopback."""

import asyncio
import os
import socket
import ssl
import subprocess

import pytest
from aiohttp import web

from sessions_app.common.hosts import NO_HOSTS
from sessions_app.proxy.command_proxy import MOST_CONNECTIONS, CommandProxy
from tests.network.sites import running_site


@pytest.fixture(autouse=True)
def names(monkeypatch):
    """The machine has no proxy. `site.test` leads to loopback, and no other name is known."""
    real = socket.getaddrinfo

    def look_up(host, *more, **options):
        if host not in ("site.test", "127.0.0.1"):
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return real("127.0.0.1", *more, **options)

    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def open_proxy():
    proxies = []

    def start(**policy):
        proxies.append(CommandProxy(NO_HOSTS | policy, socket.socket))
        return proxies[-1]

    yield start
    for proxy in proxies:
        proxy.close()


async def run(proxy, *command, **options):
    environment = {"PATH": os.environ["PATH"]} | proxy.variables
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return (await asyncio.to_thread(subprocess.run, command, env=environment, **output, **options)).stdout


async def curl(proxy, *arguments, **options):
    return await run(proxy, "curl", "-sS", "-m", "60", *arguments, **options)


def port_of(proxy):
    return int(proxy.variables["http_proxy"].rpartition(":")[2])


async def send(proxy, data):
    reader, writer = await asyncio.open_connection("127.0.0.1", port_of(proxy))
    writer.write(data)
    try:
        return await reader.read()
    finally:
        writer.close()


@pytest.mark.parametrize("options", [[], ["--proxytunnel"], ["-H", "Transfer-Encoding: chunked"]])
async def test_large_bodies_pass_both_ways_unchanged(open_proxy, site, options):
    site.pages["/echo"] = lambda body: web.Response(body=body)
    proxy, body = open_proxy(operator=[f"site.test:{site.port}"]), os.urandom(3 << 20)
    url = f"http://site.test:{site.port}/echo?a=%2F%20+b"
    assert await curl(proxy, *options, "--data-binary", "@-", "-H", "Expect:", url, input=body) == body
    assert (site.requests[0].raw_path, proxy.take_report()) == ("/echo?a=%2F%20+b", "")


async def test_tls_is_between_the_command_and_the_host(open_proxy, tmp_path):
    key, certificate = tmp_path / "key", tmp_path / "certificate"
    request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=site.test"
    subprocess.run([*request.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    async with running_site(tls) as site:
        proxy = open_proxy(operator=[f"site.test:{site.port}"])
        assert await curl(proxy, "--cacert", certificate, f"https://site.test:{site.port}/") == b"reached"


@pytest.mark.parametrize("options", [[], ["--proxytunnel"]])
async def test_a_refused_host_is_reported_once_and_never_reached(open_proxy, site, other_site, options):
    proxy, refused = open_proxy(operator=[f"site.test:{site.port}"]), f"site.test:{other_site.port}"
    site.redirect("/", f"http://{refused}/")
    assert b"reached" not in await curl(proxy, *options, "-L", f"http://site.test:{site.port}/")
    assert f"Could not reach {refused}. It is not an allowed host" in proxy.take_report()
    assert (proxy.take_report(), proxy.refused_hosts, other_site.requests) == ("", [refused], [])


async def test_a_members_name_that_leads_to_loopback_is_refused_on_connection(open_proxy, site):
    host = f"site.test:{site.port}"
    member = open_proxy(session=[host])
    assert b"only an admin" in await curl(member, f"http://{host}/")
    assert host in member.take_report() and not site.requests
    assert await curl(open_proxy(session=[host], private_names=True), f"http://{host}/") == b"reached"


async def test_a_host_for_one_call_needs_that_calls_password(open_proxy, site):
    host = f"site.test:{site.port}"
    approved, neighbour = open_proxy(this_call=[host], private_names=True), open_proxy()
    await curl(neighbour, "-x", f"127.0.0.1:{port_of(approved)}", f"http://{host}/")
    assert not site.requests
    assert await curl(approved, "--proxy-anyauth", "--proxytunnel", f"http://{host}/") == b"reached"
    await run(approved, "git", "ls-remote", f"http://{host}/repository")
    assert site.requests[1].path == "/repository/info/refs" and approved.take_report() == ""
    assert not any("Proxy-Authorization" in request.headers for request in site.requests)


async def test_the_machines_proxy_carries_one_checked_request_for_each_connection(
    open_proxy, site, monkeypatch
):
    monkeypatch.setenv("http_proxy", f"http://ada:s%40cret@{site.host}")
    proxy = open_proxy(session=["outside.test"])
    two = b"GET http://%s/ HTTP/1.1\r\nHost: b.test\r\n\r\n" * 2 % (b"outside.test", b"b.test")
    assert (await send(proxy, two)).count(b"reached") == 1
    [request] = site.requests
    assert (request.raw_path, request.headers["Host"]) == ("http://outside.test/", "outside.test")
    assert request.headers["Proxy-Authorization"] == "Basic YWRhOnNAY3JldA=="
    assert "cret" not in str(proxy.variables)


async def test_a_tunnel_goes_through_the_machines_proxy(open_proxy, monkeypatch):
    async def office_proxy(reader, writer):
        head = await reader.readuntil(b"\r\n\r\n")
        writer.write(
            b"HTTP/1.1 200 OK\r\n\r\nHello, " if b"outside.test:443" in head else b"HTTP/1.1 403 No\r\n\r\n"
        )
        writer.write(await reader.read(3))
        writer.close()

    async with await asyncio.start_server(office_proxy, "127.0.0.1", 0) as office:
        monkeypatch.setenv("https_proxy", f"127.0.0.1:{office.sockets[0].getsockname()[1]}")
        proxy = open_proxy(session=["*.test"])
        assert (await send(proxy, b"CONNECT outside.test:443 HTTP/1.0\r\n\r\nAda")).endswith(b"Hello, Ada")
        assert b"502" in await send(proxy, b"CONNECT banned.test:443 HTTP/1.0\r\n\r\n")
    assert "this machine's proxy answered 403" in proxy.take_report()


@pytest.mark.parametrize(
    "data",
    [
        b"\0\xff\r\n\r\n",
        b"GET / HTTP/1.0\r\n\r\n",
        b"CONNECT *.a:1 HTTP/1.0\r\n\r\n",
        b"GET http://[/ HTTP/1.0\r\n\r\n",
    ],
)
async def test_bad_requests_and_many_connections_leave_it_working(open_proxy, site, data, caplog):
    proxy = open_proxy(operator=[site.host])
    answers = await asyncio.gather(*(send(proxy, data) for _ in range(MOST_CONNECTIONS + 20)))
    assert all(answer[:12] in (b"", b"HTTP/1.1 400") for answer in answers)
    assert await curl(proxy, site.url) == b"reached" and not caplog.records


async def test_closing_it_ends_its_open_tunnels(open_proxy, site):
    proxy = open_proxy(operator=[site.host])
    reader, writer = await asyncio.open_connection("127.0.0.1", port_of(proxy))
    writer.write(f"CONNECT {site.host} HTTP/1.0\r\n\r\n".encode())
    assert b"200" in await reader.readuntil(b"\r\n\r\n")
    proxy.close()
    assert await reader.read() == b""
    writer.close()
