"""What an operator sets up in the database: models, MCP servers and daily budgets."""

import asyncio
import json
import sys
from pathlib import Path

import pytest

from tests.llm.anthropic_server import AnthropicModel
from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, is_error, last, lead, script, spawn, use

SAMPLE_SERVER = Path(__file__).parents[1] / "mcp_client" / "sample_server.py"


async def store(server, code):
    done = await server.command("shell", "-c", f"from sessions_app.models import *\n{code}")
    assert done.returncode == 0, done.stderr


@pytest.fixture(scope="module")
async def mcp(server):
    entry = json.dumps({"command": sys.executable, "args": [str(SAMPLE_SERVER)], "timeout": 20})
    await store(server, f"McpConfig(name='sample', secret={entry!r}).save()")
    await asyncio.sleep(0.5)  # a worker rereads settings this often


async def test_children_share_an_mcp_server_and_its_death_costs_one_call(api, model, mcp, tmp_path):
    record = call("mcp__sample__record", path=str(tmp_path / "calls"), then="die")
    script(model, "child", call("mcp__sample__echo", text="from afar"))
    script(model, "lead", record, [spawn("child:a"), spawn("child:b", "explorer")])
    assert await api.answer(await api.start("[[lead]]"), 60) == "RESULT()"
    assert is_error(last(model, "lead").results("mcp__sample__record")[0])
    assert len((tmp_path / "calls").read_text().splitlines()) == 1
    for name in "ab":
        assert "from afar" in last(model, "child", name).results("mcp__sample__echo")[0]
    assert "mcp__sample__record" in last(model, "child", "a").tools - last(model, "child", "b").tools


async def test_under_ask_an_mcp_call_that_may_write_needs_approval(api, model, mcp, tmp_path):
    record = call("mcp__sample__record", path=str(tmp_path / "calls"))
    script(model, "lead", call("mcp__sample__echo", text="free"), record)
    session = await api.start("[[lead]]", permission_level="ASK")
    [approval] = await eventually(lambda: api.items(session, "approvals"), 60)
    assert approval["tool"] == "mcp__sample__record" and not (tmp_path / "calls").exists()
    await api.post(f"/approvals/{approval['id']}", approve=True)
    await api.answer(session)
    assert (tmp_path / "calls").exists()


async def test_a_daily_budget_holds_across_sessions_and_their_deletion(server, member, model):
    await store(server, "from django.contrib.auth.models import User\n" + BUDGET)
    await asyncio.sleep(1)

    @model.role
    async def endless(turn):
        return use(call("glob", pattern="*"))

    first = await member.start("[[endless:a]]")
    assert "daily budget of 300" in (await member.ended(first, 60))["error"]
    assert await member.status("DELETE", f"/sessions/{first}") == 204
    assert "daily budget" in (await member.ended(await member.start("[[endless:b]]")))["error"]
    assert len(model.turns) == 3


BUDGET = "DailyBudget.objects.create(user=User.objects.get(username='bo'), tokens=300)"


async def test_the_main_job_runs_on_a_stored_anthropic_model(server, api):
    claude = AnthropicModel()
    await claude.start()
    try:
        fields = f"alias='claude', provider='anthropic', name='claude-test', base_url={claude.url!r}"
        await store(server, f"ModelConfig({fields}, secret='sk-ant-test').save()")

        @claude.role
        async def child(turn):
            return Reply("RESULT()") if turn.step else use(call("read_file", path="note.txt"))

        lead(claude, spawn("child:a"), spawn("child:b"))
        assert await api.answer(await api.start("[[lead]]", model="claude"), 60) == "seen 2"
        assert claude.refusals == []
    finally:
        await claude.stop()
