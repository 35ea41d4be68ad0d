"""No user can hurt the others."""

import asyncio
from pathlib import Path

import pytest

from sessions_app.workspace.files.trees import remove_tree
from tests.operations.support import DEEPLY_NESTED_CALL, HANG_GIT, ODD_TREES, upload_huge_skills
from tests.support.product import ENDED, Client
from tests.support.scenarios import ran, shell
from tests.support.scripts import call, lead, script, spawn

PATIENCE = 10  # seconds, for what takes well under one on a quiet server


@pytest.fixture
async def neighbour(alone, tmp_path):
    """An ordinary user of `alone`'s server, which this starts."""
    client = Client(alone.server, await alone.server.token("bo"))
    await alone.server.start()
    yield client
    await client.http.close()
    await alone.server.crash()
    for data in (*tmp_path.glob("*/workspaces"), *tmp_path.glob("*/tracking")):
        remove_tree(data)  # some are too deep for pytest to remove


async def test_skills_with_huge_headers_hold_nobody_else_up(alone, neighbour):
    await upload_huge_skills(neighbour, 60)
    await asyncio.sleep(1)
    assert await alone.answer(await alone.start("Hello"), PATIENCE) == "ok"


async def test_a_deeply_nested_argument_in_an_approval_stops_nobodys_subagents(alone, neighbour, model):
    script(model, "odd", DEEPLY_NESTED_CALL)
    odd = await neighbour.start("[[odd]]", permission_level="ASK")
    await neighbour.until(odd, lambda state: state["phase"] in ("WAITING_APPROVAL", *ENDED))
    script(model, "child")
    lead(model, spawn("child"))
    assert await alone.answer(await alone.start("[[lead]]"), PATIENCE) == "seen 1"


async def test_repositories_that_make_git_hang_hold_nobody_else_up(alone, neighbour, model, workspace):
    script(model, "damage", shell(HANG_GIT))
    for n in range(20):
        await neighbour.start(f"[[damage:{n}]]")
    await asyncio.sleep(4)
    script(model, "writer", call("write_file", path="new.txt", content="new\n"))
    await alone.answer(await alone.start("[[writer]]"), PATIENCE)
    assert (workspace / "new.txt").exists()


@pytest.mark.parametrize("kind", ["long path", "deep folders"])
async def test_odd_folders_cost_nobody_their_backup(alone, neighbour, model, tmp_path, kind):
    session = await ran(alone, model, call("write_file", path="keep.txt", content="kept\n"), workspace=None)
    await ran(neighbour, model, shell(f"echo '*' > .gitignore; {ODD_TREES[kind]}"))
    server, file = alone.server, str(tmp_path / "backup.tar.gz")
    backup = await server.command("backup", file)
    assert backup.returncode == 0, backup.stderr[-300:]

    await server.crash()
    server.home.rename(tmp_path / "lost")
    restore = await server.command("restore", file)
    assert restore.returncode == 0, restore.stderr[:300]
    await server.start()
    assert Path((await alone.get(session))["workspace"], "keep.txt").read_text() == "kept\n"


async def test_prune_removes_odd_folders(alone, neighbour, model):
    for command in ODD_TREES.values():
        await ran(neighbour, model, shell(command))
    done = await alone.server.command("prune", "--days", "0")
    assert (done.stdout, done.stderr) == (f"Sessions deleted: {len(ODD_TREES)}\n", "")
    assert [*alone.server.home.glob("workspaces/*"), *alone.server.home.glob("tracking/*")] == []
