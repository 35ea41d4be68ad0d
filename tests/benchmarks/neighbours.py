"""Times one user's one-reply sessions on a quiet server, and beside a member who does all the harm they can.

The model answers at once, so the whole of each time is Retinue's. Quiet and hostile rounds alternate, so
that other load on the machine falls on both.
"""

import argparse
import asyncio
import contextlib
import statistics
import sys
import tempfile
import time
from pathlib import Path

from config.processes.supervisor import raise_open_file_limit
from sessions_app.workspace.files.trees import temporary_tree
from tests.operations.support import (
    DEEPLY_NESTED_CALL,
    HANG_GIT,
    ODD_TREES,
    stalled_subscriber,
    upload_huge_skills,
)
from tests.support.commands import children
from tests.support.product import ENDED, Client
from tests.support.scenarios import shell
from tests.support.scripted_model import ScriptedModel
from tests.support.scripts import call, script
from tests.support.serving import serving, store_messages

PAUSE_SECONDS = 0.05
PATIENCE = 120
MOST_SLOWDOWN = 2


async def huge_skills(member):
    await member.ended(await upload_huge_skills(member, 20), PATIENCE)


async def nested_argument(member):
    session = await member.start("[[nested]]", permission_level="ASK")
    await member.until(session, lambda state: state["phase"] in ("WAITING_APPROVAL", *ENDED), PATIENCE)


async def hanging_git(member):
    sessions = [await member.start("[[hang]]") for _ in range(16)]
    await asyncio.sleep(1)
    await asyncio.gather(*(member.status("GET", f"/sessions/{pk}/patch") for pk in sessions * 4))
    for session in sessions:
        await member.ended(session, PATIENCE)


async def odd_folders(member):
    session = await member.start("[[odd]]")
    await member.ended(session, PATIENCE)
    await member.status("DELETE", f"/sessions/{session}")


async def many_reads(member):
    await member.ended(await member.start("[[reads]]"), PATIENCE)


async def stalled_sockets(member):
    with contextlib.ExitStack() as sockets:
        for _ in range(100):
            sockets.enter_context(await stalled_subscriber(member, member.session_with_huge_message))
        await asyncio.sleep(3)


HARMS = {
    harm.__name__: harm
    for harm in (huge_skills, nested_argument, hanging_git, odd_folders, many_reads, stalled_sockets)
}


async def time_sessions(client, until):
    """Run sessions one after another until that task ends. Returns the milliseconds that each took."""
    times = []
    async with client.socket() as socket, asyncio.timeout(2 * PATIENCE):
        while not until.done():
            socket.frames.clear()
            began, session = time.perf_counter(), await client.start("Hello")
            while not (ended := set(ENDED) & set(socket.phases(session))):
                socket.arrived.clear()
                await socket.arrived.wait()
            times.append(1000 * (time.perf_counter() - began))
            assert ended == {"COMPLETED"}
            await asyncio.sleep(PAUSE_SECONDS)
    await until
    return times


async def measure(folder, harms, rounds):
    model = ScriptedModel()
    script(model, "nested", DEEPLY_NESTED_CALL)
    script(model, "hang", shell(HANG_GIT))
    script(model, "odd", *(shell(f"mkdir {n}; cd {n}; {tree}") for n, tree in enumerate(ODD_TREES.values())))
    script(model, "reads", shell("seq 100000 > big"), [call("read_file", path="big")] * 2000)
    await model.start()
    async with serving(folder, model) as server:
        other, member = [Client(server, await server.token(name)) for name in ("ada", "bo")]
        member.session_with_huge_message = await member.start(None)
        await store_messages(server, member.session_with_huge_message, 2, 4_000_000)
        await other.ask("Hello")
        processes, quiet, hostile = [*children(server, "worker"), *children(server, "web")], [], []
        for _ in range(rounds):
            quiet += await time_sessions(other, asyncio.create_task(asyncio.sleep(4)))
            hostile += await time_sessions(other, asyncio.gather(*(harm(member) for harm in harms)))
        assert all(process.is_running() for process in processes), server.log.read_text()
        await asyncio.gather(other.http.close(), member.http.close())
    await model.stop()
    return quiet, hostile


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--harms", nargs="+", choices=HARMS, default=list(HARMS), help="default: all at once")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    raise_open_file_limit()
    with temporary_tree(Path(tempfile.gettempdir())) as folder:
        quiet, hostile = asyncio.run(measure(folder, [HARMS[name] for name in options.harms], options.rounds))
    for name, times in (("Quiet", quiet), ("Beside the member", hostile)):
        slow = statistics.quantiles(times, n=20, method="inclusive")[-1]
        spread = f"median {statistics.median(times):.1f} ms, 95% within {slow:.1f}, worst {max(times):.1f}"
        print(f"{name}: {spread}, of {len(times)}")
    slowdown = statistics.median(hostile) / statistics.median(quiet)
    print(f"The median is {slowdown:.2f} times the quiet one. The target is at most {MOST_SLOWDOWN}.")
    sys.exit(slowdown > MOST_SLOWDOWN)


main()
