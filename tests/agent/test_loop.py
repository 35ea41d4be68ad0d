"""The agent loop's edge cases, beyond the scenarios in tests/acceptance."""

import asyncio
import re
import subprocess

import pytest

from tests.support.product import eventually
from tests.support.scripted_model import Call, Reply
from tests.support.scripts import call, held, is_error, last, lead, results, script, spawn, use

READ = call("read_file", path="note.txt")


@pytest.mark.parametrize("stuck", [call("read_file", path="missing"), call("shell", command="exit 3")])
async def test_an_agent_that_repeats_a_failing_call_is_told_and_then_stopped(api, model, stuck):
    script(model, "stuck", *[stuck] * 10)
    session = await api.start("[[stuck]]")
    state = await api.ended(session)
    assert state["phase"] == "FAILED" and "same failing call 8 times" in state["error"]
    assert ["same failing call" in turn.text for turn in model.turns] == [False] * 3 + [True] * 5

    await api.say(session, "Try twice more.")
    assert await api.answer(session) == "RESULT()"


async def test_a_failing_test_between_edits_is_no_loop(api, model):
    rounds = [
        [call("write_file", path="a", content=f"{n}"), call("shell", command="false")] for n in range(9)
    ]
    script(model, "fixer", *rounds)
    assert await api.ask("[[fixer]]") == "RESULT()"
    assert "same failing call" not in last(model, "fixer").text


async def test_a_childs_answer_cut_by_the_output_limit_reaches_its_parent_whole(api, model):
    @model.role
    async def wordy(turn):
        parts = sum(message["role"] == "assistant" for message in turn.messages)
        return Reply(["RESULT(one ", "two ", "three)"][parts], finish_reason="length" if parts < 2 else None)

    lead(model, spawn("wordy"))
    assert await api.ask("[[lead]]") == "seen 1"
    assert "RESULT(one two three)" in last(model, "lead").text


async def test_calls_take_effect_in_order(api, model):
    write = call("write_file", path="a.txt", content="first\n")
    look = call("read_file", path="a.txt")
    script(model, "lead", [look, write, look, call("shell", command="echo second > a.txt"), look])
    await api.ask("[[lead]]")
    before, between, after = last(model, "lead").results("read_file")
    assert is_error(before) and "first" in between and "second" in after


async def test_a_call_after_a_delegate_sees_its_work_and_does_not_part_two_delegates(api, model):
    gates = held(model)
    script(model, "writer", call("write_file", path="made.txt", content="made\n"))

    def delegate(marker):
        return call("delegate", agent_type="worker", task=f"[[{marker}]]")

    script(model, "lead", [delegate("held:a"), READ, delegate("writer"), call("read_file", path="made.txt")])
    session = await api.start("[[lead]]")
    await eventually(lambda: len(model.turns_of("writer")) == 2)
    gates["a"].set()
    await api.answer(session)
    turn = last(model, "lead")
    assert [answer["result"] for answer in results(turn, "delegate")] == ["RESULT(a)", "RESULT()"]
    assert "made" in turn.results("read_file")[1] and not is_error(turn.results("read_file")[1])
    assert len(await api.items(session, "subagents")) == 2


async def test_a_child_that_the_user_cancels_is_reported(api, model):
    held(model)
    lead(model, spawn("held:a"))
    session = await api.start("[[lead]]")
    await api.parked(session)
    [child] = await api.items(session, "subagents")
    await api.post(f"/sessions/{child['child_session_id']}/cancel")
    await api.answer(session)
    assert await api.outcomes(session) == [("CANCELLED", "DELIVERED")]
    assert "cancelled by the user" in last(model, "lead").text and len(await api.cards(session)) == 1


async def test_a_long_retry_after_parks_the_run_and_shows_why(api, model):
    @model.role
    async def limited(turn):
        first = len(model.turns) == 1
        return Reply("slow down", status=429, headers={"Retry-After": "2"}) if first else Reply("Done.")

    session = await api.start("[[limited]]")
    state = await api.until(session, lambda state: state["retrying"])
    assert (state["phase"], state["waiting_for"], state["retrying"]["attempt"]) == ("RUNNING", "provider", 1)
    assert "slow down" in state["retrying"]["error"]
    assert await api.answer(session) == "Done."
    assert (await api.get(session))["retrying"] is None


async def test_a_fan_out_gets_through_a_server_that_takes_ten_at_a_time(api, model):
    busy = refused = 0

    @model.role
    async def child(turn):
        nonlocal busy, refused
        if busy >= 10:
            refused += 1
            return Reply("too many requests", status=429)
        busy += 1
        await asyncio.sleep(0.05)
        busy -= 1
        return Reply("RESULT()") if turn.step else use(READ)

    lead(model, *(spawn(f"child:{n}") for n in range(200)))
    assert await api.answer(await api.start("[[lead]]"), 60) == "seen 200"
    assert refused < 300


async def test_a_side_task_has_a_budget_of_its_own(api, model):
    @model.role
    async def endless(turn):
        return use(READ)

    script(model, "quick")
    session = await api.start("[[quick]]", token_budget=330)
    await api.answer(session)
    side = await api.post(f"/sessions/{session}/side-tasks", content="[[endless]]")
    assert "budget of 330" in (await api.ended(side["id"]))["error"]
    assert len(model.turns_of("endless")) == 3
    main = await api.get(session)
    assert (main["phase"], main["total_usage"]["prompt_tokens"]) == ("COMPLETED", 100)


