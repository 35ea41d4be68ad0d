"""Work that was kept passes its check again before it is merged, whoever asks for that."""

import asyncio

from subagents_app.actions.decisions import CHECK_SECONDS
from tests.copies.test_checks import NOT_BOTH
from tests.support.either_side import api, runner
from tests.support.product import eventually
from tests.support.scenarios import commit_all, files, put, shell
from tests.support.scripted_model import Reply
from tests.support.scripts import call, last, lead, results, script, spawn, use

__all__ = ["api", "runner"]


def both_sides(model, workspace, check=NOT_BOTH):
    commit_all(workspace)
    for name in ("left", "right"):
        script(model, name, shell(f"echo {name} > {name}"))
    return [spawn(name, isolation="worktree", hold=True, check=check) for name in ("left", "right")]


async def refusal(api, child, **body):
    async with api.http.post(f"/api/v1/sessions/{child}/merge", json=body) as response:
        assert response.status == 409
        return (await response.json())["detail"]


async def states(api, session):
    return [task["merge"]["state"] for task in await api.items(session, "subagents")]


async def children(api, session):
    return [task["child_session_id"] for task in await api.items(session, "subagents")]


async def approve(api, session, tool):
    [approval] = await eventually(lambda: api.items(session, "approvals"), 30)
    assert approval["tool"] == tool
    await api.post(f"/approvals/{approval['id']}", approve=True)
    return approval["arguments"]


async def test_a_person_cannot_break_the_build_with_two_held_changes(api, model, workspace):
    lead(model, *both_sides(model, workspace))
    await api.answer(session := await api.start("[[lead]]"))
    left, right = await children(api, session)
    assert (await api.post(f"/sessions/{left}/merge"))["state"] == "MERGED"
    assert "they clash\n[exit code 1]" in await refusal(api, right)
    assert await states(api, session) == ["MERGED", "HELD"] and "right" not in files(workspace)

    put(workspace, {"right": "the user's\n"})
    assert "conflict with the workspace: right" in await refusal(api, right)
    (workspace / "right").unlink()
    assert (await api.post(f"/sessions/{right}/merge", check=False))["notes"] == [
        "It was merged without its check."
    ]
    await api.post(f"/sessions/{left}/undo")
    assert files(workspace).keys() == {"note.txt", "right"}


async def test_a_parent_cannot_either_unless_it_gives_the_check_up(api, model, workspace):
    attempts = both_sides(model, workspace)

    @model.role
    async def lead(turn):
        if turn.step == 0:
            return use(*attempts, call("wait_subagents"))
        left, right = (each["task_id"] for each in results(turn, "spawn_subagent"))
        if turn.step == 1:
            return use(call("merge_subagent", task_id=left), call("merge_subagent", task_id=right))
        return use(call("merge_subagent", task_id=right, check=False)) if turn.step == 2 else Reply("Done.")

    await api.answer(await api.start("[[lead]]"))
    answers = results(last(model, "lead"), "merge_subagent")
    assert [answer["merge"]["state"] for answer in answers] == ["MERGED", "HELD", "MERGED"]
    assert "they clash" in answers[1]["note"] and "without its check" in answers[2]["note"]


async def test_a_workflow_cannot_either(api, model, workspace):
    both_sides(model, workspace)
    text = f"""
held = [await agent(f"[[{{name}}]]", "worker", isolation="worktree", hold=True, check={NOT_BOTH!r})
        for name in ("left", "right")]
[(await merge(each["task_id"]))["state"] for each in held]
"""
    lead(model, call("run_workflow", script=text, title="Both", most_agents=2))
    await api.answer(session := await api.start("[[lead]]"), 90)
    [workflow] = await api.items(session, "workflows")
    assert workflow["result"] == ["MERGED", "HELD"], workflow["error"]


async def test_shelved_work_is_checked_and_a_drop_stops_a_check_that_hangs(api, model, workspace, tmp_path):
    commit_all(workspace)

    @model.role
    async def failing(turn):
        return Reply("No such model.", status=400) if turn.step else use(shell("touch left"))

    check = f"test -e slow || exit 3; touch {tmp_path}/began; sleep 600"
    lead(model, spawn("failing", isolation="worktree", check=check))
    await api.answer(session := await api.start("[[lead]]", permission_level="FULL"))
    [child] = await children(api, session)
    assert "[exit code 3]" in await refusal(api, child) and await states(api, session) == ["SHELVED"]

    put(workspace, {"slow": ""})
    merging = asyncio.create_task(api.status("POST", f"/sessions/{child}/merge"))
    await eventually((tmp_path / "began").exists, 30)
    assert (await api.post(f"/sessions/{child}/drop"))["state"] == "DROPPED"
    assert await merging == 409 and "left" not in files(workspace)


async def test_a_later_check_needs_approval_as_any_command_does(api, model, workspace):
    commit_all(workspace)
    script(model, "left", call("write_file", path="left", content="l\n"))

    @model.role
    async def lead(turn):
        if turn.step == 0:
            return use(spawn("left", isolation="worktree", hold=True, check="true"), call("wait_subagents"))
        task_id = results(turn, "spawn_subagent")[0]["task_id"]
        return use(call("merge_subagent", task_id=task_id)) if turn.step == 1 else Reply("Done.")

    session = await api.start("[[lead]]", permission_level="ASK")
    for tool in ("write_file", "shell", "merge_subagent"):
        await approve(api, session, tool)
    [approval] = await eventually(lambda: api.items(session, "approvals"), 30)
    assert approval["arguments"] == {"command": "true"}
    [child] = await children(api, session)
    assert "`true`, needs approval" in await refusal(api, child) and "left" not in files(workspace)

    await api.post(f"/sessions/{child}/merge", check=True)
    await api.post(f"/approvals/{approval['id']}", approve=True)
    await api.answer(session)
    assert results(last(model, "lead"), "merge_subagent")[0]["merge"]["state"] == "MERGED"


async def test_a_check_that_outlasts_the_request_is_202_and_merges_when_it_ends(api, model, workspace):
    waiting = f"[ ! -e slow ] || sleep {CHECK_SECONDS + 5}"
    lead(model, both_sides(model, workspace, check=waiting)[0])
    await api.answer(session := await api.start("[[lead]]"))
    [child] = await children(api, session)
    put(workspace, {"slow": ""})
    assert await api.status("POST", f"/sessions/{child}/merge") == 202
    assert "left" not in files(workspace)
    assert (await api.post(f"/sessions/{child}/merge"))["state"] == "MERGED"
    assert files(workspace)["left"] == "left\n"
