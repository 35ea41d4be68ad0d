"""An MCP server is reached with the proxy and the certificates that model calls use."""

import os
import ssl
import subprocess

import pytest
from aiohttp import web

from sessions_app.mcp_client import McpPool

CERTIFICATE = (
    "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out office.pem -subj /CN=office"
    " -addext subjectAltName=IP:127.0.0.1"
)


@pytest.fixture
async def url(tmp_path):
    """The address of a server with an office's own certificate, which refuses every request."""
    subprocess.run(CERTIFICATE.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "office.pem", tmp_path / "key.pem")
    await (runner := web.AppRunner(web.Application())).setup()
    await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=context).start()
    yield f"https://127.0.0.1:{runner.addresses[0][1]}/mcp"
    await runner.cleanup()


async def test_the_offices_certificate_and_no_proxy_are_obeyed(url, monkeypatch, tmp_path):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("HTTPS_PROXY", url.replace("https:", "http:"))  # which is no proxy, so using it fails
    monkeypatch.setenv("NO_PROXY", "127.0.0.0/8")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "office.pem"))
    pool = McpPool()
    try:
        [problem] = (await pool.offer({"desk": {"url": url}})).problems
    finally:
        await pool.close()
    assert "HTTP 404" in problem