@pytest.mark.rewrites_history
async def test_a_fork_from_the_middle_of_a_round_is_a_valid_history(api, model):
    held(model)

    @model.role
    async def lead(turn):
        return Reply("Forked.") if turn.step else use(spawn("held:a"), call("wait_subagents"), READ)

    session = await api.start("[[lead]]")
    await api.parked(session)
    fork = await api.post(f"/sessions/{session}/side-tasks", content="And you?", context="fork")
    assert await api.answer(fork["id"]) == "Forked."
    assert "spawn_subagent" not in last(model, "lead").tools
    assert [message["content"] for message in await api.items(fork["id"], "messages")] == [
        "And you?",
        "Forked.",
    ]


async def test_arguments_with_raw_line_breaks_are_taken(api, model, workspace):
    script(model, "sloppy", Call("write_file", '{"path": "a.txt", "content": "one\ntwo"}'))
    await api.ask("[[sloppy]]")
    assert (workspace / "a.txt").read_text() == "one\ntwo"


async def test_only_changes_that_were_merged_count_as_in_the_workspace(api, model, workspace):
    subprocess.run(["git", "init", "-q"], cwd=workspace, check=True)
    gates = {name: asyncio.Event() for name in "ab"}

    @model.role
    async def child(turn):
        if turn.step == 0:
            return use(call("edit_file", path="note.txt", old_string="alpha", new_string=turn.arg))
        await gates[turn.arg].wait()
        return Reply("RESULT()")

    async def unmerged():
        changes = await api.items(session, "file-changes")
        return [change["unmerged"] for change in sorted(changes, key=lambda change: change["session_id"])]

    lead(model, *(spawn(f"child:{name}", isolation="worktree") for name in "ab"))
    session = await api.start("[[lead]]")
    await eventually(lambda: len(model.turns_of("child")) == 4)
    assert await unmerged() == [True, True]
    gates["a"].set()
    await eventually(lambda: api.cards(session))
    gates["b"].set()
    await api.answer(session)
    assert await unmerged() == [False, True]
    assert await api.post(f"/sessions/{session}/undo") == {"undone": ["note.txt"], "kept": []}
    assert await unmerged() == [True]


async def test_endless_cut_off_replies_fail_the_session_and_a_retry_goes_on(api, model):
    @model.role
    async def wordy(turn):
        return Reply("more ", finish_reason="length") if len(model.turns) <= 52 else Reply("The end.")

    session = await api.start("[[wordy]]")
    assert "50 replies in a row" in (await api.ended(session))["error"] and len(model.turns) == 50
    await api.post(f"/sessions/{session}/retry")
    assert await api.answer(session) == "The end."


async def test_steering_a_child_in_mid_reply_keeps_the_start_of_its_result(api, model):
    steered = asyncio.Event()

    @model.role
    async def child(turn):
        if "Be brief." in turn.text:
            return Reply("two)")
        await steered.wait()
        return Reply("RESULT(one ", finish_reason="length")

    @model.role
    async def lead(turn):
        if turn.step == 0:
            return use(spawn("child"))
        if turn.step == 1:
            await eventually(lambda: model.turns_of("child"))
            child = results(turn, "spawn_subagent")[0]["child_session_id"]
            return use(call("subagent_followup", child_session_id=child, task="Be brief."))
        steered.set()
        return Reply(f"seen {turn.text.count('RESULT(one two)')}")

    assert await api.ask("[[lead]]") == "seen 1"


async def test_a_wait_between_two_delegates_ends_with_its_own_children(api, model):
    gates = held(model)
    first, second = (call("delegate", agent_type="worker", task=f"[[held:{name}]]") for name in "ab")
    script(model, "lead", [spawn("held:c"), first, call("wait_subagents"), second])
    await api.parked(await api.start("[[lead]]"))
    gates["c"].set()
    await eventually(lambda: model.turns_of("held", "b"))


async def test_empty_replies_count_against_the_budget(api, model):
    @model.role
    async def mute(turn):
        return Reply("")

    state = await api.ended(await api.start("[[mute]]", token_budget=200))
    assert "budget" in state["error"] and len(model.turns) == 2


async def test_a_message_does_not_cut_a_retry_after_short(api, model):
    @model.role
    async def busy(turn):
        return (
            Reply("Done.")
            if len(model.turns) > 1
            else Reply("busy", status=503, headers={"Retry-After": "2"})
        )

    session = await api.start("[[busy]]")
    await api.until(session, lambda state: state["retrying"])
    await api.say(session, "Hurry.")
    await api.answer(session)
    first, second = model.turns
    assert second.started - first.ended >= 1.9 and "Hurry." in second.text


async def test_a_failure_is_logged_with_its_session_and_task(api, model, server):
    @model.role
    async def doomed(turn):
        return Reply("no such deployment", status=404)

    lead(model, spawn("doomed"))
    parent = await api.start("[[lead]]")
    await api.answer(parent)
    [execution] = await api.items(parent, "subagents")
    task, child = execution["task_id"], execution["child_session_id"]
    ended = f"Task {task} (session {child}, parent {parent}) ended: FAILED"
    await eventually(lambda: ended in server.log.read_text())
    assert re.search(f"Session {child} failed: .*no such deployment", server.log.read_text())
