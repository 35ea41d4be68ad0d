"""What a cluster still has of work that is over."""

import asyncio
import contextlib
import time

import psutil

SETTLE_SECONDS = 15  # copies are removed, and processes killed, just after their subagent has ended
KEPT_COPIES = """
    SELECT s.copy FROM subagents_app_subagentexecution e JOIN sessions_app_session s ON s.id = e.child_id
    WHERE e.merge::json->>'state' IN ('HELD', 'CONFLICT', 'SHELVED')
"""
RUNNING_COMMANDS = "SELECT session_id, text FROM sessions_app_command WHERE ending = ''"


async def find(cluster):
    """The processes and the private copies that should be gone."""
    return await _settled(_processes, cluster), await _settled(_copies, cluster)


async def after_stopping(cluster):
    """The processes that outlive a stopped cluster. A helper ends only once it sees its input closed."""

    async def every_process(cluster):
        return _described(cluster.processes(), lambda process: True)

    return await _settled(every_process, cluster)


def copies_on_disk(folder):
    return list(folder.glob("*/home/tracking/*/private/*"))


async def _settled(search, cluster):
    deadline = time.monotonic() + SETTLE_SECONDS
    while (found := await search(cluster)) and time.monotonic() < deadline:
        await asyncio.sleep(0.2)
    return found


def _described(processes, wanted):
    found = []
    for process in processes:
        with contextlib.suppress(psutil.Error):
            if wanted(process):
                found.append(f"{process.pid} {' '.join(process.cmdline())[-100:]}")
    return found


async def _processes(cluster):
    rows = await cluster.ask(RUNNING_COMMANDS)
    listed = [f"session {session} still lists {text!r}" for session, text in rows]
    return listed + _described(cluster.processes(), lambda process: "workspaces" in process.cwd())


async def _copies(cluster):
    kept = {name for (name,) in await cluster.ask(KEPT_COPIES)}
    return [str(path) for path in copies_on_disk(cluster.folder) if path.name not in kept]
