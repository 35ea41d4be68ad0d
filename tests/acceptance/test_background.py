"""Starting, watching, awaiting and cancelling subagents."""

import asyncio

import pytest

from tests.support.product import eventually
from tests.support.scripted_model import Reply, text_of
from tests.support.scripts import call, held, is_error, last, lead, results, script, spawn, use

READ = call("read_file", path="note.txt")


async def test_spawn_returns_at_once_and_the_parent_works_on(api, model):
    held(model)
    script(model, "lead", spawn("held:a"), READ)
    session = await api.start("[[lead]]")
    await api.parked(session)

    [handle] = results(last(model, "lead"), "spawn_subagent")
    [execution] = await api.items(session, "subagents")
    child = await api.get(handle["child_session_id"])
    assert "gamma" in last(model, "lead").results("read_file")[0]
    assert (handle["status"], handle["task_id"]) == ("RUNNING", execution["task_id"])
    assert (execution["invocation_type"], execution["delivery_status"]) == ("BACKGROUND", "PENDING")
    assert (child["type"], child["parent_id"], child["phase"]) == ("SUBAGENT", session, "RUNNING")
    parent = await api.get(session)
    for inherited in ("workspace", "execution_mode", "permission_level", "model"):
        assert child[inherited] == parent[inherited]


async def test_check_shows_live_progress_of_one_and_of_all(api, model):
    held(model)
    third_round = asyncio.Event()

    @model.role
    async def busy(turn):
        if turn.step < 2:
            return Reply(f"step {turn.step} " * 1000, [READ, call("glob", pattern="*.txt")])
        third_round.set()
        await asyncio.Event().wait()
        return None

    @model.role
    async def lead(turn):
        if turn.step == 0:
            return use(spawn("busy"), spawn("held:b"))
        if turn.step == 1:
            await third_round.wait()
            task = results(turn, "spawn_subagent")[0]["task_id"]
            return use(call("check_subagent", task_id=str(task)), call("check_subagent"))
        return Reply("Waiting.")

    await api.parked(await api.start("[[lead]]"))
    one, every = results(last(model, "lead"), "check_subagent")
    assert (one["status"], one["total_rounds"], one["total_tool_calls"]) == ("RUNNING", 2, 4)
    assert (one["total_prompt_tokens"], one["total_completion_tokens"]) == (200, 20)
    assert "step 1" in one["latest_output"] and len(one["latest_output"]) <= 2000
    assert [child["status"] for child in every["background_subagents"]] == ["RUNNING"] * 2


async def test_wait_returns_every_result_once(api, model):
    gates = held(model)
    script(model, "lead", [spawn("held:a"), spawn("held:b")], call("wait_subagents"))
    session = await api.start("[[lead]]")
    await api.parked(session)
    gates["a"].set()
    await eventually(lambda: api.cards(session))
    assert len(model.turns_of("lead")) == 2
    gates["b"].set()
    await api.answer(session)

    [waited] = results(last(model, "lead"), "wait_subagents")
    assert [child["result"] for child in waited["background_subagents"]] == ["RESULT(a)", "RESULT(b)"]
    assert last(model, "lead").text.count("RESULT(") == 2
    assert len(await api.cards(session)) == 2


async def test_a_parked_parent_is_woken_once_by_its_last_child(api, model):
    gates = held(model)
    lead(model, spawn("held:a", title="Same"), spawn("held:b", title="Same"))
    async with api.socket() as socket:
        session = await api.start("[[lead]]")
        await api.parked(session)
        gates["a"].set()
        await eventually(lambda: socket.of("assistant_message_saved", session))
        await asyncio.sleep(0.3)
        assert len(model.turns_of("lead")) == 2
        gates["b"].set()
        assert await api.answer(session) == "seen 2"
        await eventually(lambda: "COMPLETED" in socket.phases(session))
        await eventually(lambda: len(socket.of("assistant_message_saved", session)) >= 2)

    cards, executions = await api.cards(session), await api.items(session, "subagents")
    assert len(model.turns_of("lead")) == 3
    assert await api.outcomes(session) == [("COMPLETED", "DELIVERED")] * 2
    socket.frames.sort(key=lambda frame: frame.get("seq") or 0)  # only subscribers are promised order
    assert [f["messageId"] for f in socket.of("assistant_message_saved", session)] == [c["id"] for c in cards]
    assert set(socket.phases(session)[:-1]) <= {"IDLE", "RUNNING"}
    created = socket.of("subagent_session_created", session)
    for name, card, execution, frame in zip("ab", cards, executions, created, strict=True):
        completion = card["metadata"]["backgroundSubagentCompletion"]
        assert (card["role"], card["tool_calls"]) == ("ASSISTANT", [])
        assert (completion["execution_id"], completion["status"]) == (execution["task_id"], "COMPLETED")
        assert completion["child_session_id"] == frame["childSessionId"] == execution["child_session_id"]
        assert f"RESULT({name})" in completion["summary"]
        assert (frame["agentType"], frame["title"]) == ("worker", "Same")


