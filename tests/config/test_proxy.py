"""deploy/nginx.conf, in a real nginx."""

import ssl
import subprocess

import aiohttp
import pytest

from sessions_app.workspace.sandbox.programs import find_program
from tests.support.product import Client, eventually
from tests.support.scripts import script
from tests.support.services import free_port

CERTIFICATE = """openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost
    -addext subjectAltName=DNS:localhost -keyout privkey.pem -out fullchain.pem"""
MAIN = """user root; daemon off; master_process off; pid nginx.pid; error_log errors.log; events {}
http { client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; uwsgi_temp_path .; scgi_temp_path .;
    access_log off; include site.conf; }"""


@pytest.fixture
async def proxied(fresh, pytestconfig, tmp_path):
    """The public address, and what makes a client trust it."""
    subprocess.run(CERTIFICATE.split(), cwd=tmp_path, check=True, capture_output=True)
    port, site = free_port(), (pytestconfig.rootpath / "deploy/nginx.conf").read_text()
    for example, here in {
        "127.0.0.1:8000": f"127.0.0.1:{fresh.port}",
        "listen 80;": f"listen 127.0.0.1:{free_port()};",
        "listen 443": f"listen 127.0.0.1:{port}",
        "/etc/ssl/retinue": str(tmp_path),
        "/var/log/nginx": str(tmp_path),
    }.items():
        assert example in site
        site = site.replace(example, here)
    (tmp_path / "site.conf").write_text(site)
    (tmp_path / "nginx.conf").write_text(MAIN)
    program = find_program("nginx", "/usr/sbin/nginx", package="nginx")
    fresh.processes.append(subprocess.Popen([program, "-p", tmp_path, "-e", "stderr", "-c", "nginx.conf"]))
    fresh.env["RETINUE_URL"] = f"https://localhost:{port}"
    await fresh.start()
    return fresh.env["RETINUE_URL"], ssl.create_default_context(cafile=tmp_path / "fullchain.pem")


async def test_a_browser_works_through_tls(fresh, proxied, model, tmp_path):
    script(model, "quick")
    url, trust = proxied
    link = (await fresh.command("link", "bo")).stdout.split()[-1]
    client = Client(fresh, await fresh.token("bo"))
    async with client.http.get("/api/v1/sessions", allow_redirects=False) as plain:
        assert plain.headers["Location"] == f"{url}/api/v1/sessions"
    await client.close()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(ssl=trust)) as browser:
        async with browser.get(link) as page:
            assert (page.status, "max-age" in page.headers["Strict-Transport-Security"]) == (200, True)
        cookies = {cookie.key: cookie for cookie in browser.cookie_jar}
        assert cookies["retinue_session"]["secure"]
        headers = {"Origin": url, "X-CSRFToken": cookies["csrftoken"].value}
        async with browser.post(f"{url}/api/v1/sessions", json={}, headers=headers) as created:
            session = (await created.json())["id"]
        with pytest.raises(aiohttp.WSServerHandshakeError):
            await browser.ws_connect(f"{url}/ws/", origin="https://other.example")
        async with browser.ws_connect(f"{url}/ws/", origin=url) as socket:
            content = "[[quick:a]] " + "ü" * 1_000_000  # more than nginx and daphne take by default
            await socket.send_json(
                {"type": "send_message", "sessionId": session, "data": {"content": content}}
            )
            while (await socket.receive_json(timeout=30))["data"].get("phase") != "COMPLETED":
                pass
    await eventually(lambda: "/api/v1/sessions" in (tmp_path / "retinue.log").read_text())
    assert "/link/" not in (tmp_path / "retinue.log").read_text()
