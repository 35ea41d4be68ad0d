import asyncio

import pytest

from tests.support.product import Client, eventually
from tests.support.scripts import is_error, last, lead, script, spawn
from tests.workspace_flows.support import edit, in_database, request, shell, solo


async def asked(client, session):
    [approval] = await eventually(lambda: client.items(session, "approvals"))
    await client.until(approval["session_id"], lambda state: state["phase"] == "WAITING_APPROVAL")
    return approval


async def decide(client, approval, approve):
    return (await request(client, "POST", f"/approvals/{approval['id']}", json={"approve": approve}))[0]


@pytest.mark.parametrize("approve", [True, False])
async def test_a_write_shows_its_diff_and_a_denial_tells_the_model(api, model, workspace, approve):
    session = await solo(api, model, edit("beta", "B"), permission_level="ASK")
    approval = await asked(api, session)
    diff = "--- a/note.txt\n+++ b/note.txt\n@@ -1,3 +1,3 @@\n alpha\n-beta\n+B\n gamma\n"
    assert approval["preview"] == diff and "beta" in (workspace / "note.txt").read_text()
    await decide(api, approval, approve)
    await api.answer(session)
    [result] = last(model, "solo").results("edit_file")
    assert (is_error(result) and "denied" in result) != approve
    assert [change["diff"] for change in await api.items(session, "file-changes")] == [diff] * approve


async def test_the_network_needs_approval_for_each_command(api, model, server):
    probe = f"exec 3<>/dev/tcp/127.0.0.1/{server.port} && echo $((6 * 7))connected"
    session = await solo(api, model, shell(probe, network=True), shell(probe))
    approval = await asked(api, session)
    assert "network" in approval["reason"] and approval["arguments"]["command"] == probe
    await decide(api, approval, True)
    await api.answer(session)
    assert ["42connected" in result for result in last(model, "solo").results("shell")] == [True, False]


async def test_answers_from_many_clients_at_once_run_the_command_once(api, model, workspace):
    session = await solo(api, model, shell("echo ran >> log.txt"), permission_level="ASK")
    approval = await asked(api, session)
    async with api.socket() as one, api.socket() as other:
        await one.subscribe(session)
        frames = [
            tab.send("tool_approval", session, approvalId=approval["id"], approve=True)
            for tab in (one, other)
        ]
        answers = await asyncio.gather(decide(api, approval, True), decide(api, approval, True), *frames)
        await api.answer(session)
        await eventually(lambda: "COMPLETED" in one.phases(session))
        assert [frame["type"] for frame in one.stored(session)].count("approval_resolved") == 1
    assert answers[:2] == [200, 200] and (workspace / "log.txt").read_text() == "ran\n"


async def test_of_opposite_answers_at_once_one_stands(api, model, workspace):
    session = await solo(api, model, shell("touch made.txt"), permission_level="ASK")
    approval = await asked(api, session)
    yes, no = await asyncio.gather(decide(api, approval, True), decide(api, approval, False))
    await api.answer(session)
    assert {yes, no} == {200, 409} and (workspace / "made.txt").exists() == (yes == 200)


async def test_a_denial_over_the_socket_reaches_a_child(api, member, model, workspace):
    script(model, "child", shell("touch made.txt"))
    lead(model, spawn("child"))
    session = await api.start("[[lead]]", permission_level="ASK")
    approval = await asked(api, session)
    assert await decide(member, approval, True) == 404
    async with api.socket() as socket:
        await socket.send("tool_approval", session, approvalId=approval["id"], approve=False)
        await api.answer(session)
    assert "denied" in last(model, "child").results("shell")[0] and not (workspace / "made.txt").exists()


async def test_a_cancel_withdraws_a_childs_request(api, model, workspace):
    script(model, "child", shell("touch made.txt"))
    lead(model, spawn("child"))
    session = await api.start("[[lead]]", permission_level="ASK")
    approval = await asked(api, session)
    await api.post(f"/sessions/{session}/cancel")
    assert await api.items(session, "approvals") == []
    assert await decide(api, approval, True) == 409
    assert (await api.get(approval["session_id"]))["phase"] == "CANCELLED"
    assert not (workspace / "made.txt").exists()


async def test_with_no_sandbox_an_admin_must_approve_even_after_a_restart(alone, model):
    server = alone.server
    server.env["RETINUE_SANDBOX"] = "off"
    token, _ = await asyncio.gather(server.token("bo"), server.start())
    member = Client(server, token)
    try:
        session = await solo(member, model, shell("echo $((6 * 7))ran $OPENAI_API_KEY."))
        approval = await asked(member, session)
        assert approval["needs_admin"] and await decide(member, approval, True) == 403
        assert await in_database(server, "print(Session.objects.exclude(worker='').count())") == "0"

        await server.crash()
        await server.start()
        assert await asked(member, session) == approval
        assert await decide(alone, approval, True) == 200
        await member.answer(session)
    finally:
        await member.close()
    assert "42ran ." in last(model, "solo").results("shell")[0]
    assert len(model.turns_of("solo")) == 2
