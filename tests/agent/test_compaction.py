"""Histories and results that do not fit the model's context."""

import json
import re

import pytest

from tests.agent.test_attachments import attachment, picture, pictures_in
from tests.support.product import Client, Server, eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import allows_no_call, call, last, results, spawn, use

pytestmark = pytest.mark.rewrites_history


def too_long(turn, window):
    size = len(turn.text)
    said = (
        f"This model's maximum context length is {window // 4} tokens. Your messages have {size // 4} tokens."
    )
    return Reply(said, status=400) if size > window else None


def usage_of(tokens):
    usage = {"prompt_tokens": tokens, "completion_tokens": 5}
    ending = {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}], "usage": usage}
    return f"data: {json.dumps(ending)}\n\ndata: [DONE]\n\n".encode()


def long_reports(model, length):
    @model.role
    async def writer(turn):
        return Reply(f"START({turn.arg})" + "x" * length + f"END({turn.arg})")


@pytest.mark.parametrize("waits", [True, False], ids=["waited", "notices"])
async def test_results_that_overflow_together_are_each_cut_and_can_be_read_on(api, model, waits):
    long_reports(model, 20_000)

    @model.role
    async def brief(turn):
        return Reply("SHORT" * 20)

    @model.role
    async def lead(turn):
        if refusal := too_long(turn, 40_000):
            return refusal
        if allows_no_call(turn):
            return Reply("Notes.")
        if "Your subagents so far" not in turn.text and turn.step == 0:
            first = [*(spawn(f"writer:{n}") for n in range(6)), spawn("brief")]
            return use(*first, *[call("wait_subagents")] * waits)
        if turn.text.count("START(") < 6 and not turn.results("check_subagent"):
            return Reply("Waiting.")
        if not turn.results("check_subagent"):
            task, offset = re.search(r"task_id=(\d+), offset=(\d+)", turn.text).groups()
            return use(call("check_subagent", task_id=task, offset=offset))
        return Reply("Done.")

    session = await api.start("[[lead]] The request.")
    assert await api.answer(session) == "Done."
    seen = next(t for t in model.turns_of("lead") if "offset=" in t.text and len(t.text) <= 40_000)
    kept = [len(run) for run in re.findall(r"START\(\d\)(x+)", seen.text)]
    assert len(kept) == 6 and len(set(kept)) == 1 and kept[0] > 1500
    assert "SHORT" * 20 in seen.text and "The request." in seen.text
    [rest] = results(last(model, "lead"), "check_subagent")
    assert re.fullmatch(r"x+END\(\d\)", rest["result"]) and rest["result"].count("x") + kept[0] == 20_000


async def test_an_unread_result_stays_whole_and_the_model_keeps_its_childrens_ids(api, model, workspace):
    long_reports(model, 15_000)
    (workspace / "big.txt").write_text("filler filler\n" * 1500)

    @model.role
    async def lead(turn):
        if refusal := too_long(turn, 35_000):
            return refusal
        if allows_no_call(turn):
            return Reply("Notes.")
        if "END(a)" in turn.text:
            return Reply("Done.")
        if turn.step == 0:
            return use(call("read_file", path="big.txt"), spawn("writer:a", title="The writer"))
        return use(call("wait_subagents"))

    session = await api.start("[[lead]]")
    assert await api.answer(session) == "Done."
    [child] = await api.items(session, "subagents")
    text = last(model, "lead").text
    assert "Notes." in text and "filler" not in text and "x" * 15_000 in text
    assert (
        f"task_id {child['task_id']}, child_session_id {child['child_session_id']}, COMPLETED: The w" in text
    )
    assert any("filler" in message["content"] for message in await api.items(session, "messages"))
    answered = sum(len(turn.text) <= 35_000 for turn in model.turns_of("lead"))
    assert (await api.get(session))["usage"]["prompt_tokens"] == 100 * answered


async def test_a_first_message_that_cannot_fit_fails_with_the_cause(api, model):
    @model.role
    async def lead(turn):
        return too_long(turn, 20_000)

    state = await api.ended(await api.start("[[lead]]" + "word " * 5000))
    assert state["phase"] == "FAILED" and "no room in the model's context" in state["error"]


async def test_a_result_past_the_limit_says_how_to_read_the_rest(api, model):
    long_reports(model, 70_000)

    @model.role
    async def lead(turn):
        if turn.step == 0:
            return use(call("delegate", agent_type="worker", task="[[writer:a]]"))
        part = json.loads(turn.messages[-1]["content"])
        if part.get("next_offset"):
            return use(call("check_subagent", task_id=part["task_id"], offset=part["next_offset"]))
        return Reply("Done.")

    await api.ask("[[lead]]")
    parts = results(last(model, "lead"), "delegate") + results(last(model, "lead"), "check_subagent")
    assert len(parts[0]["result"]) == 30_000
    assert "".join(part["result"] for part in parts) == "START(a)" + "x" * 70_000 + "END(a)"


