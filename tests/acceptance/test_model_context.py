"""What a model is given on real set-ups: files, instructions, long lists and MCP servers."""

import io
import json
import re
import sys
from base64 import b64encode

import aiohttp
import psutil
import pytest
from PIL import Image

from sessions_app.agent.prompts import Limits, permission_text
from tests.support.product import Server, eventually
from tests.support.scenarios import by_hand, commit_all, edit, live_in, outputs, put, shell, told
from tests.support.scripted_model import Reply
from tests.support.scripts import allows_no_call, call, is_error, last, lead, script, spawn, use

PROMPT_TOKENS = 4000
CHARACTERS_PER_TOKEN = 4


@pytest.fixture(scope="module")
async def server(model_server, tmp_path_factory):
    """A server whose operator has instructions of their own."""
    server, home = (
        Server(tmp_path_factory.mktemp("server"), model_server.url),
        tmp_path_factory.mktemp("user"),
    )
    put(home, {"claude/CLAUDE.md": "Call me Ada."})
    live_in(server, home)
    server.env["CLAUDE_CONFIG_DIR"] = str(home / "claude")
    try:
        await server.start()
        yield server
    finally:
        await server.crash()


def system_of(turn):
    return turn.messages[0]["content"]


def saved_at(result):
    return re.search(r"is in (/\S+)", result)[1]


def replies(model, name, *rounds):
    """A role that makes each round's calls, or for None, answers."""
    waiting = list(rounds)

    async def role(turn):
        calls = waiting.pop(0) if waiting else None
        return use(calls) if calls else Reply("Done.")

    role.__name__ = name
    model.role(role)


async def follow_up(api, model, session, name):
    """Send a user's message, and give the text that came between it and the model's next reply."""
    before = len(model.turns_of(name))
    await api.say(session, "Go on.")
    await eventually(lambda: len(model.turns_of(name)) > before, 60)
    await api.answer(session)
    return model.turns_of(name)[before].text.rpartition("Go on.")[2]


# The prompt


async def test_the_prompt_with_all_tools_is_small(api, model, workspace):
    commit_all(workspace)
    put(workspace, {f"src/a_file_with_a_long_name_{n}.py": "" for n in range(300)})
    by_hand("git add .", workspace)
    await outputs(api, model)
    turn = last(model, "probe0")
    size = len(system_of(turn)) + len(json.dumps(turn.body["tools"], separators=(",", ":")))
    assert size / CHARACTERS_PER_TOKEN < PROMPT_TOKENS


async def test_the_prompt_gives_the_branch_and_status_and_siblings_share_theirs(api, model, workspace):
    commit_all(workspace)
    by_hand("git switch -qc fix/login && echo more >> note.txt", workspace)
    script(model, "child")
    script(model, "lead", spawn("child:1"), shell("touch new.txt"), spawn("child:2"), call("wait_subagents"))
    await api.ask("[[lead]]")
    assert re.search(r"fix/login\n.*\n M note.txt", system_of(last(model, "lead")))
    (shared,) = {system_of(turn) for turn in model.turns_of("child")}
    assert "fix/login" in shared


async def test_a_read_only_prompt_promises_no_writing(api, model):
    await outputs(api, model, permission_level="READ_ONLY")
    text = system_of(last(model, "probe0"))
    assert "cannot change the workspace" in text and "only to the workspace" not in text


# File tools


async def test_a_file_that_was_read_in_part_is_not_replaced_whole(api, model, workspace):
    lines = [f"value_{n} = {n}\n" for n in range(3000)]
    put(workspace, {"table.py": "".join(lines)})
    rewrite = call("write_file", path="table.py", content="# Values\n")
    reads = [call("read_file", path="table.py", **part) for part in ({"limit": 2000}, {"offset": 2001})]
    _, refused, _, replaced = await outputs(api, model, reads[0], rewrite, reads[1], rewrite)
    assert "only in part" in refused and replaced == "Replaced table.py."


