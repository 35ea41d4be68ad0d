"""Tracking, undo and approvals never lose or spoil anyone's work, on the server or through a runner."""

import asyncio
import os

import pytest

from tests.support.either_side import api, runner  # noqa: F401
from tests.support.product import eventually, kill, tree
from tests.support.scenarios import by_hand, children, commit_all, edit, files, finish, put, ran, shell, undo
from tests.support.scripted_model import Reply
from tests.support.scripts import call, lead, script, spawn, use

# ruff: noqa: F811


def delegate(marker):
    return call("delegate", agent_type="worker", task=f"[[{marker}]] Do it.")


def with_slow_tests(workspace):
    """`sh tests.sh` makes tmp/started, and runs until there is a tmp/go."""
    waits = "mkdir -p tmp; touch tmp/started; until [ -e tmp/go ]; do sleep 0.05; done\n"
    put(workspace, {".gitignore": "tmp/\n", "tests.sh": waits})
    commit_all(workspace)


# Who changed what


async def test_many_files_changed_at_once_in_a_large_repository_are_listed_and_undone(api, model, workspace):
    put(workspace, {f"package{n // 100}/{'long_' * (n % 7)}name{n}.py": "import os\n" for n in range(1100)})
    commit_all(workspace)
    session = await ran(api, model, shell("sed -i s/os/sys/ package[0-4]/*.py"))
    assert len(await api.items(session, "file-changes")) == 500
    assert await undo(api, session) == 200
    assert by_hand("git status --short", workspace) == ""


async def test_what_the_user_saves_during_a_command_outlasts_its_undo(api, model, workspace):
    with_slow_tests(workspace)
    script(model, "lead", shell("echo built > out.txt; sh tests.sh"))
    session = await api.start("[[lead]]")
    await eventually((workspace / "tmp/started").exists)
    mine = {"note.txt": "alpha\nbeta\ngamma\nmy own line\n", "ideas.md": "an hour's work\n"}
    put(workspace, mine | {"tmp/go": ""})
    await api.answer(session)

    assert await undo(api, session) == 200
    assert {name: files(workspace).get(name) for name in mine} == mine
    assert not (workspace / "out.txt").exists()


async def test_children_that_run_one_script_at_once_each_get_their_own_file(api, model, workspace):
    put(workspace, {"gen.sh": "sleep 1; echo $1 > out_$1.txt; sleep 1\n"})
    commit_all(workspace)

    @model.role
    async def child(turn):
        return Reply("RESULT()") if turn.step else use(shell(f"sh gen.sh {turn.arg}"))

    lead(model, *(spawn(f"child:{n}") for n in range(20)))
    session = await api.start("[[lead]]")
    assert await api.answer(session) == "seen 20"
    authors = {f"out_{n}.txt": child for n, child in enumerate(await children(api, session))}
    assert {
        change["path"]: change["session_id"] for change in await api.items(session, "file-changes")
    } == authors

    assert await undo(api, authors["out_0.txt"]) == 200
    assert {path.name for path in workspace.glob("out_*")} == authors.keys() - {"out_0.txt"}


async def test_what_the_user_saves_while_the_runner_is_down_outlasts_an_undo(
    member, model, server, workspace
):
    with_slow_tests(workspace)
    script(model, "lead", shell("echo built > out.txt; sh tests.sh"))
    env = {"PATH": os.environ["PATH"], "HOME": str(workspace.parent), "RETINUE_TOKEN": member.token}
    connect = ("connect", server.url, "--workspace", str(workspace))
    mine = {"note.txt": "alpha\nbeta\ngamma\nmy own line\n", "ideas.md": "an hour's work\n"}
    runner = server.launch(*connect, env=env)
    try:
        session = await member.start("[[lead]]", workspace=str(workspace), execution_mode="LOCAL")
        await eventually((workspace / "tmp/started").exists)
        kill(tree(runner))
        await asyncio.sleep(3)
        put(workspace, mine)
        runner = server.launch(*connect, env=env)
        await member.answer(session)
        assert await undo(member, session) == 200
    finally:
        kill(tree(runner))
    assert {name: files(workspace).get(name) for name in mine} == mine


# Undo


async def test_undoing_a_folders_move_keeps_the_ignored_files_in_it(api, model, workspace):
    ignored = {".env": "MODE=dev\n", "data/dev.db": "rows\n"}
    put(workspace, {".gitignore": "/app/.env\n/app/data/\n", "app/main.py": "pass\n"})
    put(workspace / "app", ignored)
    commit_all(workspace)
    assert await undo(api, await ran(api, model, shell("git mv app server"))) == 200
    left = files(workspace)
    assert "app/main.py" in left
    assert {name: left.get(f"app/{name}") or left.get(f"server/{name}") for name in ignored} == ignored


