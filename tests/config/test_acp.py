"""`retinue acp`, under the official TypeScript client."""

import asyncio
import base64
import io
import sys
from pathlib import Path

import PIL.Image
import pytest

from tests.support.commands import exit_code
from tests.support.editor import EditorError, open_editor
from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, held, last, lead, script, spawn, use

ANSWER = "First **this**, 然后 that, and then all the rest."


def diff_of(shown):
    [diff] = [each for each in shown["content"] if each["type"] == "diff"]
    return Path(diff["path"]).name, diff.get("oldText"), diff["newText"]


async def test_a_turn_streams_shows_its_calls_and_can_be_loaded_again(fresh, model, workspace):
    gates, first_piece_seen = held(model), asyncio.Event()
    rounds = [
        [
            call(
                "update_plan",
                steps=[{"text": "Look", "status": "done"}, {"text": "Edit", "status": "pending"}],
            )
        ],
        [call("read_file", path="note.txt"), call("read_file", path="absent.txt")],
        [
            call("write_file", path="note.txt", content="one\n"),
            call("write_file", path="new.txt", content="a\n"),
        ],
        [
            call("edit_file", path="new.txt", old_string="a", new_string="b"),
            spawn("held:a", title="Look around"),
        ],
    ]

    @model.role
    async def worker(turn):
        if turn.step < len(rounds):
            return use(*rounds[turn.step])
        if "RESULT(a)" not in turn.text:
            return Reply("Waiting. ")
        return Reply(ANSWER, chunks=6, pause=first_piece_seen.wait)

    picture = io.BytesIO()
    PIL.Image.new("RGB", (4, 4)).save(picture, "PNG")
    blocks = [
        {"type": "resource_link", "name": "note.txt", "uri": (workspace / "note.txt").as_uri()},
        {"type": "resource", "resource": {"uri": (workspace / "a b.py").as_uri(), "text": "unsaved = True"}},
        {"type": "image", "mimeType": "image/png", "data": base64.b64encode(picture.getvalue()).decode()},
    ]
    async with open_editor(fresh) as editor:
        session = await editor.new(workspace)
        turn = asyncio.create_task(editor.prompt(session, "[[worker]] See", *blocks))
        await eventually(lambda: "Waiting." in editor.text(), 60)
        assert editor.calls()["Subagent #1 Look around"]["status"] == "in_progress"
        gates["a"].set()
        await eventually(lambda: "First" in editor.text())
        assert not turn.done()
        first_piece_seen.set()
        assert await turn == "end_turn"
        assert (editor.text(), editor.text("user_message_chunk")) == (f"Waiting. {ANSWER}", "")
        assert editor.calls()["Subagent #1 Look around"]["status"] == "completed"
        assert "rewind" in [
            each["name"] for each in editor.of("available_commands_update")[0]["availableCommands"]
        ]
    asked = model.turns[0]
    assert "See @note.txt @a b.py" in asked.text and "unsaved = True" in asked.text
    assert "image_url" in str(asked.messages)

    async with open_editor(fresh) as later:
        [listed] = (await later.request("session/list", cwd=str(workspace)))["sessions"]
        await later.load(listed["sessionId"], workspace)
        assert later.text("user_message_chunk").startswith("[[worker]] See")
        assert later.text() == editor.text()
        for shown in (editor, later):
            calls = shown.calls()
            assert [entry["status"] for entry in shown.of("plan")[0]["entries"]] == ["completed", "pending"]
            assert (calls["Read absent.txt"]["kind"], calls["Read absent.txt"]["status"]) == (
                "read",
                "failed",
            )
            assert diff_of(calls["Write note.txt"]) == ("note.txt", "alpha\nbeta\ngamma\n", "one\n")
            assert diff_of(calls["Write new.txt"]) == ("new.txt", None, "a\n")
            assert diff_of(calls["Edit new.txt"]) == ("new.txt", "a", "b")
        assert await later.prompt(session, "/undo") == "end_turn"
        assert "Undone: new.txt, note.txt" in later.text()
    assert [path.name for path in workspace.iterdir()] == ["note.txt"]


