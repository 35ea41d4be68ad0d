"""LOCAL sessions, with a real server and real runners."""

import asyncio
import base64
import random
import signal

import pytest

from sessions_app.workspace.tracking.store import open_store
from tests.runner.support import UNTIL_GO, Cable, local, stops_ticking, waits_for_runner
from tests.support.product import eventually
from tests.support.scripts import call, is_error, last, lead, script, spawn
from tests.workspace_flows.support import (
    changed,
    commit_all,
    contents,
    download,
    edit,
    git,
    in_database,
    request,
    shell,
    undo,
    write,
)


def ledger_rows(tmp_path):
    [ledger] = tmp_path.glob("laptop/**/ledger.sqlite3")
    with open_store(ledger.parent) as store:
        return store.sql("SELECT count(*) FROM edits").fetchone()[0]


async def test_isolation_patch_undo_and_delete_go_through_the_runner(
    member, model, connect, workspace, tmp_path
):
    commit_all(workspace)
    git(tmp_path, "clone", "-q", str(workspace), "clone")
    before = contents(workspace)
    script(model, "one", edit("alpha", "A"))
    script(model, "two", shell("seq 3 > new.txt"), write("gone.txt", "x"))
    lead(model, spawn("one", isolation="worktree"), spawn("two"))
    runner = connect()
    session = await member.start("[[lead]]", execution_mode="LOCAL")
    assert await member.answer(session) == "seen 2"
    assert (await member.get(session))["workspace"] == str(workspace)
    assert await undo(member, session, path="gone.txt") == (200, {"undone": ["gone.txt"], "kept": []})
    git(tmp_path / "clone", "apply", input=await download(member, session, "patch"))
    assert contents(tmp_path / "clone") == contents(workspace) != before
    assert (await request(member, "GET", f"/sessions/{session}/workspace"))[0] == 409

    await runner.crash()
    for status, body in await asyncio.gather(
        undo(member, session), request(member, "GET", f"/sessions/{session}/patch")
    ):
        assert status == 409 and "No runner is connected" in body["detail"]
    assert await member.status("DELETE", f"/sessions/{session}") == 204
    assert ledger_rows(tmp_path)
    connect()
    await eventually(lambda: not ledger_rows(tmp_path))
    assert contents(workspace) == contents(tmp_path / "clone")


async def test_commands_are_sandboxed_and_full_needs_the_flag(member, model, connect, workspace, tmp_path):
    runner = connect()
    await member.answer(await local(member, model, shell("touch ../out.txt in.txt # \x1b[2J\nls")))
    assert (workspace / "in.txt").exists() and not (tmp_path / "out.txt").exists()
    assert "shell: touch ../out.txt in.txt # \\x1b[2J\\nls\n" in runner.output
    script(model, "full", shell("touch full.txt"))
    await member.ask("[[full]]", execution_mode="LOCAL", permission_level="FULL")
    assert "--allow-full" in last(model, "full").results("shell")[0] and not (workspace / "full.txt").exists()


async def test_a_session_says_that_it_waits_only_while_its_runner_is_gone(member, model, connect):
    runner = connect()
    session = await local(member, model, shell("sleep 1"))
    await member.answer(session)
    await runner.crash()
    script(model, "solo", shell("sleep 1"), shell("true"))
    await member.say(session, "Once more.")
    await waits_for_runner(member, session)
    async with member.socket() as socket:
        await socket.subscribe(session)
    kinds = [frame["data"].get("waitingFor") or frame["type"] for frame in socket.stored(session)]
    first_reply = [n for n, kind in enumerate(kinds) if kind == "message_saved"][1]
    assert kinds[first_reply:].count("runner") == 1


async def test_no_command_finds_the_token(member, model, connect):
    runner = connect("--allow-full", MARK="in-the-environment")
    look = shell(f"env; tr '\\0' '\\n' < /proc/{runner.process.pid}/environ")
    await member.answer(await local(member, model, look, permission_level="FULL"))
    [seen] = last(model, "solo").results("shell")
    assert seen.count("in-the-environment") == 2 and member.token[8:] not in seen + runner.output


async def test_a_write_is_previewed_on_the_runner(member, model, connect, workspace):
    connect()
    session = await local(member, model, edit("beta", "B"), permission_level="ASK")
    [approval] = await eventually(lambda: member.items(session, "approvals"))
    assert "-beta\n+B\n" in approval["preview"]
    await member.post(f"/approvals/{approval['id']}", approve=True)
    await member.answer(session)
    assert (workspace / "note.txt").read_text() == "alpha\nB\ngamma\n"


async def test_with_no_sandbox_the_owner_approves(member, model, connect, workspace):
    connect(RETINUE_SANDBOX="off")
    session = await local(member, model, shell("touch made.txt"))
    [approval] = await eventually(lambda: member.items(session, "approvals"))
    assert "no sandbox" in approval["reason"] and not (workspace / "made.txt").exists()
    await member.post(f"/approvals/{approval['id']}", approve=True)
    await member.answer(session)
    assert (workspace / "made.txt").exists()


