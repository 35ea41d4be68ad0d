"""Reaching into a server that a test has started."""

import contextlib
import re
import resource
import textwrap
from pathlib import Path

import aiohttp

from tests.support.commands import children
from tests.support.product import Server

PRELUDE = """
from django.contrib.auth.models import User
from sessions_app.actions.messages import new_message
from sessions_app.models import *
from sessions_app.store.tx import transact
"""


@contextlib.asynccontextmanager
async def serving(folder, model, *options, **variables):
    server = Server(folder, model.url)
    server.env |= {name: str(value) for name, value in variables.items()}
    try:
        await server.skip_migrating().start(*options)
        yield server
    finally:
        await server.crash()


async def run_in(server, code):
    """Run Python beside the server, with its settings."""
    done = await server.command("shell", "--no-imports", "-c", PRELUDE + textwrap.dedent(code))
    assert done.returncode == 0, done.stderr
    return done.stdout


async def store_messages(server, session, count, characters):
    """As a worker would, with their frames announced, but with no model to wait for."""
    code = f"""
        for n in range({count}):
            with transact({session}) as tx:
                session = tx.session({session})
                tx.show(session, new_message(tx, session, Role.USER, f"{{n}} ".ljust({characters}, "x")))
    """
    await run_in(server, code)


@contextlib.contextmanager
def memory_cap(server, megabytes):
    """The web process may grow by this much, and is stopped by the kernel well past it."""
    [process] = children(server, "web")

    def status(name):
        return int(re.search(rf"{name}:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) >> 10

    Path(f"/proc/{process.pid}/clear_refs").write_text("5")  # forgets the peak so far
    before, limits = status("VmRSS"), process.rlimit(resource.RLIMIT_DATA)
    process.rlimit(resource.RLIMIT_DATA, ((status("VmData") + megabytes + 300) << 20, limits[1]))
    try:
        yield
    finally:
        process.rlimit(resource.RLIMIT_DATA, limits)
    growth = status("VmHWM") - before
    print(f"The web process grew by {growth} MiB.")
    assert growth < megabytes


@contextlib.asynccontextmanager
async def browser(server, user):
    """A client that is signed in by cookie."""
    link = (await server.command("link", user)).stdout.split()[-1]
    async with aiohttp.ClientSession(server.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        async with http.get(link[link.index("/link/") :], allow_redirects=False) as response:
            assert response.status == 302
        yield http
