"""The member of `make bench-neighbours`, who does all the harm they can, with a model of their own.

This is a process of its own, so that its work is not timed as the server's. It prints its model's address.
Then, for each number of seconds on stdin, it repeats the harms for that long and prints how that went.
"""

import asyncio
import contextlib
import json
import os
import sys
import time
from types import SimpleNamespace

from config.processes.supervisor import raise_open_file_limit
from tests.operations.support import (
    DEEPLY_NESTED_CALL,
    HANG_GIT,
    ODD_TREES,
    stalled_subscriber,
    upload_huge_skills,
)
from tests.support.product import ENDED, Client
from tests.support.scenarios import shell
from tests.support.scripted_model import ScriptedModel
from tests.support.scripts import call, script

MODEL = "members"
SECONDS_BETWEEN_HARMS = 1
PATIENCE = 120


async def huge_skills(member):
    await member.ended(await upload_huge_skills(member, 20, model=MODEL), PATIENCE)


async def nested_argument(member):
    session = await member.start("[[nested]]", model=MODEL, permission_level="ASK")
    await member.until(session, lambda state: state["phase"] in ("WAITING_APPROVAL", *ENDED), PATIENCE)


async def hanging_git(member):
    sessions = [await member.start("[[hang]]", model=MODEL) for _ in range(16)]
    await asyncio.sleep(1)
    await asyncio.gather(*(member.status("GET", f"/sessions/{pk}/patch") for pk in sessions * 4))
    for session in sessions:
        await member.ended(session, PATIENCE)


async def odd_folders(member):
    session = await member.start("[[odd]]", model=MODEL)
    await member.ended(session, PATIENCE)
    await member.status("DELETE", f"/sessions/{session}")


async def many_reads(member):
    await member.ended(await member.start("[[reads]]", model=MODEL), PATIENCE)


async def stalled_sockets(member):
    with contextlib.ExitStack() as sockets:
        for _ in range(100):
            sockets.enter_context(await stalled_subscriber(member, member.session_with_huge_message))
        await asyncio.sleep(3)


HARMS = {
    harm.__name__: harm
    for harm in (huge_skills, nested_argument, hanging_git, odd_folders, many_reads, stalled_sockets)
}


async def repeat(name, member, end, outcome):
    try:
        while time.monotonic() < end:
            await HARMS[name](member)
            outcome["done"].append(name)
            await asyncio.sleep(SECONDS_BETWEEN_HARMS)
    except Exception as error:
        outcome["faults"].append(f"The member's {name} did not finish: {error!r:.500}")


async def main(port, token, session_with_huge_message, *names):
    model = ScriptedModel(keep_bodies=False)
    script(model, "nested", DEEPLY_NESTED_CALL)
    script(model, "hang", shell(HANG_GIT))
    script(model, "odd", *(shell(f"mkdir {n}; cd {n}; {tree}") for n, tree in enumerate(ODD_TREES.values())))
    script(model, "reads", shell("seq 100000 > big"), [call("read_file", path="big")] * 2000)
    await model.start()
    print(model.url, flush=True)
    member = Client(SimpleNamespace(port=int(port), url=f"http://127.0.0.1:{port}"), token)
    member.session_with_huge_message = int(session_with_huge_message)
    async with member.http:
        while seconds := await asyncio.to_thread(sys.stdin.readline):
            end, outcome = time.monotonic() + float(seconds), {"done": [], "faults": []}
            await asyncio.gather(*(repeat(name, member, end, outcome) for name in names))
            print(json.dumps(outcome), flush=True)
    await model.stop()


if __name__ == "__main__":
    os.nice(19)  # a real member and their model would use processors of their own
    raise_open_file_limit()
    asyncio.run(main(*sys.argv[1:]))