async def test_sessions_go_to_their_own_users_runner_for_their_folder(
    api, member, model, connect, workspace, tmp_path
):
    for name in ("other/inner", "unserved"):
        (tmp_path / name).mkdir(parents=True)
    (workspace / "link").symlink_to(tmp_path / "unserved")
    connect(), connect(folder=tmp_path / "other", computer="desktop")
    mark = shell("echo $HOME >> mark.txt")
    waiting = [(api, await local(api, model, mark))]
    for name in (str(tmp_path / "unserved"), str(workspace / "link"), "../unserved", "missing"):
        waiting.append((member, await local(member, model, mark, workspace=name)))
    for name in (str(workspace), "inner"):
        await member.answer(await local(member, model, mark, workspace=name))
    marks = {str(path.parent.relative_to(tmp_path)): path.read_text() for path in tmp_path.rglob("mark.txt")}
    assert marks == {"workspace": f"{tmp_path}/laptop\n", "other/inner": f"{tmp_path}/desktop\n"}
    for client, session in waiting:
        await waits_for_runner(client, session)


async def test_several_runners_for_one_folder_run_each_call_once_on_one_computer(
    member, model, connect, workspace
):
    runners = [connect(), connect(), connect(computer="desktop")]
    await asyncio.gather(*(runner.connected() for runner in runners))
    script(model, "child", shell("echo $HOME >> log.txt"))
    lead(model, *(spawn(f"child:{number}") for number in range(12)))
    assert await member.ask("[[lead]]", execution_mode="LOCAL") == "seen 12"
    lines = (workspace / "log.txt").read_text().split()
    assert (len(lines), len(set(lines))) == (12, 1)
    assert sum(runner.output.count("shell: ") for runner in runners) == 12


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT], ids=["killed", "Ctrl-C"])
async def test_a_runners_death_ends_its_command_which_is_not_rerun(member, model, connect, workspace, how):
    runner = connect()
    session = await local(member, model, UNTIL_GO)
    await eventually((workspace / "ticks").exists)
    await member.until(session, lambda state: state["waiting_for"] == "")
    elsewhere = await connect(computer="desktop").connected()
    runner.process.send_signal(how)
    assert await runner.exit_code() == (130 if how == signal.SIGINT else -9)
    await stops_ticking(workspace)
    await waits_for_runner(member, session)
    await member.say(session, "Still there?")
    await waits_for_runner(member, session)

    connect()
    await member.answer(session)
    [result] = last(model, "solo").results("shell")
    assert is_error(result) and "cut short" in result and "shell" not in elsewhere.output
    assert (workspace / "log.txt").read_text() == "began\n"
    assert await changed(member, session) == ["log.txt", "ticks"]


@pytest.mark.parametrize("ends", ["while away", "later"])
async def test_a_call_in_flight_across_a_reconnect_runs_once(member, model, connect, workspace, ends):
    async with Cable(member.server.port) as cable:
        runner = connect(url=cable.url)
        session = await local(member, model, UNTIL_GO)
        await eventually((workspace / "ticks").exists)
        cable.cut()
        await waits_for_runner(member, session)
        if ends == "while away":
            (workspace / "go").touch()
            await stops_ticking(workspace)
        cable.is_up = True
        await member.until(session, lambda state: state["waiting_for"] == "")
        (workspace / "go").touch()
        await member.answer(session)
    assert last(model, "solo").results("shell") == ["ended\n[exit code 0]"]
    assert (workspace / "log.txt").read_text() == "began\n" and runner.output.count("shell: ") == 1


@pytest.mark.parametrize("away", [False, True], ids=["connected", "away"])
async def test_a_cancel_kills_the_command_and_its_changes_can_be_undone(
    member, model, connect, workspace, away
):
    before = contents(workspace)
    async with Cable(member.server.port) as cable:
        connect(url=cable.url)
        session = await local(member, model, UNTIL_GO)
        await eventually((workspace / "ticks").exists)
        if away:
            cable.cut()
        await member.post(f"/sessions/{session}/cancel")
        cable.is_up = True
        await stops_ticking(workspace)
        assert await undo(member, session) == (200, {"undone": ["log.txt", "ticks"], "kept": []})
    assert contents(workspace) == before


async def test_payloads_larger_than_a_frame_fit(member, model, connect, workspace, tmp_path):
    noise = random.Random(0).randbytes(10 << 20)
    (workspace / "source").write_bytes(noise)
    connect()
    calls = write("big.txt", "é" * 600_000), shell("cp source copy"), call("read_file", path="big.txt")
    session = await local(member, model, *calls)
    await member.answer(session)
    (target := tmp_path / "target").mkdir()
    patch = await download(member, session, "patch")
    assert len(base64.b64encode(patch)) > 16 << 20
    git(target, "apply", input=patch)
    assert (target / "copy").read_bytes() == noise and (target / "big.txt").read_text() == "é" * 600_000


async def test_a_runner_outlasts_its_server_but_not_its_token(alone, model, launch, workspace):
    runner = launch(alone.server.url, alone.token, workspace)
    await alone.server.start()
    session = await local(alone, model, UNTIL_GO)
    await eventually((workspace / "ticks").exists)
    await alone.server.crash()
    await alone.server.start()
    await runner.connected(times=2)
    (workspace / "go").touch()
    await alone.answer(session)
    assert last(model, "solo").results("shell") == ["ended\n[exit code 0]"]

    await in_database(alone.server, "ApiToken.objects.all().delete()")
    assert await runner.exit_code() == 1 and runner.output.endswith("has been revoked.\n")
