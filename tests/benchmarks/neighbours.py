"""Times one user's one-reply sessions on a quiet server, and beside a member who does all the harm they can.

The model answers at once, so the whole of each time is Retinue's. Quiet and hostile rounds alternate, so
that other load on the machine falls on both. Each harm is repeated for as long as a hostile round is timed,
so that the slowest one does not end up being timed alone.
"""

import argparse
import asyncio
import contextlib
import statistics
import sys
import tempfile
import time
from collections import Counter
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
from tests.support.product import ENDED, Client, alive
from tests.support.scenarios import shell
from tests.support.scripted_model import ScriptedModel
from tests.support.scripts import call, script
from tests.support.serving import serving, store_messages

PAUSE_SECONDS = 0.05
SECONDS_BETWEEN_HARMS = 1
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


async def time_sessions(client, seconds):
    """Run sessions one after another for that long. Returns the milliseconds that each took."""
    times, end = [], time.monotonic() + seconds
    async with client.socket() as socket, asyncio.timeout(seconds + PATIENCE):
        while time.monotonic() < end:
            socket.frames.clear()
            began, session = time.perf_counter(), await client.start("Hello")
            while not (ended := set(ENDED) & set(socket.phases(session))):
                socket.arrived.clear()
                await socket.arrived.wait()
            times.append(1000 * (time.perf_counter() - began))
            assert ended == {"COMPLETED"}
            await asyncio.sleep(PAUSE_SECONDS)
    return times


class Rounds:
    """Runs the rounds, and keeps what they have measured even if a later one fails."""

    def __init__(self, harms, seconds):
        self.harms, self.seconds = harms, seconds
        self.quiet, self.hostile, self.done, self.faults = [], [], Counter(), []

    async def run_both(self, other, member):
        self.quiet += await time_sessions(other, self.seconds)
        end = time.monotonic() + self.seconds
        async with asyncio.TaskGroup() as group:
            for harm in self.harms:
                group.create_task(self._repeat(harm, member, end))
            self.hostile += await time_sessions(other, self.seconds)

    async def _repeat(self, harm, member, end):
        try:
            while time.monotonic() < end:
                await harm(member)
                self.done[harm.__name__] += 1
                await asyncio.sleep(SECONDS_BETWEEN_HARMS)
        except Exception as error:
            self.faults.append(f"The member's {harm.__name__} did not finish: {error!r:.500}")

    def report(self):
        """Print the figures, and return whether the target is met."""
        print("Harms done:", ", ".join(f"{name} {count}" for name, count in self.done.items()))
        for fault in self.faults:
            print(fault)
        if not self.hostile:
            return False
        for name, times in (("Quiet", self.quiet), ("Beside the member", self.hostile)):
            median, slow = statistics.median(times), sorted(times)[len(times) * 95 // 100]
            spread = f"median {median:.1f} ms, 95% within {slow:.1f}, worst {max(times):.1f}"
            print(f"{name}: {spread}, of {len(times)}")
        slowdown = statistics.median(self.hostile) / statistics.median(self.quiet)
        print(f"The median is {slowdown:.2f} times the quiet one. The target is at most {MOST_SLOWDOWN}.")
        return slowdown <= MOST_SLOWDOWN and not self.faults


async def measure(folder, rounds, count):
    model = ScriptedModel()
    script(model, "nested", DEEPLY_NESTED_CALL)
    script(model, "hang", shell(HANG_GIT))
    script(model, "odd", *(shell(f"mkdir {n}; cd {n}; {tree}") for n, tree in enumerate(ODD_TREES.values())))
    script(model, "reads", shell("seq 100000 > big"), [call("read_file", path="big")] * 2000)
    await model.start()
    async with serving(folder, model) as server:
        other, member = [Client(server, await server.token(name)) for name in ("ada", "bo")]
        async with other.http, member.http:
            member.session_with_huge_message = await member.start(None)
            await store_messages(server, member.session_with_huge_message, 2, 4_000_000)
            await other.ask("Hello")
            processes = [*children(server, "worker"), *children(server, "web")]
            for _ in range(count):
                await rounds.run_both(other, member)
        if not all(map(alive, processes)):
            rounds.faults.append(f"A process of the server has ended:\n{server.log.read_text()[-4000:]}")
    await model.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--harms", nargs="+", choices=HARMS, default=list(HARMS), help="default: all at once")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=6, help="for which each half of a round is timed")
    options = parser.parse_args()
    raise_open_file_limit()
    rounds = Rounds([HARMS[name] for name in options.harms], options.seconds)
    with temporary_tree(Path(tempfile.gettempdir())) as folder:
        try:
            asyncio.run(measure(folder, rounds, options.rounds))
        finally:
            is_met = rounds.report()
    sys.exit(not is_met)


main()
