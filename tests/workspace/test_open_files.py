"""Whose a change is while a command that goes on running still has the file open."""

import asyncio
import subprocess
from contextlib import asynccontextmanager

import pytest

from sessions_app.workspace.tracking.call_records import CallRecord
from sessions_app.workspace.tracking.commands import TrackedCommand
from sessions_app.workspace.types.outcomes import outcome


@asynccontextmanager
async def holding_log_open(team):
    workspace, proceed = team.workspace.opened, asyncio.Event()
    record = CallRecord(workspace.home, "a", "k")
    command = TrackedCommand(workspace, record, workspace.folder, sandboxed=True, may_write=True)

    async def execute(spawn):
        script = "exec 3>> log; echo 1 >&3; sleep 0.2; : > ready; read line"
        with spawn(["sh", "-c", script], cwd=team.root, stdin=subprocess.PIPE) as process:
            await proceed.wait()
            process.stdin.close()
        return outcome("")

    running = asyncio.create_task(command.run(execute))
    await team.until("ready")
    try:
        yield command
    finally:
        proceed.set()
        await running


async def is_log_uncertain(command):
    return {change["path"]: change["uncertain"] for change in await command.changes_so_far()}["log"]


async def test_a_write_of_the_users_is_uncertain_in_the_very_next_record(team):
    async with holding_log_open(team) as command:
        assert not await is_log_uncertain(command)
        with open(team.root / "log", "a") as log:
            log.write("mine\n")
        assert await is_log_uncertain(command)
    await team.undo("a")
    assert "mine\n" in team.read("log")


@pytest.mark.parametrize("is_asked_again", [True, False])
async def test_a_writer_that_shows_only_when_it_closes_makes_earlier_records_uncertain(team, is_asked_again):
    async with holding_log_open(team) as command:
        with open(team.root / "log", "a", buffering=1) as log:
            log.write("mine\n")
            await command.changes_so_far()
        assert not is_asked_again or await is_log_uncertain(command)
        await asyncio.sleep(0.1)  # inotify counts two closes as one unless it is read between them
    assert [kept["path"] for kept in (await team.undo("a"))["kept"]] == ["log"]
    assert team.read("log") == "1\nmine\n"