async def test_modes_permissions_cancel_and_errors(fresh, model, workspace):
    script(model, "child", call("shell", command="echo hello > child.txt"))
    writes = [call("write_file", path=name, content="text\n") for name in ("yes.txt", "no.txt")]
    script(model, "asker", *writes, call("delegate", agent_type="worker", task="[[child]]", title="Help"))

    @model.role
    async def refused(turn):
        return Reply("No credit left", status=402)

    assert await exit_code(fresh.launch("acp"), 60) == 1
    assert "with pipes for stdin and stdout" in fresh.log.read_text()
    async with open_editor(fresh) as editor:
        session = await editor.new(workspace)
        await editor.request("session/set_mode", sessionId=session, modeId="ASK")
        chosen = await editor.request(
            "session/set_config_option", sessionId=session, configId="effort", value="high"
        )
        assert [each["currentValue"] for each in chosen["configOptions"]] == [
            "ASK",
            "openai:scripted",
            "high",
        ]
        turn = asyncio.create_task(editor.prompt(session, "[[asker]]"))
        assert diff_of((await editor.question(0))["toolCall"]) == ("yes.txt", None, "text\n")
        editor.choose(0, "allow_once")
        await editor.question(1)
        editor.choose(1, "reject_once")
        assert (await editor.question(2))["toolCall"]["title"] == "#1 Help: Run echo hello > child.txt"
        editor.cancel(session)
        assert await turn == "cancelled"
        assert {call["status"] for call in editor.calls().values()} == {"completed", "failed"}
        assert editor.of("current_mode_update")[0]["currentModeId"] == "ASK"

        with pytest.raises(EditorError, match="No credit left"):
            await editor.prompt(await editor.new(workspace), "[[refused]]")
        with pytest.raises(EditorError, match=r"-32002.*has a session 99"):
            await editor.load(99, workspace)
        with pytest.raises(EditorError, match=r"-32602.*absolute path"):
            await editor.new("relative")
        with pytest.raises(EditorError, match="must be one of READ_ONLY"):
            await editor.request("session/set_mode", sessionId=session, modeId="anything")
    assert sorted(path.name for path in workspace.iterdir()) == ["note.txt", "yes.txt"]


async def test_the_editors_mcp_servers_serve_its_session_alone(fresh, model, workspace):
    script(model, "user", call("mcp__sample__echo", text="ab", times=2))
    script(model, "other")
    program = str(Path(__file__).parents[1] / "mcp_client/sample_server.py")
    async with open_editor(fresh) as editor:
        own = await editor.new(
            workspace, [{"name": "sample", "command": sys.executable, "args": [program], "env": []}]
        )
        await editor.prompt(own, "[[user]]")
        await editor.prompt(await editor.new(workspace), "[[other]]")
    assert last(model, "user").results("mcp__sample__echo") == ["abab"]
    assert "mcp__sample" not in str(last(model, "other").body)


async def test_with_a_server_the_work_goes_on_and_is_shared(api, server, model, workspace):
    gates = held(model)
    lead(model, spawn("held:a"), call("write_file", path="out.txt", content="text\n"))
    async with open_editor(server, "--user", "ada", "--permission-level", "ASK") as editor:
        session = await editor.new(workspace)
        turn = asyncio.create_task(editor.prompt(session, "[[lead]]"))
        await editor.question(0)
        [approval] = await api.items(session, "approvals")
        await api.post(f"/approvals/{approval['id']}", approve=True)
        await api.say(session, "From the browser")
        await eventually(lambda: editor.text("user_message_chunk") == "From the browser")
        await eventually(lambda: any("$/cancel_request" in line for line in editor.raw))
    turn.cancel()
    gates["a"].set()
    assert await api.answer(session) == "seen 1"
    assert len(model.turns_of("held")) == 1
