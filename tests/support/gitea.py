"""A real Gitea on loopback, with one user."""

import asyncio
import contextlib
import re
import secrets
import subprocess

import aiohttp

from sessions_app.workspace.sandbox.programs import find_program
from tests.support.product import eventually, kill, tree
from tests.support.services import free_port

SETTINGS = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
DISABLE_SSH = true
LFS_START_SERVER = true
OFFLINE_MODE = true
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[oauth2]
ENABLED = false
[cron.update_checker]
ENABLED = false
[log]
LEVEL = error
"""


class Gitea:
    user = "una"

    def __init__(self, folder):
        self.folder, port = folder, free_port()
        self.url = f"http://127.0.0.1:{port}"
        (folder / "app.ini").write_text(SETTINGS.format(port=port))
        self.command = [find_program("gitea", package="gitea"), "-w", str(folder), "-c", f"{folder}/app.ini"]

    async def start(self):
        person = f"--username {self.user} --email una@example.com --password {secrets.token_hex(8)}"
        await self._run("migrate")
        await self._run(f"admin user create {person} --must-change-password=false")
        said = await self._run(f"admin user generate-access-token -u {self.user} --raw --scopes all")
        [self.token] = re.findall(r"(?m)^[\da-f]{40}$", said)  # log lines come before or after it
        with (self.folder / "log.txt").open("wb") as log:
            self.process = subprocess.Popen([*self.command, "web"], stdout=log, stderr=log)

        async def answers():
            with contextlib.suppress(aiohttp.ClientError):
                return await self.call("GET", "/version")

        await eventually(answers, 90)

    def stop(self):
        kill(tree(self.process))
        self.process.wait()

    async def call(self, method, path, **body):
        options = {"headers": {"Authorization": f"token {self.token}"}, "json": body or None}
        async with aiohttp.request(method, f"{self.url}/api/v1{path}", **options) as response:
            assert response.ok, await response.text()
            return await (response.json() if response.content_type == "application/json" else response.text())

    async def new_repository(self):
        """A private repository with a README on `main`. Gives its URL, and its path in the API."""
        name = f"project-{secrets.token_hex(4)}"
        await self.call("POST", "/user/repos", name=name, private=True, auto_init=True, default_branch="main")
        return f"{self.url}/{self.user}/{name}", f"/repos/{self.user}/{name}"

    async def _run(self, arguments):
        done = await asyncio.to_thread(
            subprocess.run, [*self.command, *arguments.split()], capture_output=True, text=True
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout
