"""An undo takes HEAD, refs and the index back with the files, and loses no commit."""

import pytest

from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import UNKNOWN_CALLER
from tests.workspace.support import Team


@pytest.fixture
def team(tmp_path):
    """A repository with a colleague's branch, a commit of its own, and staged and unstaged work."""
    team = Team(tmp_path)
    team.write({"f": "1\n", "pkg/g": "1\n"})
    team.commit()
    team.git("branch", "-M", "main")
    for branch in ("colleague", "main"):
        team.git("switch", "-qC" if branch == "colleague" else "-q", branch)
        team.write({f"{branch}.txt": "x\n"})
        team.commit()
    team.write({"staged": "x\n", "f": "1\n2\n"})
    team.git("add", "staged")
    return team


def state(team):
    queries = ["status --short --branch", "log --all --format=%H%d", "stash list", "fsck --no-dangling"]
    return [team.tree(), *(team.git(*query.split()) for query in queries)]


@pytest.mark.parametrize(
    "command",
    [
        "git commit -qam Mine",
        "git commit -qam Mine && git merge -q colleague",
        "git rebase -q --autostash colleague",
        "git switch -q colleague",
        "git switch -qc new && git commit -qam Mine && git tag v1",
        "git stash -q",
        "git reset -q --hard HEAD~",
        "git branch -qD colleague && git reflog expire --expire=now --all && git gc -q --prune=now",
        "rm -rf .git; true",
        "git clone -q . inner && cd inner && git commit -qm Inner --allow-empty",
    ],
)
async def test_git_is_as_it_was_after_an_undo_and_as_the_agent_left_it_after_a_redo(team, agent, command):
    start = state(team)
    assert "[exit code 0]" in await agent.shell(command)
    end = state(team) if (team.root / ".git/HEAD").exists() else None
    await team.undo("a")
    assert state(team) == start and not (team.root / "inner").exists()
    await team.redo()
    assert (state(team) if (team.root / ".git/HEAD").exists() else None) == end
    await team.undo("a")
    assert state(team) == start


async def test_a_removed_repository_is_listed(team, agent):
    await agent.shell("rm -rf .git")
    assert {path: (c["type"], c["detail"]) for path, c in agent.changes.items()} == {
        ".git": ("DELETED", "REPOSITORY")
    }
    assert (await team.undo("a", path=".git"))["paths"] == [".git"] and team.git("log")


@pytest.mark.parametrize("command", ["rm -rf inner", "mv inner/.git history", "mv inner moved; rm -rf moved"])
async def test_a_nested_repository_comes_back_whole(team, agent, command):
    team.git("clone", "-q", "--no-local", ".", "inner")
    inner = Team(team.base, team.root / "inner")
    start = state(inner), team.tree()
    await agent.shell(command)
    assert (await team.undo("a"))["kept"] == [] and (state(inner), team.tree()) == start


async def test_what_the_user_has_staged_since_stays_staged(team, agent):
    await agent.shell("echo x > agents; git add agents; git commit -qm Mine agents")
    team.write({"later": "x\n"})
    team.git("add", "later")
    assert (await team.undo("a"))["refs"] == ["refs/heads/main"]
    assert team.git("status", "--short") == " M f\nA  later\nA  staged\n"


async def test_a_later_commit_is_not_destroyed(team, agent):
    await agent.shell("git commit -qam Mine")
    team.commit()
    start = state(team)
    with pytest.raises(WorkspaceError, match="git's refs/heads/main"):
        await team.undo("a")
    assert state(team) == start


async def test_a_branch_that_the_user_has_packed_since_goes_back(team, agent):
    start = team.git("rev-parse", "HEAD")
    await agent.shell("git commit -qam Mine")
    team.git("pack-refs", "--all")
    assert (await team.undo("a"))["refs"] == ["refs/heads/main"]
    assert team.git("rev-parse", "HEAD") == start


@pytest.mark.parametrize("was_packed", [False, True])
async def test_a_later_commit_is_noticed_in_a_packed_branch(team, agent, was_packed):
    if was_packed:
        team.git("pack-refs", "--all")
    await agent.shell("echo 3 >> f; git commit -qam Mine")
    team.commit()
    team.git("pack-refs", "--all")
    with pytest.raises(WorkspaceError, match="git's refs/heads/main"):
        await team.undo("a")


async def test_a_repository_that_the_user_has_worked_in_is_kept(tmp_path):
    team = Team(tmp_path / "plain")
    await team.agent().shell("git init -q; git commit -qm First --allow-empty")
    team.git("tag", "-am", "Mine", "mine")
    assert [kept["path"] for kept in (await team.undo("a"))["kept"]] == [".git"]
    assert "First" in team.git("log", "mine")


async def test_a_linked_worktrees_branch_goes_back_too(team):
    team.git("worktree", "add", "-qb", "linked", "../linked")
    linked = Team(team.base, team.base / "linked")
    start = state(linked)
    assert (await linked.agent().shell("git merge -q colleague")).endswith("[exit code 0]")
    assert (await linked.undo("a"))["refs"] == ["refs/heads/linked"] and state(linked) == start


async def test_a_commit_from_a_subfolder_goes_back_too(team):
    start = state(team)
    subfolder = Team(team.base, team.root / "pkg")
    agent = subfolder.agent(caller=UNKNOWN_CALLER | {"is_operator": True})
    assert "[exit code 0]" in await agent.shell("echo 2 >> g; git switch -qc new; git commit -qm Mine g")
    assert (await subfolder.undo("a"))["refs"] == ["HEAD", "refs/heads/new"] and state(team) == start
