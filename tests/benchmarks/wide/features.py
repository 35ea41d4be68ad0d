"""Each feature of a session, through every interface that has it."""

import base64
import io
import random

from PIL import Image

from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, script, spawn

from .crowds import in_turns
from .stopwatch import stopwatch

PROSE = "The **parser** drops a `token` when the [input](https://example.com) ends early.\n\n" * 8
ADMIN_LISTS = ("session", "approval", "apitoken", "signinlink", "oidcidentity", "modelconfig", "mcpconfig")
FAN_OUT = """
import asyncio
done = await asyncio.gather(*[agent(f"Say {n}.", "worker", stage=f"stage {n % 5}") for n in range(args)])
len(done)
"""


async def history(system, model, scale):
    """A session of 600 messages with 20 children: export, search, settings, fork, rewind and deletion."""
    client = system.client

    @model.role
    async def talker(turn):
        if turn.step == 0:
            return Reply(PROSE, [spawn("child") for _ in range(20 * scale)])
        reads = [call("read_file", path=f"note{n}.txt") for n in range(10)]
        return Reply(PROSE, reads * (turn.step < 50 * scale))

    session = await client.start("[[talker]] Mend the parser.")
    await client.answer(session, 600)
    first = (await client.call("GET", f"/sessions/{session}/messages?limit=1"))["items"][0]["id"]
    own, rest = f"/sessions/{session}", f"/api/v1/sessions/{session}"
    async with stopwatch(client) as watch:
        await watch.get(
            rest_export_markdown=f"{rest}/export",
            rest_export_json=f"{rest}/export?format=json",
            rest_search="/api/v1/sessions?q=parser+early",
            page_session=f"{own}/",
            page_earlier=f"{own}/earlier/?before=300",
            page_timeline=f"{own}/timeline/",
            page_settings=f"{own}/settings/",
            page_rewind_preview=f"{own}/undo-preview/?rewind_to={first}",
            admin_session=f"/admin/sessions_app/session/{session}/change/",
        )
        await watch.replay(session)
        await watch.post("rest_settings", own, "PATCH", title="Parser", permission_level="ASK")
        await watch.post("rest_rewind", f"{own}/rewind", message_id=first)
        await watch.post("rest_redo", f"{own}/redo")
        await watch.chat(
            session, chat_status="/status", chat_export="/export", chat_rewind="/rewind 1", chat_redo="/redo"
        )
        place = {"cwd": str(client.workspace), "mcpServers": []}
        await watch.editor("editor_load", "session/load", sessionId=str(session), **place)
        await watch.command("run_resume", "run", "--resume", str(session), "Go on.")
        fork = await watch.post("rest_fork", f"{own}/side-tasks", content="And?", context="fork")
        await client.answer(fork["id"], 600)
        await watch.post("rest_delete", own, "DELETE")
    return watch.figures


async def sessions(system, model, scale):
    """200 sessions: their lists, search, and the admin's lists."""
    client = system.client
    started = await in_turns(client.start(f"Task {n}. {PROSE}") for n in range(200 * scale))
    await client.answer(started[-1], 600)

    async def is_indexed():
        return (await client.call("GET", "/sessions?q=parser&limit=1"))["count"] == len(started)

    await eventually(is_indexed, 120)
    async with stopwatch(client) as watch:
        await watch.get(
            rest_search="/api/v1/sessions?q=parser+early",
            page_home="/",
            page_search="/sidebar/?q=parser+early",
            page_git_tokens="/git-tokens/",
            page_webhook="/webhook/",
            admin_dashboard="/admin/",
            admin_users="/admin/auth/user/",
            **{f"admin_{name}_list": f"/admin/sessions_app/{name}/" for name in ADMIN_LISTS},
        )
        await watch.command("command_list", "sessions")
        await watch.command("command_search", "sessions", "parser", "early", "--json")
        await watch.chat(started[0], chat_search="/sessions parser early")
        await watch.editor("editor_list", "session/list")
    return watch.figures


