"""Times one user's one-reply sessions on a quiet server, and beside a member who does all the harm they can.

The model answers at once, so the whole of each time is Retinue's. Quiet and hostile rounds alternate, so
that other load on the machine falls on both. Each harm is repeated for as long as a hostile round is timed,
so that the slowest one does not end up being timed alone.
"""

import argparse
import asyncio
import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from sessions_app.workspace.files.trees import temporary_tree
from tests.support.commands import children
from tests.support.product import ENDED, Client, alive
from tests.support.scripted_model import ScriptedModel
from tests.support.serving import run_in, serving, store_messages

from .harms import HARMS, MODEL, PATIENCE

PAUSE_SECONDS = 0.05
MOST_SLOWDOWN = 2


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
        member.stdin.write(f"{self.seconds}\n".encode())
        self.hostile += await time_sessions(other, self.seconds)
        outcome = json.loads(await member.stdout.readline())
        self.done.update(outcome["done"])
        self.faults += outcome["faults"]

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


async def start_member(server, harms):
    client = Client(server, await server.token("bo"))
    async with client.http:
        session = await client.start(None)
    await store_messages(server, session, 2, 4_000_000)
    command = [sys.executable, "-m", f"{__package__}.harms", str(server.port), client.token, str(session)]
    pipe = asyncio.subprocess.PIPE
    member = await asyncio.create_subprocess_exec(*command, *harms, stdin=pipe, stdout=pipe)
    url = (await member.stdout.readline()).decode().strip()
    stored = {"alias": MODEL, "provider": "openai", "name": "scripted", "base_url": url}
    await run_in(server, f"ModelConfig(**{stored!r}).save()")
    return member


async def measure(folder, rounds, count):
    model = ScriptedModel(keep_bodies=False)
    await model.start()
    async with serving(folder, model) as server:
        other, member = Client(server, await server.token("ada")), await start_member(server, rounds.harms)
        async with other.http:
            await other.ask("Hello")
            processes = [*children(server, "worker"), *children(server, "web")]
            for _ in range(count):
                await rounds.run_both(other, member)
        member.stdin.close()
        await member.wait()
        if not all(map(alive, processes)):
            rounds.faults.append(f"A process of the server has ended:\n{server.log.read_text()[-4000:]}")
    await model.stop()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--harms", nargs="+", choices=HARMS, default=list(HARMS), help="default: all at once")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=6, help="for which each half of a round is timed")
    options = parser.parse_args()
    rounds = Rounds(options.harms, options.seconds)
    with temporary_tree(Path(tempfile.gettempdir())) as folder:
        try:
            asyncio.run(measure(folder, rounds, options.rounds))
        finally:
            is_met = rounds.report()
    sys.exit(not is_met)


if __name__ == "__main__":
    main()
