"""update_plan, through a real server."""

import pytest

from tests.support.scripted_model import Reply
from tests.support.scripts import allows_no_call, call, is_error, last, use
from tests.workspace_flows.support import in_database, solo

REWIND = """from sessions_app.actions.rewound_history import take_out
from sessions_app.store.tx import transact
with transact({session}) as tx:
    take_out(tx, tx.session({session}), {message})"""


def plan(**statuses):
    return call("update_plan", steps=[{"text": text, "status": status} for text, status in statuses.items()])


async def test_the_latest_valid_plan_stands_and_a_rewind_restores_the_one_before(api, model, server):
    async def current():
        code = f"print([step['text'] for step in current_steps({session})])"
        return await in_database(server, f"from sessions_app.models.todo_lists import *\n{code}")

    session = await solo(api, model, plan(first="done"), plan(wrong="nearly"), permission_level="ASK")
    await api.answer(session)
    assert [is_error(result) for result in last(model, "solo").results("update_plan")] == [False, True]

    @model.role
    async def solo_again(turn):
        return Reply("done") if len(turn.results("update_plan")) > 2 else use(plan(second="pending"))

    model.roles["solo"] = solo_again
    await api.say(session, "Plan again")
    await api.answer(session)
    assert await current() == "['second']"
    [message] = [each for each in await api.items(session, "messages") if each["content"] == "Plan again"]
    await in_database(server, REWIND.format(session=session, message=message["id"]))
    assert await current() == "['first']"


@pytest.mark.rewrites_history
async def test_compaction_keeps_the_plan_word_for_word(api, model):
    made = []

    @model.role
    async def planner(turn):
        if allows_no_call(turn):
            return Reply("Notes.")
        if len(turn.text) > 40_000:
            return Reply("This model's maximum context length is 10000 tokens.", status=400)
        if "Notes." in turn.text:
            return Reply("done")
        made.append(call("glob", pattern=f"{len(made)}") if made else plan(Read="done", Mend="in_progress"))
        return Reply("x" * 6000, calls=made[-1:])

    assert await api.ask("[[planner]]") == "done"
    assert "- [in_progress] Mend" in last(model, "planner").text