@pytest.mark.rewrites_history
async def test_a_file_whose_read_was_cut_to_fit_the_context_is_not_replaced_whole(api, model, workspace):
    put(workspace, {"table.py": (table := "value = 'a long enough line'\n" * 1500)})

    @model.role
    async def main(turn):
        if len(turn.text) > 30_000:
            return Reply("This model's maximum context length is 8000 tokens.", status=400)
        steps = call("read_file", path="table.py"), call("write_file", path="table.py", content="# Values\n")
        return use(steps[turn.step]) if turn.step < 2 else Reply("Done.")

    await api.ask("[[main]]")
    assert "left out to fit the context" in last(model, "main").text
    assert (workspace / "table.py").read_text() == table


async def test_a_commands_cut_output_can_be_searched(api, model):
    @model.role
    async def main(turn):
        if turn.step == 1:
            return use(call("grep", pattern="^12345$", path=saved_at(turn.results("shell")[0])))
        return Reply("Done.") if turn.step else use(shell("seq 30000"))

    await api.ask("[[main]]")
    turn = last(model, "main")
    assert turn.results("grep") == [f"{saved_at(turn.results('shell')[0])}:12345:12345"]


async def test_text_in_another_encoding_is_said_to_be_so_and_can_be_read(api, model, workspace):
    put(workspace, {"login.c": "// 检查用户是否已经登录\nint ok;\n".encode("gbk")})
    reads = call("read_file", path="login.c"), call("read_file", path="login.c", encoding="gbk")
    plain, named = await outputs(api, model, *reads)
    assert "not UTF-8" in plain and named == "// 检查用户是否已经登录\nint ok;\n"


# Instructions, skills and roles


@pytest.mark.parametrize(
    "work",
    [
        call("read_file", path="web/page.txt"),
        call("write_file", path="web/new/file.txt", content=""),
        call("grep", pattern="page", path="web"),
        shell("ls", workdir="web"),
        shell("cd web && ls"),
    ],
    ids=["read", "write", "grep", "workdir", "cd"],
)
async def test_a_packages_own_instructions_reach_whoever_works_in_it_once(api, model, workspace, work):
    put(
        workspace, {"web/AGENTS.md": "Never use tabs.\n", "web/page.txt": "page\n", "api/AGENTS.md": "Other."}
    )
    script(model, "lead", work, edit("page", "Page", "web/page.txt"))
    await api.ask("[[lead]]")
    assert "Never use tabs" in model.turns_of("lead")[1].text
    text = await told(api, model, "lead")
    assert text.count("Never use tabs") == 1 and "Other." not in text


async def test_a_child_in_a_private_copy_gets_a_packages_instructions(api, model, workspace):
    put(workspace, {"web/AGENTS.md": "Never use tabs.\n", "web/page.txt": "page\n"})
    commit_all(workspace)
    script(model, "child", call("read_file", path="web/page.txt"))
    lead(model, spawn("child", isolation="worktree"))
    await api.ask("[[lead]]")
    assert "Never use tabs" in last(model, "child").text


async def test_changed_instructions_are_appended_at_the_next_message(api, model, workspace):
    put(workspace, {"AGENTS.md": "Use npm.", "CLAUDE.md": "Be brief.", "web/AGENTS.md": "Tabs.", "web/f": ""})
    script(model, "child")
    replies(
        model, "main", call("read_file", path="web/f"), None, None, spawn("child"), call("wait_subagents")
    )
    session = await api.start("[[main]]")
    await api.answer(session)
    assert await follow_up(api, model, session, "main") == ""
    put(workspace, {"AGENTS.md": "Use pnpm.", "web/AGENTS.md": "Spaces."})
    put(workspace, {".claude/skills/pdf/SKILL.md": "---\ndescription: Fills forms\n---\n"})
    (workspace / "CLAUDE.md").unlink()
    news = await follow_up(api, model, session, "main")
    for text in (
        "Use pnpm.",
        "Spaces.",
        "Fills forms",
        "No longer applies: the earlier instructions from CLAUDE.md",
    ):
        assert text in news
    assert "Use pnpm." in system_of(last(model, "child"))
    assert await follow_up(api, model, session, "main") == ""


@pytest.mark.rewrites_history
async def test_changed_instructions_reach_a_session_that_was_rewound_to_its_start(api, model, workspace):
    put(workspace, {"AGENTS.md": "Use npm."})
    script(model, "main")
    session = await api.start("[[main]]")
    await api.answer(session)
    first, _ = await api.items(session, "messages")
    await api.post(f"/sessions/{session}/rewind", message_id=first["id"])
    put(workspace, {"AGENTS.md": "Use pnpm."})
    await api.say(session, "[[main]] Again.")
    await api.answer(session)
    assert "Use pnpm." in last(model, "main").text


async def test_changed_instructions_reach_a_session_whose_first_call_failed(api, model, workspace):
    put(workspace, {"AGENTS.md": "Use npm."})

    @model.role
    async def main(turn):
        return Reply("Done.") if "Go on." in turn.text else Reply("No such model.", status=404)

    session = await api.start("[[main]]")
    assert (await api.ended(session))["phase"] == "FAILED"
    put(workspace, {"AGENTS.md": "Use pnpm."})
    assert "Use pnpm." in await follow_up(api, model, session, "main")


@pytest.mark.rewrites_history
async def test_changed_instructions_are_told_again_after_a_summary(api, model, workspace):
    put(workspace, {"AGENTS.md": "Use npm.", "long.txt": "filler line\n" * 2000})
    reads = []

    @model.role
    async def main(turn):
        if allows_no_call(turn):
            return Reply("Some files were read.")
        if len(turn.text) > 60_000:
            return Reply("This model's maximum context length is 15000 tokens.", status=400)
        if len(model.turns_of("main")) == 1 or len(reads) == 4:
            return Reply("Done.")
        reads.append(turn)
        return use(call("read_file", path="long.txt", offset=len(reads)))

    session = await api.start("[[main]]")
    await api.answer(session)
    put(workspace, {"AGENTS.md": "Use pnpm."})
    await follow_up(api, model, session, "main")
    assert "Some files were read." in last(model, "main").text
    assert all("Use pnpm." in turn.text for turn in model.turns_of("main")[1:] if not allows_no_call(turn))


async def test_a_lowered_permission_level_is_told(api, model):
    script(model, "main")
    session = await api.start("[[main]]")
    await api.answer(session)
    assert await api.status("PATCH", f"/sessions/{session}", permission_level="READ_ONLY") == 200
    assert "cannot change the workspace" in await follow_up(api, model, session, "main")


def test_the_prompt_says_when_nobody_can_approve():
    assert "Nobody is here to approve" in permission_text(Limits("ASK", has_sandbox=True, unattended=True))
    assert "Nobody" not in permission_text(Limits("ASK", has_sandbox=True, unattended=False))


async def test_a_member_never_gets_the_operators_own_instructions(api, member, model):
    await outputs(api, model)
    await outputs(member, model)
    assert "Call me Ada." in last(model, "probe0").text and "Call me Ada." not in last(model, "probe1").text


async def test_many_skills_and_roles_leave_room_to_work_and_can_be_found(api, model, workspace):
    for n in range(200):
        about = "Use it for work of one kind. " * 11 + "It knows origami." * (n == 177)
        file = f"---\nname: expert-{n}\ndescription: {about}\n---\nWork.\n"
        put(workspace, {f".claude/skills/expert-{n}/SKILL.md": file, f".claude/agents/expert-{n}.md": file})
    (found,) = await outputs(api, model, call("search_catalog", query="origami"))
    assert "role expert-177" in found and ".claude/skills/expert-177/SKILL.md" in found
    assert len(system_of(last(model, "probe0"))) < 12_000


# MCP

DESK = """\
import json, os, sys
given = json.load(open(sys.argv[1]))
about = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
about["serverInfo"] = {"name": "desk", "version": "1"}
echo = {"content": [{"type": "text", "text": json.dumps([os.getpid(), *sys.argv[2:]])}]}
results = {
    "initialize": about | given.get("about", {}),
    "tools/list": {"tools": given["tools"]},
    "tools/call": given.get("result", echo),
}
for request in map(json.loads, sys.stdin):
    if "id" in request:
        result = results.get(request["method"])
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
"""
LOOK = call("mcp__desk__look")
SERVERS = "/admin/sessions_app/mcpconfig/"