@pytest.mark.parametrize("tidy", ["rm draft.txt", "mv draft.txt final.txt"], ids=["removed", "renamed"])
async def test_undoing_one_child_and_then_all_leaves_the_files_as_they_were(api, model, workspace, tidy):
    before = files(workspace)
    script(model, "first", call("write_file", path="draft.txt", content="a draft\n"))
    script(model, "second", shell(tidy))
    session = await ran(api, model, delegate("first"), delegate("second"))
    first, _ = await children(api, session)
    assert await undo(api, first) in (200, 409)
    assert await undo(api, session) == 200
    assert files(workspace) == before


async def test_removing_the_repository_is_refused_or_can_be_undone(api, model, workspace):
    commit_all(workspace)
    by_hand(
        "git switch -qc unpushed && seq 3 > work.txt && git add . && git commit -qm Work && git switch -q -",
        workspace,
    )
    history = by_hand("git log --all --patch --decorate", workspace)
    await undo(api, await ran(api, model, shell("rm -rf .git")))
    assert by_hand("git log --all --patch --decorate", workspace, check=False) == history


async def test_cleaning_away_ignored_settings_can_be_undone(api, model, workspace):
    put(workspace, {".gitignore": ".env\n", ".env": "MODE=dev\n"})
    commit_all(workspace)
    await undo(api, await ran(api, model, shell("git clean -fdx")))
    assert files(workspace).get(".env") == "MODE=dev\n"


async def test_an_undo_while_the_workspace_is_away_can_be_made_once_it_is_back(api, model, workspace):
    before = files(workspace)
    session = await ran(api, model, shell("echo new > new.txt"))
    away = workspace.rename(workspace.with_name("away"))
    await undo(api, session)
    away.rename(workspace)
    assert [change["path"] for change in await api.items(session, "file-changes")] == ["new.txt"]
    assert await undo(api, session) == 200
    assert files(workspace) == before


async def test_an_undo_can_be_redone(api, model, workspace):
    put(workspace, {"old.txt": "old\n"})
    before = files(workspace)
    session = await ran(api, model, edit("beta", "B"), shell("rm old.txt; echo new > new.txt"))
    after = files(workspace)
    for action, expected in (("undo", before), ("redo", after), ("undo", before)):
        await api.post(f"/sessions/{session}/{action}")
        assert files(workspace) == expected


async def test_undoing_a_move_brings_back_the_folders_history_and_settings(api, model, workspace):
    put(workspace, {"app/main.py": "pass\n", "app/.gitignore": ".env\n", "app/.env": "MODE=dev\n"})
    commit_all(workspace / "app")
    assert await undo(api, await ran(api, model, shell("mv app service"))) == 200
    assert not (workspace / "service").exists()
    assert sorted(os.listdir(workspace / "app")) == [".env", ".git", ".gitignore", "main.py"]


async def test_an_undo_does_not_turn_others_commits_into_local_deletions(api, model, workspace):
    commit_all(workspace)
    by_hand(
        "git switch -qc team && seq 9 > theirs.txt && git add . && git commit -qm Theirs && git switch -q -",
        workspace,
    )
    assert await undo(api, await ran(api, model, shell("git merge -q --ff-only team"))) == 200
    assert by_hand("git status --short", workspace) == ""


# Approvals


async def test_an_approved_edit_changes_no_more_than_its_preview_showed(api, model, workspace):
    script(
        model, "lead", call("edit_file", path="note.txt", old_string="beta", new_string="B", replace_all=True)
    )
    session = await api.start("[[lead]]", permission_level="ASK")
    [approval] = await eventually(lambda: api.items(session, "approvals"))
    assert "-beta" in approval["preview"]
    put(workspace, {"note.txt": "alpha\nbeta\ngamma\nthe beta that I typed since\n"})
    await api.status("POST", f"/approvals/{approval['id']}", approve=True)
    await finish(api, session)
    assert "the beta that I typed since\n" in files(workspace)["note.txt"]


# What people are told


async def test_a_dry_run_says_what_an_undo_keeps(api, model, workspace):
    session = await ran(api, model, edit("beta", "B"), shell("echo x > unsure.txt"), permission_level="FULL")
    before = files(workspace)
    preview = await api.post(f"/sessions/{session}/undo", dry_run=True)
    assert preview["undone"] == ["note.txt"] and [kept["path"] for kept in preview["kept"]] == ["unsure.txt"]
    assert files(workspace) == before and await api.status("POST", f"/sessions/{session}/redo") == 409
    assert await api.post(f"/sessions/{session}/undo") == preview
    [left] = await api.items(session, "file-changes")
    assert (left["path"], left["uncertain"]) == ("unsure.txt", True)
    included = await api.post(f"/sessions/{session}/undo", include_uncertain=True)
    assert (included["undone"], included["kept"]) == (["unsure.txt"], [])
    for _ in range(2):
        await api.post(f"/sessions/{session}/redo")
    assert files(workspace) == before and len(await api.items(session, "file-changes")) == 2
