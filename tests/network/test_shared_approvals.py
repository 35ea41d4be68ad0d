"""Remembered approvals, questions that many agents share, and denials with a reason."""

import json

from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, last, lead, script, spawn, use
from tests.support.terminal import Terminal
from tests.workspace_flows.support import edit, shell, solo, write
from tests.workspace_flows.test_approvals import asked


async def answer(client, approval, approve=True, **more):
    return await client.post(f"/approvals/{approval['id']}", approve=approve, **more)


async def shared_by(client, session, count):
    async def all_wait():
        return [each for each in await client.items(session, "approvals") if each["waiting_calls"] == count]

    [approval] = await eventually(all_wait, 60)
    return approval


def children_that_fetch(model, site, count):
    @model.role
    async def reader(turn):
        return (
            Reply(f"RESULT({turn.arg})")
            if turn.step
            else use(call("web_fetch", url=f"{site.url}/{turn.arg}"))
        )

    lead(model, *(spawn(f"reader:{number}") for number in range(count)))


async def test_fifty_children_that_want_one_host_are_one_question(api, model, site):
    children_that_fetch(model, site, 50)
    session = await api.start(None)
    async with api.socket() as socket:
        await socket.subscribe(session)
        await api.say(session, "[[lead]]")
        approval = await shared_by(api, session, 50)
        assert len(await api.items(session, "approvals")) == 1
        await socket.send("tool_approval", session, approvalId=approval["id"], approve=True, remember=True)
        assert await api.answer(session, 90) == "seen 50"
        assert len(socket.of("approval_requested")) == len(socket.of("approval_resolved")) == 1
    assert len(site.requests) == 50


async def test_a_shared_question_outlives_an_approval_and_a_cancel_but_not_a_denial(api, model, site):
    children_that_fetch(model, site, 4)
    session = await api.start("[[lead]]")
    shown = await shared_by(api, session, 4)
    await answer(api, shown)
    await api.post(f"/sessions/{(await shared_by(api, session, 3))['session_id']}/cancel")
    await answer(api, await shared_by(api, session, 2), False, reason="Use the local copy")
    await api.answer(session)
    assert [str(each.url) for each in site.requests] == [shown["arguments"]["url"]]
    assert sum("Use the local copy" in turn.text for turn in model.turns_of("reader")) == 2


async def test_one_answer_serves_all_who_make_the_very_same_call(api, model, workspace):
    script(model, "child", shell("echo ran >> log.txt"))
    lead(model, *(spawn(f"child:{number}") for number in range(3)))
    session = await api.start("[[lead]]", permission_level="ASK")
    await answer(api, await shared_by(api, session, 3))
    await api.answer(session)
    assert (workspace / "log.txt").read_text() == "ran\n" * 3


async def test_edits_and_a_prefix_are_remembered_for_later_children(api, model, workspace):
    script(model, "child", write("new.txt", "x"), shell("touch b"), shell("touch c && touch d"))
    session = await solo(
        api, model, edit("beta", "B"), shell("touch a"), spawn("child"), permission_level="ASK"
    )
    for kind, subject in (("edits", ""), ("command", "touch")):
        approval = await asked(api, session)
        assert approval["grant"] == {"kind": kind, "subject": subject, "reason": "ask_level"}
        await answer(api, approval, remember=True)
    chained = await asked(api, session)
    assert (chained["arguments"]["command"], chained["grant"]) == ("touch c && touch d", None)
    assert await api.status("POST", f"/approvals/{chained['id']}", approve=False, remember=True) == 422
    await answer(api, chained, False)
    await api.answer(session)
    assert sorted(path.name for path in workspace.iterdir()) == ["a", "b", "new.txt", "note.txt"]
    other = await solo(api, model, shell("touch e"), permission_level="ASK")
    await answer(api, await asked(api, other), False)
    await api.answer(other)


async def test_a_message_denies_nothing_unless_it_names_the_approval(api, model, workspace):
    session = await solo(api, model, shell("touch a"), permission_level="ASK")
    approval = await asked(api, session)
    await api.say(session, "By the way")
    assert await asked(api, session) == approval
    await api.say(session, "Not that file", deny_approval=approval["id"])
    await api.answer(session)
    assert "Not that file" in last(model, "solo").results("shell")[0] and not (workspace / "a").exists()
    [result] = [message for message in await api.items(session, "messages") if message["role"] == "TOOL"]
    assert result["metadata"]["denied"] is True


async def test_only_an_admin_approves_the_servers_whole_network(api, member, model):
    session = await solo(member, model, shell("true", network=True), shell("true", hosts=["docs.test"]))
    approval = await asked(member, session)
    assert await member.status("POST", f"/approvals/{approval['id']}", approve=True) == 403
    await answer(api, approval)
    await answer(member, await asked(member, session), remember=True)
    await member.answer(session)
    assert (await member.get(session))["allowed_hosts"] == ["docs.test"]


async def test_run_reports_what_nobody_could_approve_and_exits_with_3(alone, model, workspace, site):
    script(model, "ci", shell("true", hosts=["pypi.org"]), call("web_fetch", url=site.url))
    run = "run", "--workspace", str(workspace)
    done = await alone.server.command(*run, "--json", "[[ci:1]]")
    assert [each["hosts"] for each in json.loads(done.stdout)["denied"]] == [["pypi.org"], [site.host]]
    assert done.returncode == 3 and "without 2 denied calls" in done.stderr
    assert f"--allow-host 'registries' --allow-host '{site.host}'" in done.stderr
    alone.server.env["RETINUE_ALLOWED_HOSTS"] = "a.test, registries"
    done = await alone.server.command(*run, "--allow-host", site.host, "[[ci:2]]")
    assert (done.returncode, len(site.requests)) == (0, 1) and "denied" not in done.stderr


async def test_in_a_terminal_a_remembers_and_other_text_denies(alone, model, workspace):
    script(model, "typed", shell("touch a"), shell("touch b"), shell("rm a"))
    terminal = Terminal(
        alone.server, "run", "[[typed]]", "--workspace", str(workspace), "--permission-level", "ASK"
    )
    for times, typed in enumerate(("a\n", "yes, but 保留 it\n"), 1):
        await terminal.shows("Allow it?", times)
        terminal.type(typed)
    assert await terminal.exit_code() == 0 and "1 denied call" in terminal.text
    assert "保留" in json.loads(last(model, "typed").results("shell")[2])["error"]
    assert (workspace / "a").exists() and (workspace / "b").exists()
