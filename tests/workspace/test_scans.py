"""Commands that have no witness: their changes are found by scans, and are uncertain."""

import asyncio

import pytest

from sessions_app.workspace.tracking import commands, snapshot
from tests.workspace.support import WAITS


@pytest.fixture(params=["no sandbox", "no listener"])
def agent(request, team, monkeypatch):
    monkeypatch.setattr(commands, "can_watch", lambda: False)
    return team.agent(access="FULL" if request.param == "no sandbox" else "READ_WRITE")


async def test_uncertain_changes_are_kept_unless_they_are_included(team, agent):
    team.write({".gitignore": ".env\n", ".env": "a secret\n", "f": "1\n"})
    team.commit()
    start = team.tree(), team.git("log")
    await agent.write("certain", "x\n")
    await agent.write("both", "x\n")
    await agent.shell(
        "echo y > both; echo 2 >> f; mv .env moved; git -c user.name=A -c user.email=a@b commit -qm M f"
    )
    assert {path: change["uncertain"] for path, change in agent.changes.items()} == {
        "certain": False,
        "both": True,
        "f": True,
    }
    touched = await team.undo("a")
    assert touched["paths"] == ["certain"]
    assert [kept["path"] for kept in touched["kept"]] == [".env", ".git", "both", "f"]
    assert (await team.undo("a", include_uncertain=True))["kept"] == []
    assert (team.tree(), team.git("log")) == start and team.git("status", "--short") == ""


async def test_changes_whose_authors_are_known_are_not_the_commands(team, agent):
    team.write({"before": ""})
    command = asyncio.create_task(agent.shell(f"touch started; {WAITS}"))
    await team.until("started")
    await team.agent("b").write("go", "")
    await command
    team.write({"between": ""})
    await agent.shell("true")
    assert list(agent.changes) == ["started"]


async def test_many_changed_files_are_all_found(team, agent):
    team.write({f"p{n // 100}/{'long_' * (n % 7)}{n}": "a\n" for n in range(1100)})
    await agent.shell("sed -i s/a/b/ p[0-4]/*")
    assert len(agent.changes) == 500


async def test_a_large_ignored_folder_is_not_read_and_never_undone(team, agent):
    team.write({".gitignore": "data/\n"} | {f"data/{n}": f"row {n}" for n in range(300)})
    await asyncio.sleep(0.05)  # so that the files are older than the command
    await agent.shell("mv data shown")
    assert {path: change["detail"] for path, change in agent.changes.items()} == {"data": "NOT_KEPT"}
    await team.undo("a", include_uncertain=True)
    assert len(list((team.root / "shown").iterdir())) == 300


async def test_too_many_files_are_refused_until_they_are_ignored(team, agent, monkeypatch):
    monkeypatch.setattr(snapshot, "MOST_PATHS", 250)
    assert "could not be tracked" in await agent.shell("mkdir many; cd many; touch $(seq 300)")
    assert ".gitignore" in await agent.fails("shell", command="true")
    await agent.write(".gitignore", "many/")
    await agent.shell("touch f")
    assert set(agent.changes) == {".gitignore", "f"}