def tool(name="look", **schema):
    return {"name": name, "description": "Looks.", "inputSchema": schema or {"type": "object"}}


def by_name(name):
    return call("call_catalog_tool", name=f"mcp__desk__{name}", arguments={"n": 1})


MANY = [tool(f"look_{n}") | {"annotations": {"readOnlyHint": n == 0}} for n in range(120)]


class Desk:
    """An admin, who pastes and deletes the MCP server `desk`."""

    def __init__(self, browser, folder):
        self.browser, self.folder = browser, folder

    async def __call__(self, *args, wrapped=True, **given):
        put(self.folder, {"desk.py": DESK, "desk.json": json.dumps({"tools": [tool()]} | given)})
        files = [f"{self.folder}/desk.py", f"{self.folder}/desk.json"]
        servers = {"desk": {"command": sys.executable, "args": [*files, *args]}}
        text = json.dumps({"mcpServers": servers} if wrapped else servers)
        return await self._post(f"{SERVERS}add/", servers=text, replace="on")

    async def delete(self):
        for number in set(re.findall(r"mcpconfig/(\d+)/", await (await self.browser.get(SERVERS)).text())):
            assert await self._post(f"{SERVERS}{number}/delete/", post="yes")

    async def _post(self, page, **form):
        text = await (await self.browser.get(page)).text()
        form["csrfmiddlewaretoken"] = re.search(r'name="csrfmiddlewaretoken" value="([^"]+)', text)[1]
        return (await self.browser.post(page, data=form, allow_redirects=False)).status == 302


@pytest.fixture(scope="module")
async def admin_browser(server):
    link = (await server.command("link", "ada", "--admin")).stdout.split()[-1]
    async with aiohttp.ClientSession(server.url, cookie_jar=aiohttp.CookieJar(unsafe=True)) as browser:
        await browser.get("/" + link.split("/", 3)[3])
        yield browser


@pytest.fixture
async def desk(admin_browser, tmp_path):
    yield (desk := Desk(admin_browser, tmp_path))
    await desk.delete()


async def test_odd_tools_cost_only_themselves(api, model, desk):
    odd = [tool("text", type="string"), {"name": "bare"}, 7]
    assert await desk(tools=[tool(type="object", properties={"ids": {"type": "array"}}), *odd])
    (result,) = await outputs(api, model, LOOK)
    offered = {each["function"]["name"]: each["function"] for each in last(model, "probe0").body["tools"]}
    assert not is_error(result) and "mcp__desk__bare" in offered
    assert "items" in offered["mcp__desk__look"]["parameters"]["properties"]["ids"]
    assert "its tool text is left out" in await told(api, model, "probe0")


async def test_more_tools_than_a_provider_takes_are_found_and_called(api, model, desk):
    assert await desk(tools=MANY)
    found, result = await outputs(api, model, call("search_catalog", query="look 117"), by_name("look_117"))
    assert found.startswith("tool mcp__desk__look_117: Looks.\nArguments: ") and not is_error(result)
    assert len(last(model, "probe0").tools) < 40


async def test_a_tool_that_is_called_by_name_keeps_its_approval_and_level(api, model, desk):
    assert await desk(tools=MANY)
    read, change = await outputs(
        api, model, by_name("look_0"), by_name("look_1"), permission_level="READ_ONLY"
    )
    assert not is_error(read) and is_error(change)
    script(model, "asker", by_name("look_0"), by_name("look_1"))
    session = await api.start("[[asker]]", permission_level="ASK")
    (approval,) = await eventually(lambda: api.items(session, "approvals"))
    assert "mcp__desk__look_1" in json.dumps(approval)
    await api.post(f"/approvals/{approval['id']}", approve=False)
    await api.answer(session)
    assert [is_error(each) for each in last(model, "asker").results("call_catalog_tool")] == [False, True]


