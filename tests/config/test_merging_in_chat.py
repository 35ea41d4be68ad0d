from tests.config.test_chat import open_chat
from tests.support.scenarios import commit_all, put, shell
from tests.support.scripts import lead, script, spawn


async def test_a_resumed_chat_with_no_server_checks_held_work_before_it_merges(fresh, model, workspace):
    commit_all(workspace)
    script(model, "child", shell("touch left"))
    lead(model, spawn("child", isolation="worktree", hold=True, check="! cat right"))
    chat = await open_chat(fresh, workspace, "[[lead]]")
    await chat.displays("seen 1")
    chat.type("/quit\r")
    assert await chat.exit_code() == 0

    put(workspace, {"right": "they clash\n"})
    chat = await open_chat(fresh, workspace, "--continue")
    await chat.enter("/merge 1 now", "check=false or nothing")
    await chat.enter("/merge 1", "they clash")
    assert not (workspace / "left").exists()
    await chat.enter("/merge 1 check=false", "merged without its check")
    assert (workspace / "left").exists()
    chat.type("/quit\r")
    assert await chat.exit_code() == 0
