"""Existing agent frameworks as benchmark `System`s, each run by a driver in `peers/`."""

from __future__ import annotations

import asyncio
import contextlib
import json
import os
import uuid
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path

from tests.support.scripted_model import Call, Json

from .workloads import System

DRIVERS = Path(__file__).with_name("peers")
START_SECONDS = 120
# Drivers inherit only these, so no proxy, API key or tracing setting reaches a framework.
INHERITED = ("PATH", "HOME", "LANG", "TMPDIR", "LD_LIBRARY_PATH", "PYTHONDONTWRITEBYTECODE")


@dataclass(frozen=True)
class Peer:
    driver: str
    durable: bool  # it needs a database
    spawn: Callable[[str], Call] = lambda task: Call("run_child", {"task": task})
    read: Callable[[str], Call] = lambda path: Call("read_file", {"path": path})


PEERS = {
    "langgraph": Peer("langgraph_pg.py", durable=True),
    "dbos": Peer("dbos_pg.py", durable=True),
    "agents-sdk": Peer("agents_sdk.py", durable=False),
    "floor": Peer("floor.py", durable=False),
    "deepagents": Peer(
        "deepagents_pg.py",
        durable=True,
        spawn=lambda task: Call("task", {"description": task, "subagent_type": "general-purpose"}),
        read=lambda path: Call("read_file", {"file_path": f"/{path}"}),
    ),
}


class RunningPeer:
    """A driver process that has said `ready`."""

    def __init__(self, peer: Peer, process: asyncio.subprocess.Process, pids: list[int]) -> None:
        assert process.stdin and process.stdout
        self._peer, self._pids = peer, pids
        self._stdin, self._stdout = process.stdin, process.stdout
        self._waiting: dict[str, asyncio.Future[Json]] = {}

    def spawn(self, task: str) -> Call:
        return self._peer.spawn(task)

    def wait(self) -> None:
        return None

    def read(self, path: str) -> Call:
        return self._peer.read(path)

    def pids(self) -> list[int]:
        return self._pids

    async def ask(self, prompt: str) -> str:
        if self._stdout.at_eof():
            raise RuntimeError(f"{self._peer.driver} has exited")
        id = uuid.uuid4().hex
        waiter = self._waiting[id] = asyncio.get_running_loop().create_future()
        self._stdin.write(json.dumps({"id": id, "prompt": prompt}).encode() + b"\n")
        reply = await waiter
        if "error" in reply:
            raise RuntimeError(f"{self._peer.driver}: {reply['error']}")
        return str(reply["answer"])

    async def listen(self) -> None:
        """Hand each reply to its `ask`, and fail the rest when the output ends."""
        try:
            async for line in self._stdout:
                reply = json.loads(line)
                self._settle(reply["id"], reply)
        finally:
            for id in list(self._waiting):
                self._settle(id, {"error": "it stopped answering"})

    def _settle(self, id: str, reply: Json) -> None:
        waiter = self._waiting.pop(id)
        if not waiter.cancelled():
            waiter.set_result(reply)


@contextlib.asynccontextmanager
async def running_peer(
    name: str,
    python: str | Path,
    model_url: str,
    workspace: str | Path,
    database_url: str | None = None,
    database_pid: int | None = None,
) -> AsyncIterator[System]:
    """Run a peer on `python`, which has `peers/requirements.txt` installed.

    `database_pid` is PostgreSQL's postmaster, whose CPU and memory count towards a durable peer.
    Use a new database each time: DBOS resumes whatever an earlier run left unfinished.
    """
    peer = PEERS[name]
    command = [python, DRIVERS / peer.driver, model_url, workspace]
    database_pids = []
    if peer.durable:
        if database_url is None or database_pid is None:
            raise ValueError(f"{name} needs a database URL and pid")
        command.append(database_url)
        database_pids.append(database_pid)
    process = await asyncio.create_subprocess_exec(
        *command,
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        env={key: os.environ[key] for key in INHERITED if key in os.environ},
        limit=1 << 24,
    )
    try:
        assert process.stdout
        if await asyncio.wait_for(process.stdout.readline(), START_SECONDS) != b"ready\n":
            raise RuntimeError(f"{peer.driver} did not start; see its stderr")
        system = RunningPeer(peer, process, [process.pid, *database_pids])
        listener = asyncio.create_task(system.listen())
        try:
            yield system
        finally:
            listener.cancel()
    finally:
        with contextlib.suppress(ProcessLookupError):
            process.kill()
        await process.wait()
