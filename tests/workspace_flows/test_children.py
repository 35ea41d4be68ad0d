"""What a parent learns of its children's files, and what becomes of a private copy."""

import asyncio
import fcntl
import sys
import textwrap

import pytest

from tests.support.product import eventually
from tests.support.scripted_model import Reply, text_of
from tests.support.scripts import call, last, lead, results, script, spawn, use
from tests.workspace_flows.support import (
    changed,
    children_of,
    commit_all,
    contents,
    download,
    edit,
    family,
    git,
    shell,
    undo,
    write,
)


def copies(server):
    return sorted(server.home.glob("tracking/*/private/*"))


def kept_branches(workspace):
    return git(workspace, "branch", "--list", "retinue/*", "--format=%(refname:short)").split()


def then_wait(model, change):
    """The role `child`, which makes one change and gives the reply that is put in the queue."""
    replies = asyncio.Queue()

    @model.role
    async def child(turn):
        return await replies.get() if turn.step else Reply("Half-way there.", [change])

    return replies


async def test_notices_list_each_childs_files_and_say_which_are_shared(api, model):
    tasks = [edit("alpha", "A"), write("a.txt", "1\n2\n")], [edit("gamma", "G")]
    session, (one, other) = await family(api, model, *tasks)
    first, second = (
        next(
            text
            for text in map(text_of, last(model, "lead").messages)
            if f"child_session_id {child})" in text
        )
        for child in (one, other)
    )
    assert "a.txt (created, +2 -0)" in first and "a.txt" not in second
    tasks = {task["child_session_id"]: task["task_id"] for task in await api.items(session, "subagents")}
    assert f"note.txt (modified, +1 -1, also changed by task #{tasks[other]} " in first
    assert f"also changed by task #{tasks[one]} " in second


async def test_a_failed_childs_notice_has_its_files_and_last_output(api, model):
    then_wait(model, write("a.txt", "a\n")).put_nowait(Reply("No such model.", status=400))
    lead(model, spawn("child"))
    await api.ask("[[lead]]")
    notice = last(model, "lead").messages[-1]["content"]
    assert all(part in notice for part in ("FAILED", "No such model.", "Half-way there.", "a.txt"))


@pytest.mark.parametrize("ending", ["fails", "is cancelled"])
async def test_an_isolated_child_that_does_not_finish_leaves_a_branch(api, model, server, workspace, ending):
    commit_all(workspace)
    before = contents(workspace)
    replies = then_wait(model, edit("beta", "B"))
    lead(model, spawn("child", isolation="worktree"))
    session = await api.start("[[lead]]")
    await eventually(lambda: len(model.turns_of("child")) == 2)
    if ending == "fails":
        replies.put_nowait(Reply("No such model.", status=400))
    else:
        await api.post(f"/sessions/{(await children_of(api, session))[0]}/cancel")
    await api.answer(session)

    [branch], [task], [card] = (
        kept_branches(workspace),
        await api.items(session, "subagents"),
        await api.cards(session),
    )
    assert card["metadata"]["backgroundSubagentCompletion"]["merge"] == task["merge"]
    assert task["merge"] == {"state": "SHELVED", "branch": branch, "conflicts": []}
    assert (
        branch in last(model, "lead").text
        and git(workspace, "show", f"{branch}:note.txt") == "alpha\nB\ngamma\n"
    )
    assert contents(workspace) == before and git(workspace, "status", "--porcelain") == ""


async def test_a_follow_up_to_an_isolated_child_is_isolated_and_merged_too(api, model, server, workspace):
    commit_all(workspace)
    before, while_it_worked, kept_earlier = contents(workspace), [], copies(server)

    @model.role
    async def child(turn):
        if turn.messages[-1]["role"] == "tool":
            while_it_worked.append((workspace / "note.txt").read_text())
            return Reply("RESULT()")
        return use(shell("cat parent.txt >> note.txt") if turn.step else edit("alpha", "A"))

    @model.role
    async def parent(turn):
        if not turn.step:
            return use(spawn("child", isolation="worktree"), call("wait_subagents"))
        again = call(
            "delegate_followup",
            child_session_id=results(turn, "spawn_subagent")[0]["child_session_id"],
            task="More.",
        )
        return use(write("parent.txt", "P\n"), again) if turn.step == 1 else Reply("Done.")

    session = await api.start("[[parent]]")
    await api.answer(session)
    assert while_it_worked == ["alpha\nbeta\ngamma\n", "A\nbeta\ngamma\n"]
    assert (workspace / "note.txt").read_text() == "A\nbeta\ngamma\nP\n"
    assert "fresh copy" in last(model, "child").text
    assert (copies(server), kept_branches(workspace)) == (kept_earlier, [])
    assert [(c["path"], c["lines_added"]) for c in await api.items(session, "file-changes")] == [
        ("parent.txt", 1),
        ("note.txt", 2),
    ]
    await undo(api, session)
    assert contents(workspace) == before


