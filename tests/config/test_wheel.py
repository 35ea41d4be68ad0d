"""The wheel, installed outside the checkout and used by someone who is not root."""

import os
import re
import shutil
import subprocess
import sys

import aiohttp
import pytest

from tests.support import product
from tests.support.product import Client, Server
from tests.support.scripts import call, lead, script, spawn
from tests.support.services import scratch_folder, unprivileged

NEW_ENOUGH = "import sys; sys.exit(sys.version_info < (3, 11))"
BECOME = """import os, sys
os.setgroups([]); os.setgid({group}); os.setuid({user}); os.execv(sys.argv[1], sys.argv[1:])"""


def python_for_anyone():
    """Root's own Python may be in a folder that no one else can enter."""
    for python in (os.path.realpath(sys.executable), "/usr/local/bin/python3", "/usr/bin/python3"):
        probe = ["/bin/sh", "-c", '"$0" -c "$1"', python, NEW_ENOUGH]
        if subprocess.run(probe, cwd="/", capture_output=True, **unprivileged()).returncode == 0:
            return python
    raise AssertionError("there is no Python 3.11 or later that any user can run")


@pytest.fixture
async def installed(model, pytestconfig, monkeypatch):
    folder = scratch_folder("retinue-wheel-")

    def uv(*args):
        subprocess.run([sys.executable, "-m", "uv", "--quiet", *args], cwd=pytestconfig.rootpath, check=True)

    server = Server(folder, model.url)
    try:
        uv("build", "--out-dir", folder)  # by way of the source distribution
        uv("venv", "--python", python_for_anyone(), folder / "venv")
        install = ("pip", "install", "--python", folder / "venv", "--link-mode", "copy", "--compile-bytecode")
        uv(*install, "--constraints", "requirements.txt", *folder.glob("*.whl"))
        become = [sys.executable, "-c", BECOME.format(**unprivileged())] if unprivileged() else []
        monkeypatch.setattr(product, "COMMAND", [*become, str(folder / "venv/bin/retinue")])
        monkeypatch.chdir(folder)
        server.env = {
            name: value for name, value in server.env.items() if not name.startswith(("PYTHON", "XDG_"))
        }
        if become:
            server.env |= {"HOME": str(folder), "PATH": "/usr/local/bin:/usr/bin:/bin"}
        yield server
    finally:
        await server.crash()
        shutil.rmtree(folder)


async def test_the_wheel_does_the_main_job_and_serves_its_pages(installed, model):
    script(
        model,
        "writer",
        call("write_file", path="a.txt", content="a\n"),
        call("shell", command="cp a.txt b.txt"),
    )
    lead(model, spawn("writer"))
    await installed.start()
    assert installed.home.stat().st_uid != 0
    client = Client(installed, await installed.token("ada", admin=True))
    session = await client.start("[[lead]]")
    assert await client.answer(session) == "seen 1"
    assert {change["path"] for change in await client.items(session, "file-changes")} == {"a.txt", "b.txt"}
    await client.close()

    jar = aiohttp.CookieJar(unsafe=True)
    async with aiohttp.ClientSession(installed.url, cookie_jar=jar, raise_for_status=True) as browser:
        link = (await installed.command("link", "ada")).stdout.split()[-1]
        (await browser.get(link.removeprefix(installed.url))).close()
        for path in (f"/sessions/{session}/", "/admin/", "/admin/sessions_app/session/"):
            async with browser.get(path, allow_redirects=False) as page:
                assert page.status == 200
                files = set(re.findall(r'"(/static/[^"]+\.\w+)["?]', await page.text()))
            assert files
            for file in files:
                (await browser.get(file)).close()
