"""What reaches an agent through its saved output: a skill's folder, and the whole of a long MCP result."""

import json
import re
import sys

import pytest

from tests.acceptance.test_model_context import DESK
from tests.support.scenarios import commit_all, put, shell
from tests.support.scripted_model import Reply
from tests.support.scripts import call, last, use

SKILL = {
    "SKILL.md": "---\nname: tidy\ndescription: Tidies.\n---\nRead notes/how.txt, and run tidy.sh.\n",
    "notes/how.txt": "Left to right.\n",
    "tidy.sh": "#!/bin/sh\necho tidied\n",
    ".env": "SECRET=1\n",
}


def uses_the_skill(model):
    @model.role
    async def tidier(turn):
        if not turn.step:
            return use(call("search_catalog", query="Tidy"))
        if turn.step == 1 and (found := re.search(r"folder is at (\S+)", turn.text)):
            return use(
                call("read_file", path=f"{found[1]}/notes/how.txt"), shell(f"cd {found[1]}; ./tidy.sh; ls -A")
            )
        return Reply("Done.")


def install(folder):
    put(folder, SKILL)
    (folder / "tidy.sh").chmod(0o755)
    (folder / "link").symlink_to(".env")


def check_that_it_was_used(model):
    turn = last(model, "tidier")
    assert turn.results("read_file") == ["Left to right.\n"]
    [listing] = turn.results("shell")
    assert "tidied" in listing and "notes" in listing and not re.search(r"\.env|link", listing)


async def test_a_skill_in_the_runners_home_folder_comes_with_its_files(member, model, connect, tmp_path):
    install(tmp_path / "laptop/.claude/skills/tidy")
    uses_the_skill(model)
    connect()
    await member.ask("[[tidier]]", execution_mode="LOCAL")
    check_that_it_was_used(model)


@pytest.mark.parametrize("level", ["READ_ONLY", "FULL"])
async def test_a_skill_above_the_workspace_comes_with_its_files(api, model, workspace, level):
    install(workspace / ".claude/skills/tidy")
    put(workspace, {"part/a.txt": ""})
    commit_all(workspace)
    uses_the_skill(model)
    await api.ask("[[tidier]]", workspace=str(workspace / "part"), permission_level=level)
    check_that_it_was_used(model)


async def test_a_repositorys_skill_cannot_link_to_its_other_folders(api, model, workspace):
    put(workspace, {"part/a.txt": "", "private/SKILL.md": SKILL["SKILL.md"], ".claude/skills/README": ""})
    (workspace / ".claude/skills/tidy").symlink_to("../../private")
    commit_all(workspace)
    uses_the_skill(model)
    await api.ask("[[tidier]]", workspace=str(workspace / "part"))
    assert "cannot be given to you. Its folder is a link" in last(model, "tidier").text


async def test_a_long_mcp_result_is_saved_on_the_runners_computer(member, model, connect, tmp_path):
    text = "first\n" + "filler\n" * 9000 + "needle\n" + "filler\n" * 9000
    tool = {"name": "look", "inputSchema": {"type": "object"}}
    given = {"tools": [tool], "result": {"content": [{"type": "text", "text": text}]}}
    put(tmp_path, {"desk.py": DESK, "desk.json": json.dumps(given)})
    entry = {"command": sys.executable, "args": [f"{tmp_path}/desk.py", f"{tmp_path}/desk.json"]}
    code = f"McpConfig(name='desk', secret={json.dumps(entry)!r}).save()"
    assert (await member.server.command("shell", "-c", code)).returncode == 0

    @model.role
    async def looker(turn):
        if turn.step == 1:
            return use(call("grep", pattern="needle", path=re.search(r"output is in (\S+)", turn.text)[1]))
        return Reply("Done.") if turn.step else use(call("mcp__desk__look"))

    connect()
    await member.ask("[[looker]]", execution_mode="LOCAL")
    assert ":9002:needle" in last(model, "looker").results("grep")[0]
