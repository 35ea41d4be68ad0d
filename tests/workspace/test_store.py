"""A workspace's store: its migrations, and waiting for its lock."""

import asyncio
import sqlite3
import sys
import tarfile
from contextlib import closing
from pathlib import Path

import pytest

from sessions_app.workspace.tracking import edit_log, schema
from sessions_app.workspace.tracking.net_changes import net_changes
from sessions_app.workspace.tracking.store import Busy, open_store
from sessions_app.workspace.types import WorkspaceError
from tests.support.product import eventually
from tests.workspace.support import Team


@pytest.fixture
def old(tmp_path):
    """The project and records that `record_old_store.py` left with release 0.1.0."""
    with tarfile.open(Path(__file__).with_name("store-0.1.0.tar.gz")) as archive:
        archive.extractall(tmp_path, filter="fully_trusted")
    team = Team(tmp_path)
    next(team.data.glob("state/*")).rename(team.workspace.opened.home)
    return team


async def test_the_changes_of_release_0_1_0_are_shown_undone_and_redone(old):
    changes = await old.workspace.opened.locked(
        lambda store: net_changes(store, edit_log.of_authors(store, ["a", "b"]))
    )
    assert [(c["author"], c["path"], c["type"]) for c in changes] == [
        ("a", "d/new", "CREATED"),
        ("a", "f", "MODIFIED"),
        ("b", "f", "MODIFIED"),
        ("b", "gone", "DELETED"),
    ]
    assert b"+one\n+two\n" in await old.patch("a", "b")
    assert (await old.undo("a"))["paths"] == ["d/new", "f"] and old.read("f") == "1\ntwo\n3\n"
    await old.redo()
    await old.agent("a").shell("sed -i s/3/three/ f")
    await old.undo("a", "b")
    assert (old.read("f"), old.read("gone")) == ("1\n2\n3\n", "x\n") and not (old.root / "d").exists()


async def test_a_command_that_release_0_1_0_lost_is_settled_and_spares_ignored_files(old):
    settled = await old.workspace.settle(key="cut", author="lost")
    assert {change["path"] for change in settled["changes"]} <= {"half"} and settled["failed"]
    await old.undo("lost", include_uncertain=True)
    assert old.read(".env") == "x\n" and old.read("cache/kept") == "x\n" and old.git("log")


async def test_a_copy_of_release_0_1_0_is_merged_and_undone(old):
    assert (await old.workspace.merge(key="m", author="c", copy="c"))["merge"]["state"] == "MERGED"
    assert old.read("from-copy") == "x\n"
    assert (await old.undo("c"))["paths"] == ["from-copy"]


def test_a_migration_that_fails_leaves_the_database_as_it_was(old, monkeypatch):
    home = old.workspace.opened.home
    monkeypatch.setattr(
        schema, "MIGRATIONS", [schema.MIGRATIONS[0], f"{schema.MIGRATIONS[1]} SELECT nonsense"]
    )
    with pytest.raises(sqlite3.Error), open_store(home):
        pass
    with closing(sqlite3.connect(home / "ledger.sqlite3")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        assert len(database.execute("SELECT * FROM edits").fetchone()) == 8


async def test_records_from_a_newer_release_are_refused(team):
    with open_store(team.workspace.opened.home) as store:
        store.sql("PRAGMA user_version = 999")
    with pytest.raises(WorkspaceError, match="newer Retinue"):
        await team.patch("a")


async def test_locked_workspaces_hold_up_no_other_and_a_cancel_ends_the_wait(team, tmp_path):
    def waiting_threads():
        return sum(frame.f_code.co_name == "open_store" for frame in sys._current_frames().values())

    with open_store(team.workspace.opened.home):
        requests = [asyncio.create_task(Team(team.base).patch("a")) for _ in range(64)]
        await eventually(lambda: waiting_threads() >= 64)
        await Team(tmp_path / "other").agent().write("f", "x")
        for request in requests:
            request.cancel()
        await eventually(lambda: waiting_threads() == 0)
        team.workspace.opened.patience = 0.05
        with pytest.raises(Busy):
            await team.patch("a")


async def test_a_pipe_for_an_index_holds_nothing_up(team, agent):
    async with asyncio.timeout(25):
        await agent.shell("git init -q; echo x > .gitignore; touch x; mkfifo .git/index")
        await agent.shell("echo > x; touch y")
        await agent.write("z", "")
    assert list(agent.changes) == [".gitignore", "y", "z"]
