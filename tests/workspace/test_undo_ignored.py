"""What commands do to ignored files is kept for undo alone, within bounds."""

import pytest

from sessions_app.workspace.tracking.witness.allowances import MOST_NEW, MOST_OLD
from tests.workspace.support import Team

SECRET = "KEY=a-secret\n"


@pytest.mark.parametrize(
    "command",
    [
        "git clean -fdxq",
        "sed -i s/KEY/key/ app/.env",
        "rm .gitignore; rm -r app",
        "mv app/.env visible.txt; mv data shown",
        "git mv app server",
        "mv app one; mv one two; mkdir app",
    ],
)
async def test_ignored_files_come_back_and_enter_no_diff(team, agent, command):
    team.write({".gitignore": "/app/.env\n/data/\n", "app/.env": SECRET, "app/main": "", "data/d/db": SECRET})
    team.commit()
    start = team.tree()
    await agent.shell(command)
    end = team.tree()
    assert "secret" not in repr(agent.changes) and b"secret" not in await team.patch("a")
    assert (await team.undo("a"))["kept"] == [] and team.tree() == start
    await team.redo()
    assert team.tree() == end


async def test_an_ignored_file_that_was_changed_since_stays_and_blocks_nothing(team, agent):
    team.write({".gitignore": ".env\ncache/\n", ".env": "A=1\n"})
    await agent.shell("echo A=2 > .env; mkdir cache; echo 1 > cache/last; touch cache/other f")
    team.write({".env": "A=mine\n", "cache/last": "2\n"})
    touched = await team.undo("a")
    assert (touched["paths"], touched["ignored"]) == (["f"], ["cache"])
    assert [kept["path"] for kept in touched["kept"]] == [".env"]
    assert (
        sorted(team.tree()) == [".env", ".gitignore", "cache", "cache/last"]
        and team.read(".env") == "A=mine\n"
    )


async def test_rules_that_a_command_writes_last_cover_its_new_files(agent):
    await agent.shell("mkdir out; touch out/built; echo out > .gitignore")
    assert list(agent.changes) == [".gitignore"]


async def test_a_large_installation_is_left_whole_and_named(team, agent):
    team.write({".gitignore": "modules/\n.env\n", ".env": SECRET})
    await agent.shell(f"mkdir modules; cd modules; touch $(seq {MOST_NEW + 50}); rm ../.env")
    touched = await team.undo("a")
    assert agent.changes == {} and [kept["path"] for kept in touched["kept"]] == ["modules"]
    assert len(list((team.root / "modules").iterdir())) == MOST_NEW + 50 and team.read(".env") == SECRET


async def test_a_folder_too_large_to_keep_can_be_moved_back_and_its_removal_is_listed(team, agent):
    team.write({".gitignore": "modules/\n"} | {f"app/modules/{n}": "" for n in range(MOST_OLD + 10)})
    await agent.shell("mv app server")
    assert agent.changes == {} and (await team.undo("a"))["kept"] == []
    assert (
        len(list((team.root / "app/modules").iterdir())) == MOST_OLD + 10
        and not (team.root / "server").exists()
    )
    await agent.shell("rm -r app/modules")
    assert {path: change["detail"] for path, change in agent.changes.items()} == {"app/modules": "NOT_KEPT"}


async def test_a_file_tools_ignored_file_is_unlisted_once_a_command_removes_it(team, agent):
    team.write({".gitignore": "*.log"})
    await agent.write("a.log", "text\n")
    await agent.shell("rm a.log")
    assert agent.summary() == {"a.log": ("NONE", 0, 0)}


@pytest.mark.parametrize("access", ["READ_WRITE", "FULL"])
@pytest.mark.parametrize(
    "later",
    [["echo B=2 >> server/.env"], ["sed -i s/1/2/ server/.env", "git clean -fdq"], ["mv server x", "mv x y"]],
)
async def test_a_moved_ignored_file_enters_no_diff_in_later_commands(tmp_path, access, later):
    team = Team(tmp_path / "moves")
    team.write({".gitignore": "/app/.env\n", "app/main": "code\n", "app/.env": "SECRET=1\n"})
    team.commit()
    start, agent = team.tree(), team.agent(access=access)
    for command in ("git mv app server", *later):
        await agent.shell(command)
        assert "SECRET" not in str(agent.changes) and b"SECRET" not in await team.patch("a")
    end = team.tree()
    await team.undo("a", include_uncertain=True)
    assert team.tree() == start
    await team.redo()
    assert team.tree() == end


@pytest.mark.parametrize("access", ["READ_WRITE", "FULL"])
@pytest.mark.parametrize("removal", ["rm .gitignore", "echo dist > .gitignore"])
@pytest.mark.parametrize("later", ["echo B=2 >> .env", "sed -i s/1/2/ .env", "git clean -fq", "mv .env x"])
async def test_an_ignored_file_enters_no_diff_after_agents_remove_its_rule(tmp_path, access, removal, later):
    team = Team(tmp_path / "rules")
    team.write({".gitignore": ".env\n*.log\n", ".env": "SECRET=1\n"})
    team.commit()
    start, (first, second) = team.tree(), (team.agent(name, access=access, family="a") for name in "ab")
    await first.shell(removal)
    for command in (later, "echo 1 > new.log", "echo 2 >> new.log"):
        await second.shell(command)
    assert second.summary() == {"new.log": ("CREATED", 2, 0)} and b"SECRET" not in await team.patch("a", "b")
    await team.undo("a", "b", include_uncertain=True)
    assert team.tree() == start
