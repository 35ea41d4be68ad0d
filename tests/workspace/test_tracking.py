import asyncio
import os

import pytest

from sessions_app.workspace.tracking import snapshot, store
from tests.workspace.support import Team


@pytest.mark.parametrize("in_git", [True, False])
async def test_a_commands_changes_are_listed(team, agent, in_git):
    team.write({"edited": "a\nb\n", "d/gone": "x\n", "same": "", ".gitignore": "*.log\n!kept.log\nbuild/\n"})
    if in_git:
        team.commit()
        index = (team.root / ".git/index").read_bytes()
    await agent.shell(r"""sed -i s/b/B/ edited; rm -r d; touch same a.log kept.log
        mkdir build env; touch build/x env/x; echo '*' > env/.gitignore
        printf '\0' > binary; seq 3 > $'caf\xe9 \n'; seq 300000 > large
        ln -s /etc/passwd link; mkfifo pipe; git init -q inner; echo x > inner/f""")
    assert agent.summary() == {
        "edited": ("MODIFIED", 1, 1),
        "d/gone": ("DELETED", 0, 1),
        "kept.log": ("CREATED", 0, 0),
        "binary": ("CREATED", 0, 0),
        "caf\\xe9 \n": ("CREATED", 3, 0),
        "large": ("CREATED", 0, 0),
        "link": ("CREATED", 1, 0),
        "inner/f": ("CREATED", 1, 0),
    }
    assert agent.changes["binary"]["diff"] == agent.changes["large"]["diff"] == ""
    assert not any(change["uncertain"] for change in agent.changes.values())
    assert not in_git or (team.root / ".git/index").read_bytes() == index


async def test_a_change_that_keeps_size_and_time_is_seen(team, agent):
    team.write({"d/f": "one"})
    await agent.shell("true")
    await agent.shell("touch -r d/f /tmp/time; printf two > d/f; touch -r /tmp/time d/f")
    assert agent.summary() == {"d/f": ("MODIFIED", 1, 1)}


async def test_others_edits_are_not_the_agents(team, agent):
    team.write({"f": "1\n2\n3\n"})
    await agent.shell("sed -i s/1/one/ f")
    team.write({"f": "one\ntwo\n3\n", "users": ""})
    await team.agent("b").write("theirs", "")
    await agent.shell("sed -i s/3/three/ f")
    assert agent.summary() == {"f": ("MODIFIED", 2, 2)}
    assert "two" not in agent.changes["f"]["diff"]


async def test_a_change_that_is_taken_back_is_none(team, agent):
    await agent.write("f", "x")
    await agent.shell("rm f")
    assert agent.summary() == {"f": ("NONE", 0, 0)}


async def test_a_file_that_git_tracks_is_tracked_though_a_rule_matches_it(team, agent):
    team.write({"dist/kept": "a\n"})
    team.commit()
    team.write({".gitignore": "dist/\n"})
    await agent.shell("echo b > dist/kept; touch dist/new")
    assert list(agent.changes) == ["dist/kept"]


async def test_changing_the_rules_neither_creates_nor_deletes_files(team, agent):
    team.write({".gitignore": ".env\ncache/\n", "sub/.env": "private", "cache/d/f": "", "out/f": ""})
    await agent.shell("echo out/ > .gitignore")
    await agent.shell("echo x > out/f; touch out/new")
    assert list(agent.changes) == [".gitignore"]
    await agent.shell("echo x > cache/d/f")
    assert agent.summary()["cache/d/f"] == ("MODIFIED", 1, 0)


async def test_a_pipe_named_gitignore_blocks_nothing(agent):
    await agent.shell("mkfifo .gitignore; touch f")
    assert list(agent.changes) == ["f"]


async def test_a_file_tools_edit_during_a_command_stays_its_authors(team, agent):
    command = asyncio.create_task(
        agent.shell("echo 1 > f; until [ -e go ]; do sleep 0.01; done; echo 3 >> f")
    )
    await team.until("f")
    other = team.agent("b")
    await other.edit("f", "1\n", "1\n2\n")
    await other.write("go", "")
    await command
    assert agent.summary() == {"f": ("CREATED", 2, 0)} and not agent.changes["f"]["uncertain"]
    assert other.summary() == {"f": ("MODIFIED", 1, 0), "go": ("CREATED", 0, 0)}


async def test_overlapping_commands_list_each_change_once_and_say_that_it_is_uncertain(team):
    agents = [Team(team.base).agent(f"a{n}") for n in range(30)]  # each with a cache of its own
    wait = "until [ -e go ]; do sleep 0.1; done"
    commands = asyncio.gather(*(agent.shell(f"echo > {agent.name}.txt; {wait}") for agent in agents))
    for agent in agents:
        await team.until(f"{agent.name}.txt")
    await team.agent("starter").write("go", "")
    await commands
    assert [list(agent.changes) for agent in agents] == [[f"{agent.name}.txt"] for agent in agents]
    assert agents[-1].changes["a29.txt"]["uncertain"]


async def test_an_edit_after_a_cancel_is_not_the_commands(team, agent):
    command = asyncio.create_task(agent.shell("touch made; sleep 20", key="k"))
    await team.until("made")
    command.cancel()
    await asyncio.wait([command])
    await asyncio.sleep(0.05)
    team.write({"users": ""})
    await team.agent("b").shell("true")
    assert [change["path"] for change in (await team.workspace.settle(key="k", author="a"))["changes"]] == [
        "made"
    ]


async def test_too_many_files_are_refused_until_they_are_ignored(team, agent, monkeypatch):
    monkeypatch.setattr(snapshot, "MOST_PATHS", 10)
    assert "could not be tracked" in await agent.shell("mkdir many; cd many; touch $(seq 20)")
    assert ".gitignore" in await agent.fails("shell", command="true")
    await agent.write(".gitignore", "many/")
    await agent.shell("touch f")
    assert set(agent.changes) == {".gitignore", "f"}


async def test_old_contents_do_not_pile_up(team, agent, monkeypatch):
    def used():
        return sum(file.stat().st_size for file in team.data.rglob("*"))

    monkeypatch.setattr(store, "COLLECT_EVERY", 1 << 20)
    for _ in range(12):
        team.write({"users": os.urandom(1 << 19)})
        await agent.shell("true")
    assert used() < 3 << 20
    await agent.shell("head -c 5000000 /dev/urandom > f")
    await agent.shell("rm f")
    await team.workspace.forget(authors=["a"])
    assert used() < 1 << 20
    await team.workspace.discard()
    assert list((team.data / "state").iterdir()) == []