async def test_a_known_window_is_never_overrun_and_a_restart_changes_no_request(model, workspace, tmp_path):
    server = Server(tmp_path, model.url)
    server.env["RETINUE_CONTEXT_WINDOW"] = "10000"
    (workspace / "big.txt").write_text("filler filler\n" * 300)
    reads = 0

    @model.role
    async def reader(turn):
        nonlocal reads
        if allows_no_call(turn):
            return Reply("Notes.")
        reads += 1
        calls = [call("read_file", path="big.txt")] * (reads <= 20)
        return Reply("Reading.", calls, ending=usage_of(len(json.dumps(turn.body)) // 4))

    client = Client(server, await server.token("ada", admin=True), workspace)
    try:
        await server.start()
        session = await client.start("[[reader]]")
        await client.answer(session)
        before = last(model, "reader").messages
        await server.crash()
        await server.start()
        await client.say(session, "Again.")
        await client.answer(session)
    finally:
        await client.close()
        await server.crash()
    assert 2 <= sum(map(allows_no_call, model.turns)) <= 6
    assert max(len(json.dumps(turn.body)) // 4 for turn in model.turns) <= 10_000
    assert last(model, "reader").messages[: len(before)] == before


async def test_reported_usage_near_a_well_known_models_window_brings_a_summary(api, model):
    @model.role
    async def reader(turn):
        if allows_no_call(turn):
            return Reply("Notes.")
        if "Notes." in turn.text:
            return Reply("Done.")
        return Reply("Reading.", [call("read_file", path="note.txt")], ending=usage_of(60_000 * turn.step))

    assert await api.ask("[[reader]]", model="openai:gpt-4o") == "Done."
    assert [allows_no_call(turn) for turn in model.turns] == [False, False, False, True, False]


def summarising(model, window, moves):
    """The role `lead`, which makes these moves in turn whatever its history has become, and then answers."""
    moves = list(moves)

    @model.role
    async def lead(turn):
        if refusal := too_long(turn, window):
            return refusal
        if allows_no_call(turn):
            return Reply("Notes.")
        return moves.pop(0) if moves else Reply("Done.")


@pytest.mark.parametrize("waits", [True, False], ids=["waited", "notices"])
async def test_none_of_many_small_results_is_dropped(api, model, waits):
    long_reports(model, 1000)
    spawns = [spawn(f"writer:{n}") for n in range(200)]
    summarising(model, 40_000, [use(*spawns, *[call("wait_subagents")] * waits)])
    assert await api.ask("[[lead]]") == "Done."
    read = {
        n
        for t in model.turns_of("lead")
        if len(t.text) <= 40_000
        for n in re.findall(r"START\((\d+)", t.text)
    }
    assert len(read) == 200


@pytest.mark.parametrize("beside", ["reply", "file"])
async def test_a_result_that_fits_alone_stays_whole(api, model, workspace, beside):
    long_reports(model, 25_000)
    (workspace / "big.txt").write_text("filler filler\n" * 1500)
    calls = [call("delegate", agent_type="worker", task="[[writer:a]]")]
    reply = (
        Reply("musing " * 3000, calls)
        if beside == "reply"
        else use(*calls, call("read_file", path="big.txt"))
    )
    summarising(model, 36_000, [reply])
    assert await api.ask("[[lead]]") == "Done."
    assert "x" * 25_000 + "END(a)" in last(model, "lead").text


async def test_a_single_round_is_summarised_and_its_files_stay_known(api, model, workspace):
    overflow = Reply("This model's maximum context length is 100000 tokens.", status=400)
    writes = [use(call("write_file", path="a.txt", content=text)) for text in ("one", "two")]
    summarising(model, 10**6, [writes[0], overflow, writes[1]])
    assert await api.ask("[[lead]]") == "Done."
    assert "Notes." in last(model, "lead").text and (workspace / "a.txt").read_text() == "two"


async def test_results_are_cut_to_a_stated_window_without_a_refusal(alone, model):
    long_reports(model, 20_000)
    summarising(model, 10**6, [use(*(spawn(f"writer:{n}") for n in range(6))), use(call("wait_subagents"))])
    alone.server.env["RETINUE_CONTEXT_WINDOW"] = "10000"
    await alone.server.start()
    assert await alone.ask("[[lead]]") == "Done."
    assert max(len(json.dumps(turn.body)) for turn in model.turns) <= 41_000
    assert len({n for turn in model.turns_of("lead") for n in re.findall(r"START\((\d)", turn.text)}) == 6


def reads_until_summarised(model, workspace, refusal_for):
    """The role `reader`, which after its second message reads until it has had a summary."""
    (workspace / "big.txt").write_text("filler filler\n" * 500)

    @model.role
    async def reader(turn):
        if refusal := refusal_for(turn):
            return refusal
        if allows_no_call(turn):
            return Reply("Notes.")
        is_done = len(model.turns) == 1 or "Notes." in turn.text
        return Reply("Done.") if is_done else use(call("read_file", path="big.txt"))


async def after_a_second_request(api, model, content, **more):
    await api.answer(session := await api.start("[[reader]]"))
    await api.say(session, content, **more)
    await eventually(lambda: any(map(allows_no_call, model.turns)))
    assert await api.answer(session) == "Done."
    return last(model, "reader")


async def test_a_summary_keeps_a_long_request_whole_with_its_attachments(api, model, workspace):
    reads_until_summarised(model, workspace, lambda turn: too_long(turn, 100_000))
    request, notes = " ".join(f"rule{n}" for n in range(5000)), "the attached notes\n" * 200
    files = [
        attachment("shot.png", "image/png", picture()),
        attachment("a.txt", "text/plain", notes.encode()),
    ]
    turn = await after_a_second_request(api, model, request, attachments=files)
    assert "Notes." in turn.text and request in turn.text and notes in turn.text
    assert pictures_in(turn) == [(40, 30)]
    assert any("the attached notes" in each.text for each in model.turns if allows_no_call(each))


async def test_a_request_that_no_longer_fits_is_cut_last_and_says_so(api, model, workspace):
    def refusal_for(turn):
        has_read = any(each.results("read_file") for each in model.turns[:-1])
        is_too_long = turn.results("read_file") or (has_read and len(turn.text) > 30_000)
        return is_too_long and Reply("The prompt is too long.", status=413)

    reads_until_summarised(model, workspace, refusal_for)
    turn = await after_a_second_request(api, model, f"BEGIN {'word ' * 16_000}END")
    assert re.search(r"BEGIN word.*characters left out.*word END", turn.text, re.DOTALL)
