import os

import pytest

from sessions_app.workspace.types import WorkspaceError
from tests.workspace.support import Team

CLEAN = {"conflicts": [], "branch": ""}


@pytest.fixture
def child(team):
    team.write({"f": "1\n2\n3\n", "gone": "x\n", ".gitignore": "*.log\n"})
    team.commit()
    team.write({"f": "1\n2\n3\n4\n", "draft": "d\n", "noise.log": ""})
    return team.agent("child", copy="c")


def merge(team, key="m"):
    return team.workspace.merge(key=key, author="child", copy="c")


def copies(team):
    return list(team.data.glob("state/*/copies/*"))


async def test_work_is_private_until_it_is_merged_once_and_can_then_be_undone(team, child):
    index = (team.root / ".git/index").read_bytes()
    await team.workspace.isolate(copy="c")
    assert await child.shell("git status -s; ls *.log 2>/dev/null") == " M f\n?? draft\n[exit code 2]"
    await child.edit(str(team.root / "f"), "1", "one")
    await team.workspace.isolate(copy="c")
    await child.shell(f"rm {team.root}/gone; mkdir d; echo n > d/new; git add -A; git commit -qm Mine")
    assert await child.does("grep", pattern="one") == "f:1:one"
    assert set(child.changes) == {"f", "gone", "d/new"}
    assert team.read("gone") == "x\n" and await team.patch("child") == b""

    team.write({"f": "1\n2\n3\nfour\n"})
    before = team.tree()
    assert await merge(team) == CLEAN
    assert (team.read("f"), team.read("d/new"), copies(team)) == ("one\n2\n3\nfour\n", "n\n", [])
    await team.workspace.undo(authors=["child"])
    assert await merge(team) == CLEAN
    assert team.tree() == before and (team.root / ".git/index").read_bytes() == index
    assert team.git("branch", "--list", "retinue/*") == ""


async def test_a_follow_up_gets_a_fresh_copy(team, child):
    await child.edit("f", "1", "one")
    await merge(team)
    team.write({"later": "x"})
    assert await child.read("later") == "x"
    await child.edit("f", "2", "two")
    assert await merge(team, "again") == CLEAN
    assert team.read("f") == "one\ntwo\n3\n4\n" and child.summary() == {"f": ("MODIFIED", 2, 2)}


@pytest.mark.parametrize(
    ("command", "users", "conflict"),
    [
        ("sed -i s/1/one/ f", {"f": "uno\n2\n3\n4\n"}, "f"),
        ("rm gone", {"gone": "edited\n"}, "gone"),
        ("echo a > new", {"new": "b\n"}, "new"),
        ("mkdir new; touch new/x", {"new": "b\n"}, "new"),
        ("echo a > new", {"new/x": "b\n"}, "new"),
    ],
)
async def test_a_conflict_leaves_the_workspace_alone(team, child, command, users, conflict):
    await child.shell(f"echo mine >> draft; {command}")
    team.write(users)
    before = team.tree()
    result = await merge(team)
    assert conflict in result["conflicts"] and result["branch"] == "retinue/c" and await merge(team) == result
    assert team.tree() == before and copies(team) == [] and await team.patch("child") == b""
    assert " d\n+mine\n" in team.git("show", "retinue/c")


async def test_a_merge_survives_a_crash_half_way(team, child):
    await child.shell("for n in 1 2 3 4; do echo $n > new$n; done")
    crasher = team.elsewhere("""
rename = os.rename
os.rename = lambda old, new, **more: os._exit(9) if new == 'new3' else rename(old, new, **more)
await team.workspace.merge(key='m', author='child', copy='c')""")
    assert crasher.wait() == 9 and team.read("new2") == "2\n"
    assert await merge(team) == CLEAN
    assert sorted(team.tree()) == [
        ".gitignore",
        "draft",
        "f",
        "gone",
        "new1",
        "new2",
        "new3",
        "new4",
        "noise.log",
    ]
    assert (await team.patch("child")).count(b"new file") == 4 and copies(team) == []


async def test_shelving_keeps_every_runs_work(team, child):
    await child.read("f")
    assert await team.workspace.shelve(author="child", copy="c") == ""
    for name in ("first", "second"):
        await child.write(name, name)
        for _ in range(2):
            assert await team.workspace.shelve(author="child", copy="c") == "retinue/c"
    assert team.git("show", "retinue/c:second", "retinue/c^2:first") == "secondfirst"
    assert copies(team) == [] and not (team.root / "first").exists()
    await child.read("f")
    await team.workspace.forget(authors=["child"])
    assert copies(team) == []


