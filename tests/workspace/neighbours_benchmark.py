"""Times what one user waits for while another changes very many files or makes many private copies.

    python -m tests.workspace.neighbours_benchmark [CASE ...]

The model answers at once, so the whole of each time is Retinue's.
"""

import asyncio
import statistics
import sys
import tempfile
import time
from pathlib import Path

from config.processes.supervisor import raise_open_file_limit
from sessions_app.workspace.files.trees import temporary_tree
from tests.benchmarks.neighbours import time_sessions
from tests.support.product import Client, eventually
from tests.support.scenarios import commit_all, put, shell
from tests.support.scripted_model import Reply, ScriptedModel
from tests.support.scripts import call, lead, script, spawn, use
from tests.support.serving import serving

PATIENCE = 300
MAKE_FILES = "mkdir made; cd made; seq 30000 | split -l 1 -a 5"


def repository(folder, files):
    put(folder, {f"src/{n // 100}/{n}.py": f"value = {n}\n" * 500 for n in range(files)})
    commit_all(folder)
    return str(folder)


async def replies_beside(other, work):
    times, task = [], asyncio.create_task(work)
    while not task.done():
        times += await time_sessions(other, 1)
    await task
    return f"median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms, of {len(times)} replies"


async def many_files(model, busy, other, folder):
    script(model, "files", shell(MAKE_FILES))
    print("Alone:", await replies_beside(other, asyncio.sleep(2)))
    session = await busy.start("[[files]]", workspace=repository(folder / "files", 1))
    print(
        "Beside a command that makes 30,000 files:",
        await replies_beside(other, busy.answer(session, PATIENCE)),
    )
    print("Beside its undo:", await replies_beside(other, busy.post(f"/sessions/{session}/undo")))


async def many_merged(model, busy, other, folder):
    script(model, "files", shell(MAKE_FILES))
    lead(model, spawn("files", isolation="worktree"))
    session = await busy.start("[[lead]]", workspace=repository(folder / "merged", 1))
    print(
        "Beside a copy that does, and its merge:", await replies_beside(other, busy.answer(session, PATIENCE))
    )


async def write_among_copies(model, busy, other, folder):
    asked = {}

    @model.role
    async def writer(turn):
        asked.setdefault(turn.step, time.monotonic())
        if turn.step == 0:
            return use(*(spawn(f"idle:{n}", isolation="worktree") for n in range(20)))
        return use(call("write_file", path="new", content="new\n")) if turn.step == 1 else Reply("Done.")

    await busy.answer(await busy.start("[[writer]]", workspace=repository(folder / "large", 7000)), PATIENCE)
    print(f"A write just after 20 copies of 7,000 files are asked for: {1000 * (asked[2] - asked[1]):.0f} ms")


async def first_copy(model, busy, other, folder):
    async def seconds_for(name):
        workspace, began = repository(folder / name, 10), time.monotonic()
        await other.answer(await other.start(f"[[one:{name}]]", workspace=workspace), PATIENCE)
        return time.monotonic() - began

    script(model, "one", call("delegate", agent_type="worker", task="[[idle]]", isolation="worktree"))
    script(model, "fifty", [spawn(f"idle:{n}", isolation="worktree") for n in range(50)])
    await seconds_for("warm")
    print(f"A session with one isolated child, alone: {await seconds_for('alone'):.2f} s")
    folders = [repository(folder / f"crowd{n}", 3000) for n in range(4)]
    crowd = [await busy.start("[[fifty]]", workspace=each) for each in folders]
    await eventually(lambda: sum(turn.step for turn in model.turns_of("fifty")) >= len(crowd), PATIENCE)
    print(f"Beside another user's 200, in four workspaces: {await seconds_for('beside'):.2f} s")
    for session in crowd:
        await busy.answer(session, PATIENCE)


CASES = {case.__name__: case for case in (many_files, many_merged, write_among_copies, first_copy)}


async def measure(folder, names):
    model = ScriptedModel()
    script(model, "idle")
    await model.start()
    async with serving(folder, model) as server:
        busy, other = [Client(server, await server.token(name, admin=True)) for name in ("bo", "ada")]
        async with busy.http, other.http:
            await other.ask("Hello")
            for name in names:
                await CASES[name](model, busy, other, folder)
    await model.stop()


if __name__ == "__main__":
    raise_open_file_limit()
    with temporary_tree(Path(tempfile.gettempdir())) as scratch:
        asyncio.run(measure(scratch, sys.argv[1:] or CASES))
