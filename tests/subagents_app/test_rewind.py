"""A rewind takes history, files and children back together, and a redo brings them back."""

import pytest

from sessions_app.actions.messages import receive
from sessions_app.models import Session
from sessions_app.store.tx import Tx
from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import call, held, last, script, spawn, use

pytestmark = pytest.mark.rewrites_history


def write(path, content):
    return call("write_file", path=path, content=content)


def obeys(model, **orders):
    """The role `chat`, which makes the calls that the latest message names, and then says "did NAME"."""

    @model.role
    async def chat(turn):
        said = [n for n, message in enumerate(turn.messages) if str(message["content"]).startswith("do ")][-1]
        name = turn.messages[said]["content"].split()[1]
        has_called = any(message["role"] == "assistant" for message in turn.messages[said:])
        calls = orders.get(name)
        return (
            use(*(calls() if callable(calls) else calls))
            if calls and not has_called
            else Reply(f"did {name}")
        )


async def turns(api, *names, session=None):
    for name in names:
        if session:
            await api.say(session, f"do {name}")
        session = session or await api.start(f"do {name} [[chat]]")
        assert await api.answer(session) == f"did {name}"
    return session


async def own_messages(api, session):
    return [message["id"] for message in await api.items(session, "messages") if message["role"] == "USER"]


async def state_of(api, session, workspace):
    lists = [await api.items(session, what) for what in ("messages", "subagents")]
    changed = sorted(change["path"] for change in await api.items(session, "file-changes"))
    return *lists, changed, {path.name: path.read_text() for path in workspace.glob("[ac]*.txt")}


async def test_back_and_forth_over_two_turns(api, model, workspace):
    script(model, "writer", write("child.txt", "child"))
    edit = call("shell", command="echo two >> a.txt")
    obeys(model, one=[write("a.txt", "one\n")], two=[edit, spawn("writer")], three=[write("c.txt", "three")])
    session, states = None, []
    for name in ("one", "two", "three"):
        session = await turns(api, name, session=session)
        states.append(await state_of(api, session, workspace))
    _, second, third = await own_messages(api, session)

    preview = await api.post(f"/sessions/{session}/rewind", message_id=second, dry_run=True)
    assert preview["undone"] == ["a.txt", "c.txt", "child.txt"]
    for message, expected in ((third, states[1]), (second, states[0])):
        await api.post(f"/sessions/{session}/rewind", message_id=message)
        assert await state_of(api, session, workspace) == expected
    assert (await api.call("GET", "/sessions?q=did+two"))["count"] == 0
    for expected in states[1:]:
        await api.post(f"/sessions/{session}/redo")
        assert await state_of(api, session, workspace) == expected
    assert await api.status("POST", f"/sessions/{session}/redo") == 409

    await turns(api, "four", session=session)
    assert "did three" in last(model, "chat").text and "undid" not in last(model, "chat").text
    async with api.socket() as socket:
        await socket.subscribe(session)
        seqs = [frame["seq"] for frame in socket.stored(session)]
        assert seqs == list(range(1, len(seqs) + 1)) and len(socket.of("history_rewound", session)) == 2


async def test_going_on_from_a_rewind_leaves_no_trace_for_the_model(api, model):
    script(model, "quiet")
    obeys(model, two=[spawn("quiet")], four=[call("check_subagent")])
    session = await turns(api, "one", "two")
    await api.post(f"/sessions/{session}/rewind", message_id=(await own_messages(api, session))[1])
    await turns(api, "four", session=session)
    seen = last(model, "chat")
    assert "two" not in str(seen.messages[1:]) and seen.results("check_subagent") == [
        '{"background_subagents":[]}'
    ]
    assert await api.status("POST", f"/sessions/{session}/redo") == 409


async def test_to_the_first_message(api, model, workspace):
    obeys(model, one=[write("a.txt", "one")])
    session = await turns(api, "one")
    await api.post(f"/sessions/{session}/rewind", message_id=(await own_messages(api, session))[0])
    assert await state_of(api, session, workspace) == ([], [], [], {})
    assert (await api.get(session))["phase"] == "IDLE"
    await api.say(session, "do other [[chat]]")
    assert await api.answer(session) == "did other" and len(last(model, "chat").messages) == 2


def test_a_notice_takes_no_place_in_an_emptied_history_that_a_redo_would_need():
    receive(Tx(), session := Session(pk=1), "[Retinue] The user undid a change.", shown=False)
    assert (session.history_length, session.unread_messages) == (0, 1)


async def test_a_child_forgets_the_follow_up_that_was_rewound(api, model):
    script(model, "quiet")
    ids = []

    def again(task):
        return lambda: [call("delegate_followup", child_session_id=ids[0], task=task)]

    obeys(model, one=[spawn("quiet")], two=again("Second task"), three=again("Third task"))
    session = await turns(api, "one")
    ids.append((await api.items(session, "subagents"))[0]["child_session_id"])
    await turns(api, "two", session=session)
    await api.post(f"/sessions/{session}/rewind", message_id=(await own_messages(api, session))[1])
    await turns(api, "three", session=session)
    assert "Third task" in last(model, "quiet").text and "Second task" not in last(model, "quiet").text


async def test_a_clash_or_a_running_session_changes_nothing(api, model, workspace):
    gates = held(model)
    obeys(model, two=[write("a.txt", "two")], three=[spawn("held:a")])
    session = await turns(api, "one", "two")
    second = (await own_messages(api, session))[1]
    (workspace / "a.txt").write_text("mine")
    before = await state_of(api, session, workspace)
    assert await api.status("POST", f"/sessions/{session}/rewind", message_id=second) == 409
    assert await api.status("POST", f"/sessions/{session}/rewind", message_id=second + 1) == 404
    assert await state_of(api, session, workspace) == before
    await api.say(session, "do three")
    await api.parked(session)
    third = (await own_messages(api, session))[2]
    assert await api.status("POST", f"/sessions/{session}/rewind", message_id=third) == 409
    gates["a"].set()


async def test_the_model_is_told_of_children_that_were_then_at_work(api, model):
    gates = held(model)
    obeys(model, one=[spawn("held:a", title="Slow one")])
    await api.parked(session := await api.start("do one [[chat]]"))
    await api.say(session, "do two")
    await eventually(lambda: "do two" in last(model, "chat").text)
    gates["a"].set()
    await api.answer(session)
    await api.post(f"/sessions/{session}/rewind", message_id=(await own_messages(api, session))[1])
    await turns(api, "three", session=session)
    assert '"Slow one". None is running now' in last(model, "chat").text
