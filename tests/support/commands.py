"""Short ways to look at a server's processes and at what its commands say."""

import asyncio
import contextlib

import psutil

from tests.support.product import alive, tree


def children(server, word):
    """The live children of `serve` with that word in their command line."""
    found = []
    for process in psutil.Process(server.serve.pid).children():
        with contextlib.suppress(psutil.Error):
            if alive(process) and word in " ".join(process.cmdline()).split():
                found.append(process)
    return found


def embedded_redis(parent):
    return [member for member in tree(parent) if alive(member) and member.name().endswith("-server")]


def use_embedded(server):
    for name in ("RETINUE_DATABASE_URL", "RETINUE_REDIS_URL"):
        server.env.pop(name, None)


async def exit_code(process, seconds=30):
    return await asyncio.to_thread(process.wait, seconds)


async def refusal(server, *args):
    """What a command says as it fails, which must be a single line."""
    done = await server.command(*args)
    assert (done.returncode, len(done.stderr.splitlines())) == (1, 1), done.stderr
    return done.stderr
