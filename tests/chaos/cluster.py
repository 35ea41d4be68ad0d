"""Several web and worker processes on PostgreSQL and Redis, on loopback or as hosts of a network."""

import asyncio
import contextlib
import itertools
import os
import secrets
import subprocess

import aiohttp
import psutil
import psycopg

from tests.support.product import COMMAND, Server, alive, each, eventually
from tests.support.services import Services

from .network import HUB, NetworkHost

START_SECONDS = 120


class Member:
    """A place for one process. Like a service manager, `start` tries again while a backend is away."""

    def __init__(self, cluster, name, home):
        self.cluster, self.name, self.busy = cluster, name, False
        self.server = Server(cluster.folder / home, cluster.model_url)
        self.server.log = cluster.folder / f"{name}.log"
        # The key tells the model which worker is calling.
        self.server.env |= cluster.variables | {"OPENAI_API_KEY": name}
        self.host = NetworkHost(next(cluster.host_numbers)) if cluster.has_network else None
        if self.host:
            self.server.url = f"http://{self.host.address}:{self.server.port}"

    def run(self, *args):
        """Start a command of Retinue's on this member's host."""
        if not self.host:
            return self.server.launch(*args)
        env = dict(self.server.env)
        for name in ("RETINUE_DATABASE_URL", "RETINUE_REDIS_URL", "OPENAI_BASE_URL"):
            env[name] = env[name].replace("127.0.0.1", HUB)
        env["no_proxy"] = env["NO_PROXY"] = "*"
        with self.server.log.open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            process = subprocess.Popen(
                [*self.host.prefix, *COMMAND, *args], env=env, start_new_session=True, **streams
            )
        self.server.processes.append(process)
        return process

    async def start(self):
        async with asyncio.timeout(START_SECONDS):
            self.process = self.launch()
            while not await self.is_ready():
                if self.process.poll() is not None:
                    self.process = self.launch()
                await asyncio.sleep(0.2)

    async def stop(self):
        self.process.terminate()
        return await asyncio.to_thread(self.process.wait, 30)


class Worker(Member):
    def launch(self):
        return self.run("worker")

    async def is_ready(self):
        found = await self.cluster.ask(
            "SELECT name FROM sessions_app_worker WHERE pid = %s", self.process.pid
        )
        self.lease = found and found[0][0]
        return bool(found)


class Web(Member):
    def launch(self):
        address = self.host.address if self.host else "127.0.0.1"
        return self.run("serve", "--host", address, "--port", str(self.server.port), "--workers", "0")

    async def is_ready(self):
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(5), aiohttp.request("GET", f"{self.server.url}/healthz") as response:
                return response.ok
        return False


class ConnectedRunner:
    """`retinue connect` on the first web process, whose faults cut its link. It has none of its own."""

    name = "runner"

    def __init__(self, cluster):
        self.server, self._cluster = Server(cluster.folder / "laptop", cluster.model_url), cluster
        self.server.log = cluster.folder / "runner.log"
        self.server.env["RETINUE_TOKEN"] = cluster.token

    async def start(self):
        (served := self._cluster.folder / "workspaces").mkdir(exist_ok=True)
        self.process = self.server.launch(
            "connect", self._cluster.webs[0].server.url, "--workspace", str(served)
        )
        await eventually(lambda: "Connected to" in self.server.log.read_text(), START_SECONDS)

    async def stop(self):
        self.process.terminate()
        return await asyncio.to_thread(self.process.wait, 30)


class Cluster:
    def __init__(self, folder, model_url, has_network=False):
        self.folder, self.model_url = folder, model_url
        self.has_network, self.host_numbers = has_network, itertools.count()
        self.services = Services(durable=True)
        self.webs, self.workers, self.runners = [], [], []
        self._database, self._turn = None, asyncio.Lock()

    @property
    def members(self):
        return [*self.webs, *self.workers, *self.runners]

    @contextlib.asynccontextmanager
    async def running(self, webs, workers):
        try:
            self.variables = await asyncio.to_thread(self.services.fresh)
            self.variables["RETINUE_SECRET_KEY"] = secrets.token_urlsafe(50)
            self.webs = [Web(self, f"web-{n}", f"web-{n}") for n in range(webs)]
            self.workers = [Worker(self, f"worker-{n}", "shared") for n in range(workers)]
            self.token = await self.webs[0].server.token("ada", admin=True)
            await asyncio.gather(*(member.start() for member in self.members))
            yield self
        finally:
            for member in self.members:
                await member.server.crash()
            each(psutil.Process.kill, self.processes())
            if self._database:
                await self._database.close()
            self.services.close()

    async def add_runner(self):
        self.runners.append(runner := ConnectedRunner(self))
        await runner.start()

    async def ask(self, sql, *values):
        """The rows, as soon as the database is there to give them."""
        async with asyncio.timeout(START_SECONDS), self._turn:
            while True:
                try:
                    self._database = self._database or await psycopg.AsyncConnection.connect(
                        self.variables["RETINUE_DATABASE_URL"], autocommit=True
                    )
                    return await (await self._database.execute(sql, values)).fetchall()
                except psycopg.OperationalError:
                    self._database = None
                    await asyncio.sleep(0.1)

    def processes(self):
        """All that stem from this cluster, orphans too: each works in its folder or has its data there."""
        found = []
        for process in psutil.process_iter(["cwd"]):
            with contextlib.suppress(psutil.Error):
                places = process.info["cwd"] or "", process.environ().get("RETINUE_HOME", "")
                if alive(process) and any(place.startswith(f"{self.folder}{os.sep}") for place in places):
                    found.append(process)
        return found

    def tracebacks(self):
        return [
            f"{member.server.log}:{number}"
            for member in self.members
            for number, line in enumerate(member.server.log.read_text().splitlines(), 1)
            if "Traceback (most recent call last)" in line
        ]