@pytest.mark.parametrize("sandbox", ["on", "off"])
@pytest.mark.parametrize("kind", ["no commit", "linked worktree", "submodule", "shallow", "sha256"])
async def test_other_kinds_of_repository(team, kind, sandbox, monkeypatch):
    monkeypatch.setenv("RETINUE_SANDBOX", sandbox)
    team.write({"f": "x\n"})
    team.git("init", "-q", f"--object-format={'sha256' if kind == 'sha256' else 'sha1'}")
    if kind != "no commit":
        team.commit()
        team.commit()
    if kind == "linked worktree":
        team.git("worktree", "add", "-q", "../other")
    if kind == "submodule":
        team.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(team.root), "inner")
        team = Team(team.base, team.root / "inner")
    if kind == "shallow":
        team.git("clone", "-q", "--depth=1", f"file://{team.root}", "../other")
    if (team.base / "other").exists():
        team = Team(team.base, team.base / "other")
    for copy in ("", "c"):
        said = await team.agent(copy=copy, unsandboxed=True).shell("git status && git log --all")
        assert said.endswith("[exit code 0]")
    await team.agent(copy="c").edit("f", "x", "y")
    assert team.git("show", f"{await team.workspace.shelve(author='a', copy='c')}:f") == "y\n"


async def test_a_plain_folder_is_refused_even_if_a_repository_above_ignores_it(team):
    with pytest.raises(WorkspaceError, match="not in one"):
        await team.workspace.isolate(copy="c")
    team.write({".gitignore": "sub/"})
    team.commit()
    with pytest.raises(WorkspaceError, match="not in one"):
        await Team(team.base, team.root / "sub").workspace.isolate(copy="c")


@pytest.mark.parametrize("sandbox", ["on", "off"])
async def test_a_subfolder_of_a_repository(team, sandbox, monkeypatch):
    monkeypatch.setenv("RETINUE_SANDBOX", sandbox)
    team.write({"apps/web/f": "1\n", "apps/web/kept.log": "", "beside": "x"})
    team.commit()
    team.write({".gitignore": "*.log\n/apps/*/out/\n"})
    web = Team(team.base, team.root / "apps/web")
    assert (await web.workspace.survey())["is_git"]
    for name in "cd":
        agent = web.agent(name, copy=name, unsandboxed=True)
        await agent.shell(f"echo {name} | tee f kept.log; mkdir out; touch out/x new.log")
        assert await agent.does("glob", pattern="*") == "f"
    assert await web.workspace.merge(key="m", author="c", copy="c") == CLEAN
    assert {name: web.read(name) for name in web.tree()} == {"f": "c\n", "kept.log": "c\n"}
    branch = (await web.workspace.merge(key="m", author="d", copy="d"))["branch"]
    assert team.git("diff", "--name-only", "HEAD", branch) == "apps/web/f\napps/web/kept.log\n"
    web.git("apply", "--reverse", input=await web.patch("c"))
    assert web.read("f") == "1\n"


async def test_a_copy_knows_the_branches_and_tags_and_cannot_move_them(team, child):
    team.git("tag", "-am", "First", "v1")
    team.git("branch", "retinue")
    said = await child.shell("git describe && git diff --name-only retinue && git tag -d v1 >/dev/null")
    assert said == "v1\nf\n[exit code 0]" and team.git("tag") == "v1\n"
    await child.write("new", "work")
    assert team.git("show", f"{await team.workspace.shelve(author='child', copy='c')}:new") == "work"


@pytest.mark.parametrize("plant", ["echo 'gitdir: {}' > .git", "ln -s {} .git"])
async def test_a_planted_pointer_does_not_open_another_repository(team, agent, plant):
    other = Team(team.base, team.base / "other")
    other.commit()
    await agent.shell(plant.format(other.root / ".git"))
    assert "No such file" in await agent.shell(f"cat {other.root}/.git/HEAD")
    with pytest.raises(WorkspaceError):
        await team.workspace.isolate(copy="c")


async def test_retinues_git_runs_nothing_that_the_repository_names(team, child, monkeypatch):
    monkeypatch.setenv("RETINUE_SANDBOX", "off")  # so that anything run would show
    mark, script = team.base / "ran", team.base / "script"
    script.write_text(f"#!/bin/sh\ntouch {mark}\n")
    script.chmod(0o755)
    for name in ("core.fsmonitor", "core.pager", "filter.x.clean", "filter.x.smudge", "diff.x.textconv"):
        team.git("config", name, str(script))
    for hook in ("reference-transaction", "post-index-change", "post-checkout", "pre-commit"):
        os.symlink(script, team.root / ".git/hooks" / hook)
    team.write({".gitattributes": "* filter=x diff=x\n"})
    await team.agent(unsandboxed=True).shell("touch new new.log")
    await child.edit("f", "1", "one")
    assert await team.workspace.shelve(author="child", copy="c") == "retinue/c"
    assert not mark.exists()