async def attachments(system, model, scale):
    """A message with a screenshot and 20 KB of text. Each further pair is different."""
    client, files = system.client, []
    for n in range(scale):
        noise = Image.frombytes("RGB", (160, 100), random.Random(n).randbytes(48_000))
        noise.resize((2560, 1600), Image.Resampling.NEAREST).save(picture := io.BytesIO(), "PNG")
        files += [(f"{n}.png", "image/png", picture.getvalue())]
        files += [(f"{n}.txt", "text/plain", f"{n} {PROSE * 30}".encode())]
    attached = [
        {"name": name, "media_type": kind, "data": base64.b64encode(data).decode()}
        for name, kind, data in files
    ]
    for name, _, data in files:
        (client.workspace / name).write_bytes(data)
    session = await client.start("Warm up.", attachments=attached[:1])
    await client.answer(session)
    own = f"/sessions/{session}"
    async with stopwatch(client) as watch:
        await watch.post("rest_attach", f"{own}/messages", content="See these.", attachments=attached)
        await client.answer(session)
        async with client.socket() as socket:
            with watch.timing("socket_attach"):
                await socket.send("send_message", session, content="Again.", attachments=attached)
                await eventually(lambda: "COMPLETED" in socket.phases(session))
        digest = (await client.items(session, "messages"))[0]["metadata"]["attachments"][0]["digest"]
        await watch.get(
            rest_attachment=f"/api/v1{own}/attachments/{digest}",
            rest_export=f"/api/v1{own}/export",
            page_session=f"{own}/",
        )
        await watch.chat(session, chat_attach=f"/attach {' '.join(name for name, _, _ in files)}")
    return watch.figures


async def approvals(system, model, scale):
    """50 children, each of which asks to write a file of its own."""
    client, children = system.client, 50 * scale

    @model.role
    async def writer(turn):
        return Reply("Done.", [call("write_file", path=f"{turn.arg}.txt", content=PROSE)] * (not turn.step))

    script(model, "lead", [spawn(f"writer:{n}") for n in range(children)])
    session = await client.start("[[lead]]", permission_level="ASK")
    own = f"/sessions/{session}"

    async def all_have_asked():
        return (await client.call("GET", f"{own}/approvals?limit=1"))["count"] == children

    await eventually(all_have_asked, 120)
    first, second, third, *_ = (approval["id"] for approval in await client.items(session, "approvals"))
    async with stopwatch(client) as watch:
        await watch.get(
            rest_approvals=f"/api/v1{own}/approvals?limit=1000",
            page_session=f"{own}/",
            admin_approvals="/admin/sessions_app/approval/",
        )
        await watch.chat(session)
        await watch.post("rest_approve", f"/approvals/{first}", approve=True)
        async with client.http.ws_connect("/ws/") as socket:
            with watch.timing("socket_approve"):
                await socket.send_json(
                    {"type": "tool_approval", "data": {"approvalId": second, "approve": True}}
                )
                while (await socket.receive_json())["type"] != "approval_resolved":
                    pass
        with watch.timing("all_written"):
            await watch.post("rest_remember", f"/approvals/{third}", approve=True, remember=True)
            await client.answer(session, 600)
    return watch.figures


async def processes(system, model, scale):
    """Three background processes that have each printed 100,000 lines."""
    client, count = system.client, 3 * scale
    script(model, "starter", [call("shell", command="seq 100000; sleep 600", background=True)] * count)
    async with stopwatch(client) as watch:
        with watch.timing("start_all"):
            await client.answer(session := await client.start("[[starter]]"), 600)
        own, running = f"/sessions/{session}", await client.items(session, "processes")
        assert len(running) == count
        await watch.get(rest_processes=f"/api/v1{own}/processes", page_session=f"{own}/")
        await watch.post("rest_stop", f"{own}/processes/{running[0]['process_id']}/stop")
        await watch.post("rest_stop_all", f"{own}/cancel")
    return watch.figures


async def workflow(system, model, scale):
    """A workflow of 100 agents in five stages."""
    client, agents = system.client, 100 * scale
    script(model, "lead", call("run_workflow", script=FAN_OUT, title="Say", most_agents=agents, args=agents))
    async with stopwatch(client) as watch:
        with watch.timing("run"):
            await client.answer(session := await client.start("[[lead]]"), 600)
        [ended] = await client.items(session, "workflows")
        assert (ended["status"], ended["agents_ended"]) == ("COMPLETED", agents), ended
        await watch.get(
            rest_workflows=f"/api/v1/sessions/{session}/workflows",
            rest_export=f"/api/v1/sessions/{session}/export",
            page_session=f"/sessions/{session}/",
            page_workflow=f"/sessions/{ended['child_session_id']}/",
            page_stage=f"/sessions/{ended['child_session_id']}/?stage=stage+1",
            page_timeline=f"/sessions/{session}/timeline/",
            admin_workflow=f"/admin/subagents_app/subagentexecution/{ended['workflow_id']}/change/",
        )
        await watch.replay(session)
        await watch.chat(session)
        (path := client.workspace / "fan_out.py").write_text(FAN_OUT)
        place = ("--workspace", str(client.workspace))
        await watch.command("command_run", "run", *place, "--workflow", str(path), "--args", str(agents))
    return watch.figures
