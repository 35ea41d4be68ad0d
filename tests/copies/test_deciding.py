"""A task's `merge` is true wherever it is shown, and people and parents can act on unmerged work."""

import asyncio

import pytest

from tests.support.either_side import api, runner
from tests.support.product import eventually
from tests.support.scenarios import by_hand, commit_all, edit, files, put, shell
from tests.support.scripted_model import Reply
from tests.support.scripts import call, last, lead, results, script, spawn, use
from tests.workspace_flows.support import download

__all__ = ["api", "runner"]


async def only_task(api, session):
    [task] = await api.items(session, "subagents")
    return task


async def in_conflict(api, model, workspace):
    commit_all(workspace)

    @model.role
    async def child(turn):
        if not turn.step:
            return use(edit("alpha", "child"), call("write_file", path="extra.txt", content="extra\n"))
        put(workspace, {"note.txt": "user\nbeta\ngamma\n"})
        return Reply("RESULT()")

    lead(model, spawn("child", isolation="worktree"))
    await api.answer(session := await api.start("[[lead]]"))
    return session, await only_task(api, session)


async def test_a_conflict_is_told_alike_and_can_be_downloaded_merged_and_undone(api, model, workspace):
    session, task = await in_conflict(api, model, workspace)
    child, merge = task["child_session_id"], task["merge"]
    assert (merge["state"], merge["conflicts"]) == ("CONFLICT", ["note.txt"])
    assert (await api.cards(session))[0]["metadata"]["backgroundSubagentCompletion"]["merge"] == merge
    assert "CONFLICT" in last(model, "lead").text and merge["branch"] in last(model, "lead").text
    assert b"+child\n" in await download(api, child, "patch")
    assert await api.status("POST", f"/sessions/{child}/merge") == 409
    assert files(workspace) == {"note.txt": "user\nbeta\ngamma\n"}

    put(workspace, {"note.txt": "alpha\nbeta\nuser\n"})
    assert (await api.post(f"/sessions/{child}/merge"))["state"] == "MERGED"
    assert files(workspace) == {"note.txt": "child\nbeta\nuser\n", "extra.txt": "extra\n"}
    assert (await only_task(api, session))["merge"] == {"state": "MERGED", "branch": None, "conflicts": []}
    assert [change["unmerged"] for change in await api.items(session, "file-changes")] == [False, False]
    for action in ("merge", "drop"):
        assert await api.status("POST", f"/sessions/{child}/{action}") == 409
        assert await api.status("POST", f"/sessions/{session}/{action}") == 409
    await api.say(session, "And now?")
    await eventually(lambda: "MERGED" in last(model, "lead").text)
    await api.answer(session)
    await api.post(f"/sessions/{child}/undo")
    assert files(workspace) == {"note.txt": "alpha\nbeta\nuser\n"}


async def test_dropped_work_leaves_no_changes_and_no_branch(api, model, workspace):
    session, task = await in_conflict(api, model, workspace)
    await api.post(f"/sessions/{task['child_session_id']}/drop")
    assert (await only_task(api, session))["merge"]["state"] == "DROPPED"
    assert await api.items(session, "file-changes") == [] and "retinue" not in by_hand(
        "git branch", workspace
    )


async def test_a_follow_up_resolves_a_conflict(api, model, workspace):
    session, task = await in_conflict(api, model, workspace)

    @model.role
    async def child(turn):
        assert "+<<<<<<< workspace" in turn.text
        return Reply("RESULT()") if turn.results("shell") else use(shell("sed -i '/^[<=>]/d' note.txt"))

    again = call("delegate_followup", child_session_id=task["child_session_id"], task="Resolve it.")

    @model.role
    async def lead(turn):
        return Reply("Done.") if turn.results("delegate_followup") else use(again)

    await api.say(session, "Go on.")
    await eventually(lambda: last(model, "lead").results("delegate_followup"), 30)
    await api.answer(session)
    assert [task["merge"]["state"] for task in await api.items(session, "subagents")] == [
        "CONFLICT",
        "MERGED",
    ]
    assert files(workspace) == {"note.txt": "user\nchild\nbeta\ngamma\n", "extra.txt": "extra\n"}


async def test_a_parent_takes_one_of_several_held_attempts(api, model, workspace):
    commit_all(workspace)
    for name in ("one", "two", "three"):
        script(model, name, edit("alpha", name))
    seen = []

    @model.role
    async def lead(turn):
        if turn.step == 0:
            attempts = [spawn(name, isolation="worktree", hold=True) for name in ("one", "two", "three")]
            return use(*attempts, spawn("idle", isolation="worktree"), call("wait_subagents"))
        if turn.step == 1:
            seen.append(files(workspace)["note.txt"])
            one, two, three, _ = (each["task_id"] for each in results(turn, "spawn_subagent"))
            asked = [{"task_id": two}, {"task_id": one}, {"task_id": three, "drop": True}, {"task_id": 10**6}]
            return use(*(call("merge_subagent", **arguments) for arguments in asked))
        return Reply("Done.")

    script(model, "idle")
    await api.answer(session := await api.start("[[lead]]"))
    turn = last(model, "lead")
    reports = results(turn, "wait_subagents")[0]["background_subagents"]
    assert [report["merge"]["state"] for report in reports] == ["HELD", "HELD", "HELD", "UNCHANGED"]
    *answers, unknown = results(turn, "merge_subagent")
    assert [answer["merge"]["state"] for answer in answers] == ["MERGED", "CONFLICT", "DROPPED"]
    assert "no subagent" in unknown["error"]
    assert (seen, files(workspace)["note.txt"]) == (["alpha\nbeta\ngamma\n"], "two\nbeta\ngamma\n")
    states = [task["merge"]["state"] for task in await api.items(session, "subagents")]
    assert states == ["CONFLICT", "MERGED", "DROPPED", "UNCHANGED"]


@pytest.mark.parametrize("level", ["READ_WRITE", "FULL"])
async def test_a_stopped_childs_work_is_shelved_and_can_be_merged(api, model, workspace, level):
    commit_all(workspace)

    @model.role
    async def slow(turn):
        return await asyncio.Future() if turn.step else use(shell("echo work > work.txt"))

    lead(model, spawn("slow", isolation="worktree"))
    session = await api.start("[[lead]]", permission_level=level)
    await eventually(lambda: len(model.turns_of("slow")) == 2, 30)
    task = await only_task(api, session)
    child = task["child_session_id"]
    assert task["merge"]["state"] == "PENDING" and await api.status("POST", f"/sessions/{child}/merge") == 409
    await api.post(f"/sessions/{child}/cancel")
    await api.answer(session)
    await eventually(lambda: "retinue/" in by_hand("git branch", workspace))
    await api.post(f"/sessions/{child}/merge")
    assert files(workspace)["work.txt"] == "work\n"


async def test_work_that_cannot_be_put_on_a_branch_is_never_said_to_be_on_one(api, model, workspace):
    commit_all(workspace)

    @model.role
    async def failing(turn):
        if not turn.step:
            return use(shell("echo work > work.txt"))
        by_hand("git branch retinue", workspace)  # git then allows no branch below that name
        return Reply("No such model.", status=400)

    lead(model, spawn("failing", isolation="worktree"))
    await api.answer(session := await api.start("[[lead]]"))
    [card], merge = await api.cards(session), {"state": "SHELVED", "branch": None, "conflicts": []}
    assert card["metadata"]["backgroundSubagentCompletion"]["merge"] == merge
    assert "kept in its private copy" in last(model, "lead").text
    assert "on the git branch" not in last(model, "lead").text


async def test_a_parent_can_stop_a_child_and_merge_its_work_in_one_reply(api, model, workspace):
    commit_all(workspace)

    @model.role
    async def slow(turn):
        return await asyncio.Future() if turn.step else use(shell("echo work > work.txt"))

    @model.role
    async def lead(turn):
        if turn.step != 1:
            return Reply("Done.") if turn.step else use(spawn("slow", isolation="worktree"))
        await eventually(lambda: len(model.turns_of("slow")) == 2, 30)
        task_id = results(turn, "spawn_subagent")[0]["task_id"]
        return use(call("cancel_subagent", task_id=task_id), call("merge_subagent", task_id=task_id))

    await api.answer(await api.start("[[lead]]"))
    assert files(workspace)["work.txt"] == "work\n"