@pytest.mark.parametrize("reply", [Reply("Done."), use(READ)], ids=["answering", "working"])
async def test_a_child_that_ends_during_the_parents_model_call_is_read_next(api, model, reply):
    gates, delivered = held(model), asyncio.Event()

    @model.role
    async def lead(turn):
        if turn.step == 0:
            return use(spawn("held:a"))
        if "RESULT(a)" in turn.text:
            return Reply(f"seen {turn.text.count('RESULT(a)')}")
        gates["a"].set()
        await delivered.wait()
        return reply

    session = await api.start("[[lead]]")
    await eventually(lambda: api.cards(session))
    delivered.set()
    assert await api.answer(session) == "seen 1"
    assert [m["role"] for m in last(model, "lead").messages if "RESULT(a)" in text_of(m)] == ["user"]


async def test_two_hundred_children_run_at_the_same_time(api, model):
    gates = held(model)
    lead(model, *(spawn(f"held:{n}") for n in range(200)))
    session = await api.start("[[lead]]")
    await eventually(lambda: len(model.turns_of("held")) == 200, 30)
    for n in range(200):
        gates[str(n)].set()
    assert await api.answer(session) == "seen 200"
    assert len(await api.cards(session)) == 200
    assert (await api.get(session))["total_usage"]["prompt_tokens"] == 100 * len(model.turns)


async def test_a_long_result_arrives_whole_and_the_childs_steps_stay_its_own(api, model):
    report = "RESULT(" + "x" * 25_000 + ")"

    @model.role
    async def writer(turn):
        return Reply(report) if turn.step else Reply("private musing", [READ])

    lead(model, spawn("writer"))
    session = await api.start("[[lead]] the parent's secret")
    assert await api.answer(session) == "seen 1"
    assert report in last(model, "lead").text
    assert "private musing" not in last(model, "lead").text + str(await api.items(session, "messages"))
    assert "the parent's secret" not in last(model, "writer").text


async def test_a_failed_child_is_reported_with_its_cause(api, model):
    @model.role
    async def doomed(turn):
        return Reply("no such deployment", status=404)

    script(model, "fine")
    lead(model, spawn("doomed"), spawn("fine"))
    session = await api.start("[[lead]]")
    assert await api.answer(session) == "seen 1"
    assert await api.outcomes(session) == [("FAILED", "DELIVERED"), ("COMPLETED", "DELIVERED")]
    assert "no such deployment" in last(model, "lead").text


async def test_the_parent_cancels_one_child(api, model):
    gates = held(model)

    @model.role
    async def lead(turn):
        if turn.step == 0:
            return use(spawn("held:a"), spawn("held:b"))
        if turn.step == 1:
            await eventually(lambda: len(model.turns_of("held")) == 2)
            return use(call("cancel_subagent", task_id=results(turn, "spawn_subagent")[0]["task_id"]))
        return Reply(f"seen {turn.text.count('RESULT(')}")

    session = await api.start("[[lead]]")
    await api.parked(session)
    await eventually(lambda: last(model, "held", "a").aborted, 2)
    gates["b"].set()
    assert await api.answer(session) == "seen 1"
    assert results(last(model, "lead"), "cancel_subagent")[0]["cancelled"] is True
    assert await api.outcomes(session) == [("CANCELLED", "SUPPRESSED"), ("COMPLETED", "DELIVERED")]


async def test_a_session_cannot_reach_anothers_child(api, model):
    held(model)
    lead(model, spawn("held:a"))
    owner = await api.start("[[lead]]")
    await api.parked(owner)
    [child] = await api.items(owner, "subagents")
    attempts = [
        call("check_subagent", task_id=child["task_id"]),
        call("cancel_subagent", task_id=child["task_id"]),
        call("subagent_followup", child_session_id=child["child_session_id"], task="Stop."),
    ]
    script(model, "other", attempts)
    await api.ask("[[other]]")
    assert all(is_error(last(model, "other").results(attempt.name)[0]) for attempt in attempts)
    assert await api.outcomes(owner) == [("RUNNING", "PENDING")]


@pytest.mark.parametrize("rounds", [[], [call("wait_subagents")]], ids=["parked", "waiting"])
async def test_cancelling_the_parent_stops_its_children_and_it_can_go_on(api, model, rounds):
    held(model)
    script(model, "lead", [spawn("held:a"), spawn("held:b")], *rounds)
    session = await api.start("[[lead]]")
    await api.parked(session)
    await eventually(lambda: len(model.turns_of("held")) == 2)
    await api.post(f"/sessions/{session}/cancel")
    await eventually(lambda: all(turn.aborted for turn in model.turns_of("held")), 2)
    assert (await api.ended(session))["phase"] == "CANCELLED"
    await api.stopped(session, children=2)

    await api.say(session, "Carry on alone.")
    assert await api.answer(session) == "RESULT()"
    assert await api.cards(session) == []