async def test_crashes_before_and_after_a_merge_merge_once(alone, model, workspace):
    commit_all(workspace)
    server, note = alone.server, workspace / "note.txt"
    replies = then_wait(model, shell("echo added >> note.txt"))
    lead(model, spawn("child", isolation="worktree"))
    await server.start("--workers", "0")
    session = await alone.start("[[lead]]")
    # This worker dies when it has merged the files, and has not yet said so.
    dies = (
        "import os, sys\nfrom sessions_app.workspace.copies import closing\n"
        "from config.command_line.main import main\n"
        "land = closing.land\nclosing.land = lambda *args: (land(*args), os._exit(9))\n"
        "sys.argv[1:] = ['worker']\nmain()"
    )
    first = server.launch("worker")
    await eventually(lambda: len(model.turns_of("child")) == 2)
    [child] = await children_of(alone, session)
    with next(server.home.glob("tracking/*/lock")).open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        replies.put_nowait(Reply("RESULT()"))
        await alone.until(child, lambda state: state["usage"]["prompt_tokens"] == 200)
        first.kill()
        await asyncio.to_thread(first.wait)
    assert "added" not in note.read_text()

    second = await asyncio.create_subprocess_exec(sys.executable, "-c", dies, env=server.env)
    try:
        assert await asyncio.wait_for(second.wait(), 30) == 9
    finally:
        if second.returncode is None:
            second.kill()
    note.write_text(note.read_text().replace("added", "added, and edited by the user"))

    server.launch("worker")
    assert await alone.answer(session) == "seen 1"
    assert note.read_text() == "alpha\nbeta\ngamma\nadded, and edited by the user\n"
    assert "were merged" in last(model, "lead").text and len(await alone.cards(session)) == 1
    assert (copies(server), kept_branches(workspace)) == ([], [])


OPERATIONS = {"add": "+", "subtract": "-", "multiply": "*", "divide": "//", "remainder": "%"}
RUN_TESTS = "python3 -m unittest -v"


def make_project(folder):
    (folder / "calc").mkdir()
    (folder / "tests").mkdir()
    stubs = (f"def {name}(a, b):\n    raise NotImplementedError('{name}')\n" for name in OPERATIONS)
    (folder / "calc/__init__.py").write_text("\n\n".join(stubs))
    (folder / "tests/__init__.py").touch()
    (folder / ".gitignore").write_text("__pycache__/\n")
    (folder / "CHANGES.txt").write_bytes(
        b"".join(b"caf\xe9: %s to do\r\n\r\n" % n.encode() for n in OPERATIONS)
    )
    for name in OPERATIONS:
        (folder / f"{name}.todo").write_text(f"Write {name}.\n")
    commit_all(folder)


def implement(name, sign):
    test = f"""\
        import unittest

        import calc


        class Test(unittest.TestCase):
            def test_{name}(self):
                self.assertEqual(calc.{name}(7, 2), 7 {sign} 2)
    """
    return [
        edit(f"raise NotImplementedError('{name}')", f"return a {sign} b", "calc/__init__.py"),
        edit(f"{name} to do", f"{name} done", "CHANGES.txt"),
        write(f"tests/test_{name}.py", textwrap.dedent(test).rstrip(" ")),
        shell(
            f"rm {name}.todo; mkdir -p données/{name}; printf '\\0{name}' > données/{name}/blob; "
            f"chmod +x tests/test_{name}.py; ln -s blob données/{name}/link; {RUN_TESTS} tests.test_{name}"
        ),
    ]


async def test_five_children_change_a_repository_at_once_and_are_undone(api, model, workspace, tmp_path):
    make_project(workspace)
    git(tmp_path, "clone", "-q", str(workspace), "clone")
    before = contents(workspace, without=())
    for name, sign in OPERATIONS.items():
        script(model, name, *implement(name, sign))
    children = [spawn(name, **({"isolation": "worktree"} if name == "divide" else {})) for name in OPERATIONS]
    script(model, "lead", children, call("wait_subagents"), shell(RUN_TESTS))
    session = await api.start("[[lead]]")
    await api.answer(session)
    assert all("\nOK\n" in last(model, name).results("shell")[0] for name in OPERATIONS)
    [report] = last(model, "lead").results("shell")
    assert "Ran 5 tests" in report and "\nOK\n" in report
    assert len(set(await changed(api, session))) == 2 + 4 * len(OPERATIONS)

    git(tmp_path / "clone", "apply", "--whitespace=nowarn", input=await download(api, session, "patch"))
    ignored = (".git", "__pycache__")
    assert contents(tmp_path / "clone", ignored) == contents(workspace, ignored)

    assert (await undo(api, session))[0] == 200
    assert contents(workspace, without=("__pycache__",)) == before
    assert await changed(api, session) == []
