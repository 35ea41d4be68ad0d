from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, spawn
from tests.support.serving import browser

ODD, STORED = "a\0b \ud800 🙂 \u2028 <i>", "a\ufffdb \ufffd 🙂 \u2028 <i>"


async def test_any_text_is_stored_sent_and_shown(api, model, server):
    @model.role
    async def child(turn):
        return Reply(ODD)

    @model.role
    async def odd(turn):
        calls = [
            call("write_file", path="odd.txt", content=ODD),
            call("shell", command=r"printf 'x\0y\377'"),
            call(ODD, **{ODD: ODD}),
            spawn(f"child:{ODD}", title=ODD),
        ]
        return Reply(ODD, [] if turn.step else calls, deltas=[{"reasoning_content": ODD}])

    session = await api.start(f"[[odd]]{ODD}", title=ODD)
    assert await api.answer(session) == STORED
    async with api.socket() as socket:
        await socket.subscribe(session)
        await socket.send("send_message", session, content=ODD, eventId=ODD)
        await eventually(lambda: socket.phases(session).count("COMPLETED") == 2)
        await api.say(session, "a repeat", event_id=ODD)
        await socket.send(ODD, session, **{ODD: ODD})
        await eventually(lambda: socket.of("error"))
    assert [error["status"] for error in socket.of("error")] == [422]
    messages = await api.items(session, "messages")
    assert [m["content"] for m in messages if m["role"] == "USER"] == [f"[[odd]]{STORED}", STORED]
    framed = [frame["data"]["content"] for frame in socket.stored(session) if "messageId" in frame["data"]]
    assert framed == [message["content"] for message in messages]
    assert messages[1]["reasoning"] == STORED and sum(m["role"] == "TOOL" for m in messages) == 4
    [execution] = await api.items(session, "subagents")
    assert execution["status"] == "COMPLETED" and "🙂" in execution["title"]
    assert "🙂" in (await api.get(session))["title"]
    assert [change["path"] for change in await api.items(session, "file-changes")] == ["odd.txt"]
    assert await api.status("POST", "/sessions", model=ODD) == 422
    async with browser(server, "ada") as http:
        for pk in (session, execution["child_session_id"]):
            for path in (f"/sessions/{pk}/", f"/admin/sessions_app/session/{pk}/change/"):
                async with http.get(path) as response:
                    assert response.status == 200 and "🙂" in await response.text()
    assert "Traceback" not in server.log.read_text()