async def test_a_parent_that_fails_leaves_no_child_running(api, model):
    held(model)

    @model.role
    async def lead(turn):
        if turn.step == 0:
            return use(spawn("held:a"))
        await eventually(lambda: model.turns_of("held"))
        return Reply("the key was revoked", status=401)

    session = await api.start("[[lead]]")
    assert (await api.ended(session))["phase"] == "FAILED"
    await eventually(lambda: last(model, "held").aborted, 2)
    await api.stopped(session, children=1)


async def test_children_cannot_have_children_or_be_written_to(api, model):
    script(model, "child", spawn("grandchild"))
    lead(model, spawn("child"))
    session = await api.start("[[lead]]")
    assert await api.answer(session) == "seen 1"
    [child] = [e["child_session_id"] for e in await api.items(session, "subagents")]
    assert not [tool for tool in last(model, "child").tools if "subagent" in tool or "delegate" in tool]
    assert is_error(last(model, "child").results("spawn_subagent")[0])
    assert await api.items(child, "subagents") == []
    assert await api.status("POST", f"/sessions/{child}/messages", content="Hello") == 409


async def test_an_unknown_role_is_refused_with_the_known_ones(api, model):
    lead(model, spawn("held:a", agent_type="wizard"))
    session = await api.start("[[lead]]")
    assert await api.answer(session) == "seen 0"
    assert "explorer" in results(last(model, "lead"), "spawn_subagent")[0]["error"]
    assert await api.items(session, "subagents") == []


async def test_titles_are_cleaned_and_cut(api, model):
    tasks = [f"[[quick:{n}]] Find every caller of the payment gateway" for n in range(5)]
    titles = {
        "Audit login": "Audit login",
        "  Audit\n\tlogin\x00\x7f flow ": "Audit login flow",
        "查" * 40: "查" * 40,
        "😀" * 41: "😀" * 40 + "...",
        " \n": f"Subagent (worker): {tasks[-1][:40]}...",
    }
    script(model, "quick")
    lead(
        model,
        *(
            call("spawn_subagent", agent_type="worker", task=a, title=b)
            for a, b in zip(tasks, titles, strict=True)
        ),
    )
    session = await api.start("[[lead]]")
    assert await api.answer(session) == "seen 5"
    assert [e["title"] for e in await api.items(session, "subagents")] == list(titles.values())
    assert len(model.turns_of("quick")) == 5


async def test_delegate_waits_for_its_child_and_can_follow_up(api, model):
    @model.role
    async def expert(turn):
        return Reply("second answer" if "And then?" in turn.text else "first answer")

    @model.role
    async def lead(turn):
        if turn.step == 0:
            return use(call("delegate", agent_type="explorer", task="[[expert]] Look."))
        if turn.step == 1:
            child = results(turn, "delegate")[0]["child_session_id"]
            return use(call("delegate_followup", child_session_id=child, task="And then?"))
        return Reply("Done.")

    session = await api.start("[[lead]]")
    await api.answer(session)
    assert results(last(model, "lead"), "delegate")[0]["result"] == "first answer"
    assert results(last(model, "lead"), "delegate_followup")[0]["result"] == "second answer"
    kinds = [e["invocation_type"] for e in await api.items(session, "subagents")]
    assert kinds == ["DELEGATE", "FOLLOWUP"]
    assert await api.cards(session) == []


async def test_delegates_in_one_round_run_side_by_side(api, model):
    gates = held(model)
    lead(model, *(call("delegate", agent_type="worker", task=f"[[held:{n}]]") for n in "ab"))
    session = await api.start("[[lead]]")
    await eventually(lambda: len(model.turns_of("held")) == 2)
    gates["b"].set()
    gates["a"].set()
    assert await api.answer(session) == "seen 2"


async def test_childrens_file_changes_roll_up_into_the_parent(api, model, workspace):
    script(model, "editor", call("edit_file", path="note.txt", old_string="beta", new_string="B\nB"))
    script(model, "lead", [call("write_file", path="docs/new.md", content="one\ntwo\n"), spawn("editor")])
    session = await api.start("[[lead]]")
    await api.answer(session)

    async def changes(owner):
        fields = ("path", "type", "lines_added", "lines_deleted", "session_id")
        return {tuple(c[f] for f in fields) for c in await api.items(owner, "file-changes")}

    [child] = [e["child_session_id"] for e in await api.items(session, "subagents")]
    edit = ("note.txt", "MODIFIED", 2, 1, child)
    assert await changes(session) == {("docs/new.md", "CREATED", 2, 0, session), edit}
    assert await changes(child) == {edit}
    assert (workspace / "note.txt").read_text() == "alpha\nB\nB\ngamma\n"
