"""Signing in through a real OpenID Connect provider, node-oidc-provider."""

import contextlib
import html
import re
import shutil
import subprocess
from pathlib import Path

import aiohttp
import pytest
from yarl import URL

from sessions_app.workspace.sandbox.programs import find_program
from tests.support.product import Server
from tests.support.services import free_port
from tests.support.serving import browser, run_in

IDENTITIES = "/admin/sessions_app/oidcidentity/"


@pytest.fixture(scope="module")
async def server(model_server, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("openid"), free_port()
    shutil.copytree(Path(__file__).with_name("openid_provider"), folder, dirs_exist_ok=True)
    node, npm = (find_program(name, package="nodejs") for name in ("node", "npm"))
    subprocess.run([node, npm, "install", "--silent", "--ignore-scripts"], cwd=folder, check=True)
    server = Server(folder, model_server.url)
    server.env |= {
        "RETINUE_OIDC_ISSUER": f"http://127.0.0.1:{port}",
        "RETINUE_OIDC_CLIENT_ID": "retinue",
        "RETINUE_OIDC_CLIENT_SECRET": "the client's secret+%",
        "RETINUE_OIDC_NAME": "Example",
    }
    command = [node, "provider.js", str(port), f"{server.url}/oidc/callback/"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server.provider:
        try:
            assert "listening\n" in server.provider.stdout
            await server.token("ada", admin=True)
            await server.token("bo")
            await server.start("--workers", "0")
            yield server
            assert "Traceback" not in server.log.read_text()
        finally:
            server.provider.kill()
            await server.crash()


@contextlib.asynccontextmanager
async def visitor():
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        yield http


async def callback_for(http, server, subject, page="/tokens/"):
    """Go through the provider's pages, and return the address at which it sends the browser back."""
    async with http.get(server.url + page) as response:
        [start] = re.findall(r'href="([^"]+)">Sign in with Example', await response.text())
    url = URL(server.url + html.unescape(start), encoded=True)
    while url.path != "/oidc/callback/":
        response = await http.get(url, allow_redirects=False)
        if response.status == 200:
            [prompt] = re.findall(r'name="prompt" value="(\w+)"', await response.text())
            fields = {"prompt": prompt, "login": subject, "password": "any"}
            response = await http.post(url, data=fields, allow_redirects=False)
        url = url.join(URL(response.headers["Location"], encoded=True))
        response.release()
    return url


async def arrive(http, url):
    async with http.get(url) as response:
        return response.status, response.url.path, await response.text()


async def sign_in(server, subject):
    async with visitor() as http:
        return await arrive(http, await callback_for(http, server, subject))


async def allow(server, username, subject):
    async with browser(server, "ada") as http:
        async with http.get(f"{IDENTITIES}add/") as response:
            page = await response.text()
        fields = {
            "csrfmiddlewaretoken": re.search(r'name="csrfmiddlewaretoken" value="(\w+)"', page)[1],
            "user": re.search(rf'value="(\d+)">{username}<', page)[1],
            "subject": subject,
        }
        async with http.post(f"{IDENTITIES}add/", data=fields) as response:
            return await response.text()


async def test_only_an_identity_that_an_admin_allows_signs_in(server):
    for subject in ("ada", "<b>7f3a"):
        status, _, page = await sign_in(server, subject)
        assert status == 403 and f'id="subject">{html.escape(subject)}<' in page
    assert "added successfully" in await allow(server, "bo", "<b>7f3a")
    assert "already signs in as bo" in await allow(server, "ada", "<b>7f3a")

    async with visitor() as http:
        assert (await arrive(http, await callback_for(http, server, "<b>7f3a")))[:2] == (200, "/tokens/")
        assert "sign in as bo" in (await arrive(http, f"{server.url}/password/"))[2]
    assert (await sign_in(server, "<B>7F3A"))[0] == 403


async def test_another_issuers_subject_or_a_deactivated_user_does_not(server):
    code = f"""
        from sessions_app.models.accounts import OidcIdentity
        gone = User.objects.create(username="gone", is_active=False)
        OidcIdentity.objects.create(user=gone, issuer="{server.env["RETINUE_OIDC_ISSUER"]}", subject="gone")
        bo = User.objects.get(username="bo")
        OidcIdentity.objects.create(user=bo, issuer="https://old.example.com", subject="old")
    """
    await run_in(server, code)
    assert [(await sign_in(server, subject))[0] for subject in ("gone", "old")] == [403, 403]


async def test_an_answer_works_once_and_only_in_the_browser_that_asked(server):
    await allow(server, "bo", "once")
    async with visitor() as own, visitor() as other:
        callback = await callback_for(own, server, "once")
        others = await callback_for(other, server, "once")
        stolen_code = others.update_query(code=callback.query["code"])
        for url in (
            callback,
            stolen_code,
            callback.with_query(error="access_denied"),
            callback.with_query(None),
        ):
            status, _, page = await arrive(other, url)
            assert status == 403 and "Signing in with Example failed" in page
        assert (await arrive(other, f"{server.url}/tokens/"))[1] == "/login/"
        callback = await callback_for(own, server, "once", "/login/?next=//example.com/")
        async with own.get(callback, allow_redirects=False) as response:
            assert response.headers["Location"] == "/"
        assert (await arrive(own, callback))[0] == 403


async def test_the_command_on_the_sign_in_page_works_from_any_shell(server):
    async with visitor() as http:
        [command] = re.findall(r'id="link-command">([^<]+)', (await arrive(http, f"{server.url}/login/"))[2])
        backends = {name: value for name, value in server.env.items() if name.endswith("_URL")}
        command = html.unescape(command).replace("USER", "bo")
        link = subprocess.check_output(command, shell=True, env=backends | {"PATH": "/bin"}, text=True)
        assert (await arrive(http, link.strip()))[:2] == (200, "/")


async def test_a_provider_that_is_down_is_a_clear_error(server):
    async with visitor() as http:
        callback = await callback_for(http, server, "once")
        server.provider.kill()
        server.provider.wait()
        status, _, page = await arrive(http, callback)
    assert status == 403 and "Signing in with Example failed" in page
