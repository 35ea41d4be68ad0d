"""Workflows as a parent and its user see them."""

import asyncio
import json
import sqlite3

import psycopg
import pytest

from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, is_error, last, results, script
from tests.workflows.support import echoes, report_of, reports, result_of, start, workflow

TWO_STAGES = """
async def both(n):
    found = await agent(f"[[echo:{n}]]", stage="find")
    return int((await agent(f"[[echo:+{int(found['result']) * 2}]]", stage="check"))["result"])
log("started")
{"sum": sum(await asyncio.gather(*[both(n) for n in range(args["n"])]))}
"""


def gated(model):
    """`[[gate:X]]` answers X once the event that this returns is set."""
    opened = asyncio.Event()

    @model.role
    async def gate(turn):
        await opened.wait()
        return Reply(turn.arg)

    return opened


async def test_only_a_scripts_result_reaches_its_parent(api, model):
    assert await result_of(api, model, TWO_STAGES, args={"n": 40}) == {"sum": 1560}
    session, parent = api.sessions[-1], last(model, "parent")
    [started] = results(parent, "run_workflow")
    assert started == {"workflow_id": reports(model)[0]["workflow_id"], "status": "RUNNING"}
    assert sum(len(message["content"] or "") for message in parent.messages[1:]) < 600
    assert len(await api.cards(session)) == 1 and len(model.turns_of("echo")) == 80
    agents = await api.items(session, "subagents")
    assert [(each["invocation_type"], each["status"]) for each in agents] == [("WORKFLOW", "COMPLETED")] * 80
    [listed] = await api.items(session, "workflows")
    assert (listed["agents_started"], listed["agents_ended"], listed["result"]) == (80, 80, {"sum": 1560})
    assert (await api.get(session))["total_usage"]["prompt_tokens"] == 100 * 82


async def test_a_parent_that_answers_is_woken_with_the_result(api, model):
    echoes(model)
    script(model, "parent", workflow('(await agent("[[echo:the finding]]"))["result"]'))
    await api.ask("[[parent]]")
    assert last(model, "parent").text.count("the finding") == 1


async def test_a_childs_failure_is_a_status(api, model):
    @model.role
    async def broken(turn):
        return Reply("No credit.", status=402)

    result = await result_of(api, model, 'await agent("[[broken]]")')
    assert (result["status"], result["result"]) == ("FAILED", None) and "No credit." in result["error"]


async def test_a_script_goes_back_to_an_agent_and_runs_commands(api, model, workspace):
    script(model, "writer", call("write_file", path="made.txt", content="made\n"))
    source = """
first = await agent("[[writer]]")
second = await followup(first["child_session_id"], "Once more.")
await asyncio.sleep(0.01)
ran = await shell("cat made.txt; exit 3")
[first["files"], second["child_session_id"] == first["child_session_id"], ran]
"""
    assert await result_of(api, model, source) == [["made.txt"], True, {"exit_code": 3, "output": "made\n"}]
    assert "made.txt" in reports(model)[0]["note"] and "Once more." in last(model, "writer").text


@pytest.mark.parametrize(
    ("source", "told"),
    [
        ("x = 1\nx / 0", ["Line 3", "ZeroDivisionError"]),
        ("def f(:\n  pass", ["Line 2", "SyntaxError"]),
        ('open("/etc/passwd").read()', ["Line 2", "PermissionError"]),
        ('import os\nos.environ["PATH"]', ["Line 3"]),
        ("import socket", ["No module named"]),
        ('x = []\nwhile True: x.append("a" * 10_000_000)', ["MemoryError"]),
        ('await agent("Go.", "nobody")', ["Line 2", "There is no role"]),
        ('await agent("Go.", colour="red")', ["colour", "result_schema"]),
        ('await followup(999999, "Go.")', ["You have no subagent"]),
        ('for n in range(3):\n  await agent("[[echo:a]]")', ["Line 3", "most_agents is 2", "2 completed"]),
        ('b"bytes"', ["not a JSON value"]),
    ],
)
async def test_an_error_reaches_the_parent_with_its_cause(api, model, source, told):
    report = await report_of(api, model, source, most_agents=2)
    assert report["status"] == "FAILED"
    assert [part for part in told if part not in report["result"] + report["note"]] == [], report
    assert told[0] in (await api.items(api.sessions[-1], "workflows"))[0]["error"]


@pytest.mark.parametrize(("options", "asked"), [({}, 5), ({"reuse": 0}, 9)])
async def test_a_corrected_script_does_not_pay_for_finished_agents(api, model, options, asked):
    fan = 'done = await asyncio.gather(*[agent(f"[[echo:{n % 3}]]") for n in range(COUNT)])\n'
    wrong = workflow(fan.replace("COUNT", "4") + 'done[0]["reslut"]')
    right = workflow(fan.replace("COUNT", "5") + '[each["result"] for each in done]', **options)
    await api.answer(await start(api, model, wrong, right))
    assert [report["status"] for report in reports(model)] == ["FAILED", "COMPLETED"]
    assert reports(model)[1]["result"] == ["0", "1", "2", "0", "1"] and len(model.turns_of("echo")) == asked


