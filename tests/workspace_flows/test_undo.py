import asyncio

import pytest

from tests.support.product import eventually
from tests.support.scripts import held, last, lead, script, spawn
from tests.workspace_flows.support import (
    changed,
    children_of,
    contents,
    download,
    edit,
    family,
    in_database,
    request,
    shell,
    solo,
    undo,
    write,
)


async def test_a_child_a_file_and_then_everything_are_undone(api, model, workspace):
    before = contents(workspace)
    second = [edit("gamma", "G"), write("deep/b.txt", "b\n"), write("c.txt", "c\n")]
    session, (first, _) = await family(api, model, [edit("alpha", "A"), write("a.txt", "a\n")], second)

    async with api.socket() as socket:
        await socket.subscribe(first, (await api.items(first, "messages"))[-1]["seq"])
        assert await undo(api, first) == (200, {"undone": ["a.txt", "note.txt"], "kept": []})
        await eventually(lambda: [change["type"] for change in socket.of("file_change")] == ["NONE"] * 2)
    assert (workspace / "note.txt").read_text() == "alpha\nbeta\nG\n"
    assert await changed(api, session) == ["c.txt", "deep/b.txt", "note.txt"]

    assert await undo(api, session, path="deep/b.txt") == (200, {"undone": ["deep/b.txt"], "kept": []})
    assert not (workspace / "deep").exists()
    assert await undo(api, session) == (200, {"undone": ["c.txt", "note.txt"], "kept": []})
    assert (contents(workspace), await changed(api, session)) == (before, [])
    assert await undo(api, session) == (200, {"undone": [], "kept": []})
    assert await download(api, session, "patch") == b""


async def test_the_model_hears_of_an_undo_but_is_not_woken(api, model):
    session = await solo(api, model, write("a.txt", "a\n"))
    await api.answer(session)
    shown = await api.items(session, "messages")
    await undo(api, session)
    assert (await api.get(session))["phase"] == "COMPLETED"
    assert await api.items(session, "messages") == shown

    await api.say(session, "And now?")
    await api.answer(session)
    notice, question = last(model, "solo").messages[-2:]
    assert "undid" in notice["content"] and "a.txt" in notice["content"] and question["content"] == "And now?"


async def test_an_undo_that_would_destroy_a_later_edit_changes_nothing(api, model, workspace):
    session = await solo(api, model, edit("beta", "B"), write("a.txt", "a\n"))
    await api.answer(session)
    (workspace / "note.txt").write_text("alpha\nB, and more\ngamma\n")
    before = contents(workspace)
    status, body = await undo(api, session)
    assert status == 409 and "note.txt" in body["detail"]
    assert (contents(workspace), await changed(api, session)) == (before, ["a.txt", "note.txt"])
    assert await undo(api, session, path="a.txt") == (200, {"undone": ["a.txt"], "kept": []})


async def test_only_agents_that_have_stopped_can_be_undone(api, model, workspace):
    gates = held(model)
    script(model, "child", write("a.txt", "a\n"))
    lead(model, spawn("child"), spawn("held:x"))
    session = await api.start("[[lead]]")
    await eventually(lambda: api.cards(session))
    done, running = await children_of(api, session)
    assert [(await undo(api, each))[0] for each in (session, running, done)] == [409, 409, 200]
    assert not (workspace / "a.txt").exists()
    gates["x"].set()
    assert await api.answer(session) == "seen 2"
    assert f"undid the changes of child_session_id {done}" in last(model, "lead").text


async def test_a_cancelled_commands_changes_are_listed_and_undone(api, model, workspace):
    sessions = []
    for name in ("listed.txt", "undone.txt"):
        sessions.append(await solo(api, model, shell(f"echo half > {name}; sleep 60")))
        await eventually((workspace / name).exists)
        await api.post(f"/sessions/{sessions[-1]}/cancel")
        if name == "listed.txt":
            assert await eventually(lambda: changed(api, sessions[0])) == [name]
    assert await undo(api, sessions[1]) == (200, {"undone": ["undone.txt"], "kept": []})
    assert sorted(contents(workspace)) == ["listed.txt", "note.txt"]


async def test_bad_requests_undo_nothing(api, member, model):
    session = await solo(api, model, write("a.txt", "a\n"))
    await api.answer(session)
    bodies = [{"path": "note.txt"}, {"path": ""}, {"path": "../a.txt"}, {"file": "a.txt"}, {"path": 1}]
    assert [(await undo(api, session, **body))[0] for body in bodies] == [404, 404, 404, 422, 422]
    for method, route in (("POST", "undo"), ("GET", "patch"), ("GET", "workspace")):
        assert (await request(member, method, f"/sessions/{session}/{route}"))[0] == 404
    assert await changed(api, session) == ["a.txt"]


async def test_two_undos_at_once_tell_the_model_once(api, model):
    session = await solo(api, model, write("a.txt", "a\n"))
    await api.answer(session)
    assert [status for status, _ in await asyncio.gather(undo(api, session), undo(api, session))] == [
        200,
        200,
    ]
    await api.say(session, "And now?")
    await api.answer(session)
    assert last(model, "solo").text.count("The user undid") == 1


@pytest.mark.parametrize("files_done", [False, True], ids=["before the files", "before the rows"])
async def test_a_worker_finishes_an_undo_whose_request_died(api, model, server, workspace, files_done):
    before = contents(workspace)
    session, _ = await family(api, model, [edit("beta", "B"), write("a.txt", "a\n")])
    await in_database(
        server,
        "import os\nfrom sessions_app.actions import changes\nchanges.TAKEN_OVER_AFTER *= 0.05\n"
        f"changes.{'finish_undo' if files_done else 'ask_workspace'} = lambda *_: os._exit(0)\n"
        f"changes.undo(Session.objects.get(pk={session}))",
    )

    async def no_rows():
        return not await changed(api, session)

    await eventually(no_rows)
    assert contents(workspace) == before
