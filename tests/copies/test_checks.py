"""Only work that passes its check lands."""

import asyncio
import uuid

import pytest

from tests.copies.support import copies, merge, run
from tests.support.either_side import api, runner
from tests.support.product import eventually
from tests.support.scenarios import commit_all, files, put, shell
from tests.support.scripted_model import Reply
from tests.support.scripts import last, lead, script, spawn, use

__all__ = ["api", "runner"]
NOT_BOTH = "! { test -e left && test -e right; } || { echo they clash; exit 1; }"


async def test_a_child_mends_what_its_check_finds_in_the_merged_work(api, model, workspace):
    commit_all(workspace)

    @model.role
    async def child(turn):
        if not turn.step:
            return use(shell("echo l > left"))
        put(workspace, {"right": "r\n"})
        if "they clash" in turn.text and len(turn.results("shell")) == 1:
            assert not (workspace / "left").exists()
            return use(shell("cat right; mv left middle"))
        return Reply("RESULT()")

    lead(model, spawn("child", isolation="worktree", check=f"touch scratch; {NOT_BOTH}"))
    await api.answer(session := await api.start("[[lead]]"))
    [task] = await api.items(session, "subagents")
    assert (task["status"], task["merge"]["state"]) == ("COMPLETED", "MERGED")
    assert last(model, "child").results("shell")[1].startswith("r\n")
    assert files(workspace).keys() == {"note.txt", "middle", "right"}
    assert [change["path"] for change in await api.items(session, "file-changes")] == ["middle"]


@pytest.mark.parametrize("isolation", ["worktree", "none"])
async def test_three_failed_checks_fail_the_child(api, model, workspace, isolation):
    commit_all(workspace)
    script(model, "child", shell("echo l > left"))
    lead(model, spawn("child", isolation=isolation, check="cat left; false"))
    await api.answer(session := await api.start("[[lead]]"))
    [task] = await api.items(session, "subagents")
    assert task["status"] == "FAILED" and last(model, "child").text.count("l\n[exit code 1]") == 2
    assert (task["merge"] and task["merge"]["state"]) == ("SHELVED" if isolation == "worktree" else None)
    assert (workspace / "left").exists() == (isolation == "none")


async def test_a_check_is_approved_as_a_shell_call_and_held_work_stays_held(api, model, workspace):
    commit_all(workspace)
    script(model, "child", shell("touch left"))
    lead(model, spawn("child", isolation="worktree", check="test -e left", hold=True))
    session = await api.start("[[lead]]", permission_level="ASK")
    for command in ("touch left", "test -e left"):
        [approval] = await eventually(lambda: api.items(session, "approvals"), 30)
        assert (approval["tool"], approval["arguments"]) == ("shell", {"command": command})
        await api.post(f"/approvals/{approval['id']}", approve=True)
    await api.answer(session)
    [task] = await api.items(session, "subagents")
    assert (task["status"], task["merge"]["state"]) == ("COMPLETED", "HELD")
    assert not (workspace / "left").exists()


class Checker:
    """Has agents check their work with no sandbox, so that the command can count its runs in a file."""

    def __init__(self, team, command="true"):
        self.team, self.log = team, team.base / "runs"
        self.command = f"echo run >> {self.log}; {command}"

    async def work(self, commands):
        for name, command in commands.items():
            await run(self.team.agent(name, copy=name), command)

    def check(self, name, key=None):
        agent = self.team.agent(name, copy=name, access="FULL", family="family")
        return agent.call("run_check", key or uuid.uuid4().hex, command=self.command, merge_key=name)

    async def check_all(self, names):
        results = await asyncio.gather(*map(self.check, names))
        return {
            name: result for name, result in zip(names, results, strict=True) if result.get("exit_code") != 0
        }

    @property
    def runs(self):
        return len(self.log.read_text().split()) if self.log.exists() else 0


async def test_waiting_work_shares_a_run(project):
    checker, names = Checker(project), [f"c{n}" for n in range(8)]
    await checker.work({name: f"touch {name}" for name in names})
    assert await checker.check_all(names) == {} and checker.runs <= 2
    for name in names:
        report = await merge(project, name, key=name)
        assert report["merge"]["state"] == "MERGED" and [each["path"] for each in report["changes"]] == [name]
    assert copies(project) == []


async def test_only_those_who_break_the_check_or_conflict_are_refused(project):
    checker = Checker(project, NOT_BOTH)
    work = {
        "a": "touch a",
        "l": "touch left",
        "r": "touch right",
        "x": "echo x > f",
        "y": "echo y > f",
        "z": "echo z >> draft",
    }
    await checker.work(work)
    refused = await checker.check_all(list(work))
    [broke], [clashed] = refused.keys() & set("lr"), refused.keys() & set("xy")
    assert len(refused) == 2 and "they clash" in refused[broke]["text"]
    assert "conflicts with the workspace in: f" in refused[clashed]["text"]
    assert len({"left", "right"} & project.tree().keys()) == 1 and project.read("draft") == "d\nz\n"


async def test_a_change_to_the_workspace_during_a_check_is_checked_too(project):
    checker = Checker(project, f"until [ -e {project.base}/go ]; do sleep 0.02; done; {NOT_BOTH}")
    await checker.work({"c": "touch left"})
    checking = asyncio.ensure_future(checker.check("c"))
    await eventually(lambda: checker.runs)
    project.write({"right": "", "../go": ""})
    assert (await checking)["exit_code"] == 1 and "left" not in project.tree()


async def test_work_does_not_land_in_a_workspace_that_changes_during_every_run(project):
    checker = Checker(project)
    checker.command += f"; until [ -e {project.base}/go$(wc -l < {checker.log}) ]; do sleep 0.02; done"
    await checker.work({"c": "touch left"})
    checking = asyncio.ensure_future(checker.check("c"))
    for number in (1, 2, 3):
        await eventually(lambda number=number: checker.runs == number, 30)
        project.write({f"new{number}": "", f"../go{number}": ""})
    assert "nothing was merged" in (await checking)["text"] and "left" not in project.tree()
    project.write({"../go4": ""})
    assert (await checker.check("c"))["exit_code"] == 0 and "left" in project.tree()


async def test_a_check_that_was_cut_short_lands_nothing_and_is_not_run_again(project):
    checker = Checker(project, "sleep 60")
    await checker.work({"c": "touch left"})
    checking = asyncio.ensure_future(checker.check("c", "k"))
    await eventually(lambda: checker.runs)
    checking.cancel()
    await asyncio.wait([checking])
    assert "not run again" in (await checker.check("c", "k"))["text"]
    assert checker.runs == 1 and "left" not in project.tree()


async def test_two_checks_of_one_copy_land_it_once(project):
    checker = Checker(project)
    await checker.work({"first": "touch first", "twice": "touch twice"})
    async with asyncio.timeout(60):
        results = await asyncio.gather(*map(checker.check, ["first", "twice", "twice"]))
    assert results[0]["exit_code"] == 0 and {"first", "twice"} <= files(project.root).keys()
