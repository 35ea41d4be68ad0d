"""Mistakes and odd input get a clear error, and never pass in silence."""

import pytest

from tests.support.product import eventually
from tests.support.scenarios import outputs, put, shell
from tests.support.scripted_model import Call, Reply
from tests.support.scripts import allows_no_call, call, is_error, last, lead, script, spawn, use


async def test_a_member_may_use_only_the_models_that_were_set_up(member):
    assert await member.status("POST", "/sessions", model="openai:scripted") == 201
    assert await member.status("POST", "/sessions", model="openai:the-dearest-there-is") in (403, 422)


async def test_an_unknown_field_in_a_request_is_refused(api):
    assert await api.status("POST", "/sessions", permission="READ_ONLY") == 422
    session = await api.start(None)
    assert await api.status("POST", f"/sessions/{session}/messages", content="Hello", colour="red") == 422


async def test_an_unknown_argument_of_a_tool_is_an_error_that_lists_the_known_ones(api, model, workspace):
    [result] = await outputs(api, model, shell("touch made.txt", only_pretend=True))
    assert is_error(result) and "timeout_seconds" in result
    assert not (workspace / "made.txt").exists()


@pytest.mark.parametrize("odd", ["[" * 252 + "]" * 252, str(2**70)], ids=["deep", "huge"])
async def test_an_odd_argument_in_an_approval_stops_nobodys_subagents(api, member, model, odd):
    script(model, "odd", Call("shell", f'{{"command": {odd}}}'))
    await member.answer(await member.start("[[odd]]", permission_level="ASK"))
    assert is_error(last(model, "odd").results("shell")[0])
    script(model, "child")
    lead(model, spawn("child"))
    assert await api.ask("[[lead]]") == "seen 1"


async def test_one_reply_can_read_only_so_much(api, model, workspace):
    put(workspace, {"long.txt": ("x" * 99 + "\n") * 500})
    read = await outputs(api, model, [call("read_file", path="long.txt")] * 200)
    assert len(read) == 200 and 50 < sum(not is_error(result) for result in read) < 100


async def test_a_session_that_is_asked_for_twice_is_made_once(api, member):
    first, again = [await api.start("Hello", event_id="once") for _ in range(2)]
    assert first == again != await member.start("Hello", event_id="once")


@pytest.mark.rewrites_history
async def test_the_request_in_hand_outlasts_a_poor_summary(api, model, workspace):
    put(workspace, {"long.txt": "filler line\n" * 2000})
    reads = []

    @model.role
    async def lead(turn):
        if allows_no_call(turn):
            return Reply("Some files were read.")
        if len(turn.text) > 60_000:
            return Reply("This model's maximum context length is 15000 tokens.", status=400)
        if len(model.turns_of("lead")) == 1 or len(reads) == 4:
            return Reply("Done.")
        reads.append(turn)
        return use(call("read_file", path="long.txt", offset=len(reads)))

    session = await api.start("[[lead]] Delete the old exports.")
    await api.answer(session)
    await api.say(session, "Now only explain the billing code.")
    await eventually(lambda: len(reads) == 4)
    await api.answer(session)
    assert "explain the billing code" in last(model, "lead").text
