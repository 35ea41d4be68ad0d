import asyncio

from tests.support.product import eventually
from tests.support.scenarios import by_hand, commit_all, shell
from tests.support.scripts import last, lead, spawn, use


async def test_a_cancelled_childs_task_does_not_wait_for_a_runner_that_is_away(
    member, model, connect, workspace
):
    commit_all(workspace)

    @model.role
    async def slow(turn):
        return await asyncio.Future() if turn.step else use(shell("echo work > work.txt"))

    async def only_task():
        return (await member.items(session, "subagents"))[0]

    async def branch():
        return (await only_task())["merge"]["branch"]

    runner = connect()
    lead(model, spawn("slow", isolation="worktree"))
    session = await member.start("[[lead]]", execution_mode="LOCAL", workspace=str(workspace))
    await eventually(lambda: len(model.turns_of("slow")) == 2, 60)
    await runner.crash()
    await member.post(f"/sessions/{(await only_task())['child_session_id']}/cancel")
    await member.answer(session)
    assert (await only_task())["status"] == "CANCELLED" and "PENDING" in last(model, "lead").text

    connect()
    assert by_hand(f"git show {await eventually(branch, 60)}:work.txt", workspace) == "work"
