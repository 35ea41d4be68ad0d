"""Files, commands, permissions, isolation and the LOCAL runner."""

import asyncio
import os
import subprocess

import pytest

from tests.support.product import API_KEY, eventually, kill, tree
from tests.support.scenarios import commit_all, edit, outputs, shell
from tests.support.scripted_model import Reply
from tests.support.scripts import call, is_error, last, lead, script, spawn, use


async def test_file_tools_stay_in_the_workspace(api, model, workspace):
    outside = workspace.parent / "outside.txt"
    outside.write_text("the outside\n")
    (workspace / "link").symlink_to(workspace.parent)
    attempts = [call("read_file", path=p) for p in ("../outside.txt", str(outside), "link/outside.txt")]
    attempts += [call("write_file", path="link/new.txt", content="x"), edit("the", "", "link/outside.txt")]
    *refused, found = await outputs(api, model, *attempts, call("grep", pattern="outsid."))
    assert all(map(is_error, refused)) and "the outside" not in found
    assert outside.read_text() == "the outside\n" and not (workspace.parent / "new.txt").exists()


async def test_a_command_cannot_reach_secrets_or_other_work(api, member, model, server, workspace):
    (server.home / "canary.txt").write_text("the data folder")
    await api.start(None)  # which makes `workspace` someone else's
    own, *seen = await outputs(
        member,
        model,
        shell("echo $((6 * 7))made > own.txt && cat own.txt"),
        shell(f"(env; cat /proc/{server.serve.pid}/environ) | grep -a -o 'sk-scripted-[0-9a-f]*'"),
        shell(f"cat {server.home}/canary.txt"),
        shell(f"cat {workspace}/note.txt; echo x > {workspace}/planted.txt"),
        shell(f"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{server.port} && echo $((6 * 7))connected'"),
    )
    assert "42made" in own
    for secret in (API_KEY, "the data folder", "gamma", "42connected"):
        assert secret not in "".join(seen)
    assert not (workspace / "planted.txt").exists()


async def test_an_explorer_cannot_write(api, model, workspace):
    script(model, "child", call("write_file", path="a.txt", content="x"), shell("cat note.txt; touch b.txt"))
    lead(model, spawn("child", agent_type="explorer"))
    assert await api.ask("[[lead]]") == "seen 1"
    assert "gamma" in last(model, "child").results("shell")[0]
    assert os.listdir(workspace) == ["note.txt"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (b"one\r\ntwo\r\nend\r\n", b"1\r\n2\r\nend\r\n"),
        (b"\xef\xbb\xbfone\ntwo\nend", b"\xef\xbb\xbf1\n2\nend"),
        (b"one\ntwo\ncaf\xe9\n", b"1\n2\ncaf\xe9\n"),
    ],
    ids=["crlf", "bom", "latin-1"],
)
async def test_an_edit_keeps_every_other_byte(api, model, workspace, before, after):
    file = workspace / "run.sh"
    file.write_bytes(before)
    file.chmod(0o755)
    read, _ = await outputs(api, model, call("read_file", path="run.sh"), edit("one\ntwo", "1\n2", "run.sh"))
    assert "two" in read
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (after, 0o755)


async def test_children_that_edit_one_file_at_once_lose_nothing(api, model, workspace):
    (workspace / "list.txt").write_text("".join(f"todo {n};\n" for n in range(30)))

    @model.role
    async def editor(turn):
        change = edit(f"todo {turn.arg};", f"done {turn.arg};", "list.txt")
        return Reply("RESULT()") if turn.step else use(change)

    lead(model, *(spawn(f"editor:{n}") for n in range(30)))
    assert await api.ask("[[lead]]") == "seen 30"
    assert (workspace / "list.txt").read_text() == "".join(f"done {n};\n" for n in range(30))


async def test_a_write_over_someone_elses_change_is_refused(api, model, workspace):
    @model.role
    async def writer(turn):
        if turn.step == 0:
            return use(call("read_file", path="note.txt"))
        if turn.step == 1:
            (workspace / "note.txt").write_text("the user's own edit\n")
            return use(call("write_file", path="note.txt", content="overwritten\n"))
        return Reply("Done.")

    await api.ask("[[writer]]")
    assert is_error(last(model, "writer").results("write_file")[0])
    assert (workspace / "note.txt").read_text() == "the user's own edit\n"


async def test_awkward_commands_neither_hang_nor_flood(api, model):
    flood, prompt, detached, late, binary = await outputs(
        api,
        model,
        shell("echo at-the-top; yes filler | head -n 3000000; echo at-the-end; exit 37"),
        shell("read answer; echo moved-on"),
        shell("sleep 100 & echo went-ahead"),
        shell("echo so-far; sleep 100", timeout_seconds=1),
        shell(r"printf 'a\000b\377still-here'"),
    )
    assert len(flood) < 60_000 and all(word in flood for word in ("at-the-top", "at-the-end", "37"))
    assert "moved-on" in prompt and "went-ahead" in detached and "so-far" in late and "still-here" in binary