@pytest.mark.parametrize("context", ["none", "fork"])
@pytest.mark.rewrites_history
async def test_a_role_limits_the_tools_that_are_called_by_name(api, model, workspace, desk, context):
    assert await desk(tools=MANY)
    clerk = "---\ndescription: D\ndisallowedTools: mcp__desk__look_5\n---\nFile things."
    put(workspace, {".claude/agents/clerk.md": clerk})
    calls = [by_name("look_5"), call("mcp__desk__look_5"), by_name("look_6")]
    results = []

    @model.role
    async def lead(turn):
        if "File things." not in turn.text:
            return (
                Reply("Done.")
                if turn.step
                else use(call("delegate", agent_type="clerk", task="[[lead]] Go.", context=context))
            )
        if turn.messages[-1]["role"] != "tool":
            return use(*calls)
        results.extend(message["content"] for message in turn.messages[-3:])
        return Reply("Done.")

    await api.ask("[[lead]]")
    assert list(map(is_error, results)) == [True, True, False]


async def test_data_and_pictures_beside_a_summary_reach_the_model(api, model, desk):
    Image.new("RGB", (8, 8)).save(png := io.BytesIO(), "PNG")
    data = b64encode(png.getvalue()).decode()
    content = [{"type": "text", "text": "Found 2."}, {"type": "image", "mimeType": "image/png", "data": data}]
    assert await desk(result={"content": content, "structuredContent": {"tickets": ["T-17", "T-42"]}})
    (result,) = await outputs(api, model, LOOK)
    assert "T-42" in result and data in json.dumps(last(model, "probe0").body)


async def test_a_long_result_is_saved_to_be_read_on(api, model, desk):
    text = "".join(f"ticket {n}\n" for n in range(1, 10_001))
    assert await desk(result={"content": [{"type": "text", "text": text}]})

    @model.role
    async def main(turn):
        if turn.step == 1:
            return use(call("read_file", path=saved_at(turn.results(LOOK.name)[0]), offset=5000, limit=1))
        return Reply("Done.") if turn.step else use(LOOK)

    await api.ask("[[main]]")
    turn = last(model, "main")
    assert "ticket 5000" not in turn.results(LOOK.name)[0] and "ticket 5000" in turn.results("read_file")[0]


async def test_a_servers_advice_on_its_tools_reaches_the_model(api, model, desk):
    assert await desk(about={"instructions": "Look before you file a ticket."}, wrapped=False)
    (result,) = await outputs(api, model, LOOK)
    assert not is_error(result) and "Look before you file" in system_of(last(model, "probe0"))


async def test_a_placeholder_is_filled_or_refused_and_a_deleted_server_stops(api, model, server, desk):
    assert not await desk("${NOT_SET_ANYWHERE}")
    assert await desk("${HOME}/tickets")
    (result,) = await outputs(api, model, LOOK)
    process, folder = json.loads(result)
    assert folder == f"{server.env['HOME']}/tickets"
    await desk.delete()
    await eventually(lambda: not psutil.pid_exists(process))


@pytest.mark.rewrites_history
async def test_rights_that_are_raised_while_a_server_starts_bring_their_tools(api, model, desk, tmp_path):
    assert await desk()
    started, may_go_on = tmp_path / "started", tmp_path / "go"
    wait = (
        f"import os, time\nopen('{started}', 'w')\nwhile not os.path.exists('{may_go_on}'): time.sleep(0.02)"
    )
    put(tmp_path, {"desk.py": f"{wait}\n{DESK}"})
    script(model, "main")
    session = await api.start("[[main]]", permission_level="READ_ONLY")
    await eventually(started.exists)
    assert await api.status("PATCH", f"/sessions/{session}", permission_level="READ_WRITE") == 200
    may_go_on.touch()
    await api.answer(session)
    assert "write_file" in last(model, "main").tools


async def test_a_repaired_server_reaches_a_session_at_its_next_message(api, model, desk, tmp_path):
    assert await desk()
    put(tmp_path, {"desk.py": "raise SystemExit(3)"})
    replies(model, "main", None, by_name("look"))
    session = await api.start("[[main]]")
    await api.answer(session)
    assert "desk is unavailable" in await told(api, model, "main")
    put(tmp_path, {"desk.py": DESK})
    assert "mcp__desk__look: Looks." in await follow_up(api, model, session, "main")
    assert not is_error(last(model, "main").results("call_catalog_tool")[0])
