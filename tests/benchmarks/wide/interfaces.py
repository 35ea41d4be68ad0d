"""Each interface on large data, and the start of each command."""

import statistics
from itertools import pairwise

from tests.support.scripts import call, is_error, script

from .file_changes import make_repository
from .stopwatch import median_ms, stopwatch


async def lists(system, model, scale):
    """On a session with 1,000 children and 2,000 messages."""
    client, children = system.client, 1000 * scale
    session = await client.start(f"[[lead:{children} quick]]", model="load")
    await client.answer(session, 600)
    rest, last_page = f"/api/v1/sessions/{session}", f"?limit=1000&offset={children - 1000}"
    paths = {
        "rest_sessions": "/api/v1/sessions?limit=1000",
        "rest_session": rest,
        "rest_messages": f"{rest}/messages{last_page}",
        "rest_subagents": f"{rest}/subagents{last_page}",
        "rest_file_changes": f"{rest}/file-changes",
        "page_home": "/",
        "page_session": f"/sessions/{session}/",
        "admin_dashboard": "/admin/",
        "admin_sessions": "/admin/sessions_app/session/",
        "admin_executions": "/admin/subagents_app/subagentexecution/",
    }
    async with stopwatch(client) as watch:
        await watch.get(**paths)
        await watch.replay(session)
    return {"children": children} | watch.figures


async def repository(system, model, scale):
    """From the end of the reply that makes a call to the start of the request that has its result."""
    await make_repository(system.client.workspace, files := 10_000 * scale)
    nothing = call("shell", command="true")
    steps = [("first_shell", nothing), *[("shell", nothing)] * 7]
    steps += [
        ("grep", call("grep", pattern=r"function_9999_3\b")),
        ("glob", call("glob", pattern="*99.py")),
    ] * 5
    steps += [
        (
            "worktree_spawn",
            call("spawn_subagent", agent_type="worker", task="[[child]]", isolation="worktree"),
        )
    ]
    script(model, "prober", *(step for _, step in steps))
    await system.client.answer(await system.client.start("[[prober]]"), 600)
    turns = model.turns_of("prober")[: len(steps)] + model.turns_of("child")[:1]
    session = system.client.sessions[-1]
    assert not any(is_error(message["content"]) for message in await system.client.items(session, "messages"))
    gaps = {}
    for (name, _), (before, after) in zip(steps, pairwise(turns), strict=True):
        gaps.setdefault(f"{name}_ms", []).append((after.started - before.ended) * 1000)
    return {"files": files} | {name: statistics.median(spans) for name, spans in gaps.items()}


async def commands(system, model, scale):
    """`run` is one reply, from the command's start to its exit."""
    server = system.client.server

    async def command(*args):
        assert (await server.command(*args)).returncode == 0

    async def run():
        await command("run", "Hello.", "--workspace", str(system.client.workspace))

    figures = {
        "help_ms": await median_ms(lambda: command("--help")),
        "run_beside_serve_ms": await median_ms(run),
    }
    starts = []
    for _ in range(3):
        await server.crash()
        starts.append(await median_ms(server.start, 1))
    await server.crash()
    return figures | {"serve_ms": statistics.median(starts), "run_alone_ms": await median_ms(run)}