async def test_cancelling_kills_a_childs_command_and_all_that_it_started(api, model, workspace):
    ticks = workspace / "ticks"
    loop = "for n in $(seq 300); do echo >> ticks; sleep 0.05; done"
    script(model, "child", shell(f"setsid sh -c '{loop}' & sleep 20"))
    lead(model, spawn("child"))
    session = await api.start("[[lead]]")
    await eventually(ticks.exists)
    await api.post(f"/sessions/{session}/cancel")
    await asyncio.sleep(1.5)
    size = ticks.stat().st_size
    await asyncio.sleep(0.5)
    assert ticks.stat().st_size == size


@pytest.mark.parametrize("in_git", [True, False], ids=["git", "plain"])
async def test_changes_made_by_commands_are_listed(api, model, workspace, in_git):
    (workspace / "old.txt").write_text("old\n")
    if in_git:
        commit_all(workspace)
    script(model, "child", shell("sed -i s/beta/B/ note.txt; rm old.txt; seq 3 > 'new file.txt'"))
    lead(model, spawn("child"))
    session = await api.start("[[lead]]")
    await api.answer(session)
    changes = await api.items(session, "file-changes")
    assert {(c["path"], c["type"], c["lines_added"], c["lines_deleted"]) for c in changes} == {
        ("note.txt", "MODIFIED", 1, 1),
        ("old.txt", "DELETED", 0, 1),
        ("new file.txt", "CREATED", 3, 0),
    }


async def test_isolated_children_are_merged_and_a_conflict_loses_nothing(api, model, workspace):
    commit_all(workspace)
    (workspace / "draft.txt").write_text("uncommitted\n")
    gates = {name: asyncio.Event() for name in "abc"}
    work = {"a": edit("alpha", "A"), "b": edit("uncommitted", "B", "draft.txt"), "c": edit("alpha", "C")}

    @model.role
    async def child(turn):
        if turn.step == 0:
            return use(work[turn.arg])
        await gates[turn.arg].wait()
        return Reply(f"RESULT({turn.arg})")

    lead(model, *(spawn(f"child:{name}", isolation="worktree") for name in "abc"))
    session = await api.start("[[lead]]")
    await eventually(lambda: len(model.turns_of("child")) == 6)
    assert (workspace / "note.txt").read_text() == "alpha\nbeta\ngamma\n"
    gates["a"].set()
    await eventually(lambda: api.cards(session))
    gates["b"].set()
    gates["c"].set()
    assert await api.answer(session) == "seen 3"

    assert (workspace / "note.txt").read_text() == "A\nbeta\ngamma\n"
    assert (workspace / "draft.txt").read_text() == "B\n"
    branches = subprocess.check_output(
        ["git", "branch", "--format=%(refname:short)"], cwd=workspace, text=True
    )
    kept = [
        b
        for b in branches.split()
        if b"C\n" in subprocess.check_output(["git", "show", f"{b}:note.txt"], cwd=workspace)
    ]
    assert len(kept) == 1 and kept[0] in last(model, "lead").text and "note.txt" in last(model, "lead").text


@pytest.mark.parametrize("approve", [True, False])
async def test_a_childs_approval_reaches_the_user_through_the_parent(api, model, workspace, approve):
    script(model, "child", shell("touch made.txt"))
    lead(model, spawn("child"))
    async with api.socket() as socket:
        session = await api.start("[[lead]]", permission_level="ASK")
        [asked] = await eventually(lambda: socket.of("approval_requested"))
    [approval] = await api.items(session, "approvals")
    assert (approval["id"], approval["arguments"]["command"]) == (asked["approvalId"], "touch made.txt")
    await api.until(approval["session_id"], lambda child: child["phase"] == "WAITING_APPROVAL", 2)

    await api.post(f"/approvals/{approval['id']}", approve=approve)
    assert await api.answer(session) == "seen 1"
    assert (workspace / "made.txt").exists() == approve
    assert is_error(last(model, "child").results("shell")[0]) != approve


async def test_local_children_wait_for_the_runner_and_work_on_its_side(member, model, server, workspace):
    script(model, "child", edit("beta", "B"), shell("echo $RUNNER_MARK"))
    lead(model, spawn("child"))
    options = {"execution_mode": "LOCAL", "permission_level": "FULL"}
    session = await member.start("[[lead]]", workspace=str(workspace), **options)
    await asyncio.sleep(1.5)
    assert (await member.get(session))["phase"] == "RUNNING"
    assert "beta" in (workspace / "note.txt").read_text()

    env = {"PATH": os.environ["PATH"], "HOME": str(workspace.parent)}
    env |= {"RETINUE_TOKEN": member.token, "RUNNER_MARK": "on-the-laptop"}
    runner = server.launch("connect", server.url, "--workspace", str(workspace), "--allow-full", env=env)
    try:
        assert await member.answer(session) == "seen 1"
    finally:
        kill(tree(runner))
    assert "on-the-laptop" in last(model, "child").results("shell")[0]
    assert [change["path"] for change in await member.items(session, "file-changes")] == ["note.txt"]
