"""A session's settings can be changed while it runs."""

import asyncio

import pytest

from tests.support.product import Client, eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, is_error, last, lead, script, spawn, use


async def change(api, session, **changes):
    return await api.call("PATCH", f"/sessions/{session}", changes)


def waits_then(model, name, *calls):
    """A role whose first reply, which makes these calls, comes once the returned event is set."""
    gate = asyncio.Event()

    async def role(turn):
        if turn.step:
            return Reply("RESULT(done)")
        await gate.wait()
        return use(*calls)

    model.roles[name] = role
    return gate


async def test_a_new_model_and_effort_hold_from_the_next_call(api, model):
    gate = waits_then(model, "slow", call("glob", pattern="*"))
    session = await api.start("[[slow]]")
    await eventually(lambda: model.turns_of("slow"))
    changed = await change(api, session, model="openai:other", effort="high", title="Renamed")
    assert (changed["model"], changed["effort"], changed["title"]) == ("openai:other", "high", "Renamed")
    gate.set()
    assert await api.answer(session) == "RESULT(done)"
    first, second = (turn.body for turn in model.turns_of("slow"))
    assert first["model"] != "other" and "reasoning_effort" not in first
    assert (second["model"], second["reasoning_effort"]) == ("other", "high")


async def test_lower_rights_reach_a_child_whose_reply_is_on_its_way(api, model, workspace):
    writes = call("write_file", path="late.txt", content="x"), call("shell", command="touch late.sh")
    gate = waits_then(model, "slow", *writes)
    lead(model, spawn("slow"))
    session = await api.start("[[lead]]")
    await eventually(lambda: model.turns_of("slow"))
    await change(api, session, permission_level="READ_ONLY")
    gate.set()
    assert await api.answer(session) == "seen 1"
    assert "read-only" in last(model, "slow").results("write_file")[0]
    assert not list(workspace.glob("late.*"))


async def test_lower_rights_reach_a_child_that_a_reply_on_its_way_then_spawns(api, model, workspace):
    gate = waits_then(model, "slow", spawn("writer"))
    script(model, "writer", call("write_file", path="late.txt", content="x"))
    session = await api.start("[[slow]]")
    await eventually(lambda: model.turns_of("slow"))
    await change(api, session, permission_level="READ_ONLY")
    gate.set()
    await api.answer(session)
    assert "read-only" in last(model, "writer").results("write_file")[0]
    assert not (workspace / "late.txt").exists()


async def test_a_read_only_child_asks_before_commands_once_its_parent_must(api, model):
    gate = waits_then(model, "slow", call("shell", command="true"))
    lead(model, spawn("slow", agent_type="explorer"))
    session = await api.start("[[lead]]")
    await eventually(lambda: model.turns_of("slow"))
    await change(api, session, permission_level="ASK")
    gate.set()
    [approval] = await eventually(lambda: api.items(session, "approvals"))
    await api.post(f"/approvals/{approval['id']}", approve=True)
    assert await api.answer(session) == "seen 1"
    assert "must approve each command" in last(model, "slow").text


@pytest.mark.rewrites_history
async def test_higher_rights_bring_the_tools_that_write(api, model, workspace):
    write = call("write_file", path="new.txt", content="x")

    @model.role
    async def writer(turn):
        return use(write) if turn.messages[-1]["role"] == "user" else Reply("Tried.")

    session = await api.start("[[writer]]", permission_level="READ_ONLY")
    await api.answer(session)
    assert is_error(last(model, "writer").results("write_file")[0])
    await change(api, session, permission_level="READ_WRITE")
    await api.say(session, "Again.")
    await eventually((workspace / "new.txt").exists)


async def test_lower_rights_reach_a_side_task(api, model, workspace):
    gate = waits_then(model, "slow", call("write_file", path="late.txt", content="x"))
    session = await api.start(None)
    side_task = await api.post(f"/sessions/{session}/side-tasks", content="[[slow]]")
    await eventually(lambda: model.turns_of("slow"))
    await change(api, session, permission_level="READ_ONLY")
    gate.set()
    await api.answer(side_task["id"])
    assert not (workspace / "late.txt").exists()


async def test_a_change_is_announced_and_leaves_the_rest_alone(api, model):
    script(model, "quiet")
    await api.answer(session := await api.start("[[quiet]]", effort="low", token_budget=10**6))
    async with api.socket() as socket:
        await socket.subscribe(session)
        changed = await change(api, session, token_budget=None)
        [frame] = await eventually(lambda: socket.of("session_updated", session))
    assert (changed["token_budget"], changed["effort"]) == (None, "low")
    assert (frame["tokenBudget"], frame["effort"]) == (None, "low")


async def test_a_member_cannot_take_more_than_a_new_session_would_give(server, model):
    member = Client(server, await server.token("member"))
    try:
        path = f"/sessions/{await member.start(None)}"
        assert await member.status("PATCH", path, permission_level="FULL") == 403
        assert await member.status("PATCH", path, model="openai:unlisted") == 403
        assert await member.status("PATCH", path, workspace="/") == 422
        assert await member.status("PATCH", path, permission_level="ASK") == 200
    finally:
        await member.close()