async def test_a_cancel_of_the_session_stops_the_workflow_and_its_agents(api, model):
    gated(model)
    session = await start(
        api, model, workflow('await asyncio.gather(agent("[[gate:1]]"), agent("[[gate:2]]"))')
    )
    await eventually(lambda: len(model.turns_of("gate")) == 2)
    await api.post(f"/sessions/{session}/cancel")
    await api.stopped(session, 2)
    assert [each["status"] for each in await api.items(session, "workflows")] == ["CANCELLED"]
    await eventually(lambda: all(turn.aborted for turn in model.turns_of("gate")))


async def test_a_parent_checks_and_cancels_a_workflow(api, model):
    gated(model)

    @model.role
    async def parent(turn):
        if turn.step == 0:
            return Reply(calls=[workflow('log("so far")\nawait agent("[[gate:1]]", stage="slow")')])
        if turn.step == 1:
            await eventually(lambda: model.turns_of("gate"))
            named = {"workflow_id": results(turn, "run_workflow")[0]["workflow_id"]}
            tools = [
                call("check_workflow", **named),
                call("cancel_workflow", **named),
                call("check_workflow"),
            ]
            return Reply(calls=[*tools, call("cancel_workflow", workflow_id=0)])
        return Reply("Done.")

    session = await api.start("[[parent]]")
    assert await api.answer(session) == "Done." and await api.cards(session) == []
    progress, manual = results(last(model, "parent"), "check_workflow")
    assert (progress["stages"], progress["latest_log"]) == ({"slow": {"RUNNING": 1}}, ["so far"])
    assert "asyncio.gather" in manual["manual"]
    cancelled, unknown = last(model, "parent").results("cancel_workflow")
    assert json.loads(cancelled)["cancelled"] and is_error(unknown)
    await api.stopped(session, 1)


async def test_agents_that_a_script_leaves_running_are_cancelled(api, model):
    gated(model)
    source = 'agent("[[gate:slow]]")\n(await agent("[[echo:quick]]"))["result"]'
    assert await result_of(api, model, source) == "quick"
    assert sorted(status for status, _ in await api.outcomes(api.sessions[-1])) == ["CANCELLED", "COMPLETED"]


async def test_at_ask_the_script_and_each_of_its_commands_is_approved(api, model, workspace):
    source = '[(await shell(f"touch {name}"))["exit_code"] for name in ("yes", "no")]'
    session = await start(api, model, workflow(source), permission_level="ASK")
    for tool, approve in (("run_workflow", True), ("shell", True), ("shell", False)):
        [approval] = await eventually(lambda: api.items(session, "approvals"))
        assert approval["tool"] == tool
        await api.post(f"/approvals/{approval['id']}", approve=approve)
    await api.answer(session)
    assert reports(model)[0]["result"] == [0, -1]
    assert (workspace / "yes").exists() and not (workspace / "no").exists()


async def test_a_budget_stops_a_workflow(api, model):
    session = await start(api, model, workflow('while True: await agent("[[echo:a]]")'), token_budget=500)
    assert "token budget" in (await api.ended(session))["error"]
    assert len(model.turns_of("echo")) == 4


def change_database(server, sql):
    url = server.env.get("RETINUE_DATABASE_URL")
    with psycopg.connect(url) if url else sqlite3.connect(server.home / "retinue.sqlite3") as database:
        database.execute(sql)


@pytest.mark.parametrize("upgraded", [False, True], ids=["crash", "upgrade"])
async def test_a_workflow_goes_on_after_a_crash_and_repeats_nothing(alone, model, workspace, upgraded):
    opened = gated(model)
    source = """
import random
first = await asyncio.gather(agent("[[echo:1]]"), shell("echo ran >> runs.txt"))
second = await asyncio.gather(agent(f"[[gate:2]] {random.random()}"), agent("[[echo:3]]"))
[each["result"] for each in (first[0], *second)]
"""
    await alone.server.start()
    session = await start(alone, model, workflow(source))

    async def one_agent_is_left():
        listed = await alone.items(session, "workflows")
        script = listed and listed[0]["agents_ended"] == 2 and await alone.get(listed[0]["child_session_id"])
        return script and script["waiting_for_subagents"]

    await eventually(one_agent_is_left, 30)
    await alone.server.crash()
    if upgraded:
        unreadable = "snapshot_version = '0', snapshot = substr(snapshot, 1, 9)"
        change_database(alone.server, f"UPDATE subagents_app_workflow SET {unreadable}")
    opened.set()
    await alone.server.start()
    await alone.answer(session, 60)
    assert [report["result"] for report in reports(model)] == [["1", "2", "3"]]
    assert len(model.turns_of("echo")) == 2 and (workspace / "runs.txt").read_text() == "ran\n"
