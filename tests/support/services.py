"""A real PostgreSQL and a real Redis, on loopback, for as long as a test run needs them."""

import glob
import itertools
import os
import pwd
import shutil
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import psycopg
import redis

from config.processes.embedded_redis import redis_command
from sessions_app.workspace.sandbox.programs import find_program


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def unprivileged():
    """Options that make `subprocess` run a program as someone other than root."""
    if os.geteuid():
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def scratch_folder(prefix):
    """A new folder that belongs to the user of `unprivileged`."""
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir="/tmp"))
    if owner := unprivileged():
        os.chown(folder, owner["user"], owner["group"])
    return folder


class Postgres:
    """`start` and `stop` may be repeated, and keep the data. `close` removes it."""

    def __init__(self, durable=False):
        self.port, self.durable, self.folder, self.running = free_port(), durable, None, False
        self.numbers = itertools.count()

    def url(self, name):
        return f"postgres://retinue@127.0.0.1:{self.port}/{name}"

    def start(self):
        if not self.folder:
            self.folder = scratch_folder("retinue-postgres-")
            self._run("initdb", "--username=retinue", "--auth=trust", "--encoding=UTF8", "--no-locale", "-N")
        if not self.running:
            options = f"-p {self.port} -h 127.0.0.1 -k {self.folder} -N 300 {'' if self.durable else '-F'}"
            self._run("pg_ctl", "start", "--wait", "--log", str(self.folder / "log"), "-o", options)
            self.running = True

    def stop(self, mode="fast"):
        if self.running:
            self._run("pg_ctl", "stop", "--wait", "--mode", mode)
            self.running = False

    def close(self):
        self.stop("immediate")
        if self.folder:
            shutil.rmtree(self.folder)

    def new_database(self):
        self.start()
        name = f"retinue_{next(self.numbers)}"
        with psycopg.connect(self.url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self.url(name)

    def _run(self, program, *args):
        debian = sorted(glob.glob("/usr/lib/postgresql/*/bin/pg_ctl"), reverse=True)
        folder = Path(find_program("pg_ctl", *debian, package="postgresql")).resolve().parent
        command = [folder / program, "-D", self.folder / "data", *args]
        done = subprocess.run(command, cwd=self.folder, capture_output=True, text=True, **unprivileged())
        assert done.returncode == 0, done.stdout + done.stderr


class Redis:
    def __init__(self):
        self.port, self.process = free_port(), None
        self.numbers = itertools.count(1)

    def url(self, number=0):
        return f"redis://127.0.0.1:{self.port}/{number}"

    def start(self):
        if self.process:
            return
        command = redis_command("--bind", "127.0.0.1", "--port", str(self.port), "--databases", "1000")
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, cwd="/")
        while self.process.poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self.port)) == 0:
                    return
            time.sleep(0.01)
        raise AssertionError(f"Redis did not start: {command}")

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.wait()
            self.process = None

    def flush(self, number=0):
        with redis.Redis.from_url(self.url(number)) as client:
            client.flushdb()

    def new_database(self):
        self.start()
        return self.url(next(self.numbers))


class Services:
    """Both, each started when it is first needed."""

    def __init__(self, durable=False):
        self.postgres, self.redis = Postgres(durable), Redis()

    def fresh(self):
        """The variables that give a server empty databases of its own."""
        return {
            "RETINUE_DATABASE_URL": self.postgres.new_database(),
            "RETINUE_REDIS_URL": self.redis.new_database(),
        }

    def close(self):
        self.redis.stop()
        self.postgres.close()
