"""A session that parks goes on from the history that its worker kept, and sends the same requests."""

from sessions_app.actions.claims import Claim
from sessions_app.agent import parked_histories
from sessions_app.agent.history import History
from sessions_app.agent.parked_histories import ParkedHistories
from sessions_app.llm.types import Endpoint
from sessions_app.models import Briefing, Message, Session
from tests.support.scripted_model import Reply
from tests.support.scripts import call, held, last, spawn, use

ENDPOINT = Endpoint("chat", "model", "http://model.invalid", "key")
LARGE = "word " * 20_000


def parked(histories, pk, text=LARGE):
    session = Session(pk=pk, briefing="digest")
    claim = Claim(session, [Message(role="USER", content=text, position=0)], None)
    history = History(ENDPOINT, Briefing(digest="digest", system="", tools=[], facts={}), claim)
    histories.keep(session, history)
    return session, history


def test_it_serves_only_the_session_as_it_was():
    histories = ParkedHistories()
    session, history = parked(histories, 1)
    assert histories.find(session, ENDPOINT) is history
    assert histories.find(session, Endpoint("chat", "model", "http://model.invalid", "new key")) is None
    session.settings_version += 1
    assert histories.find(session, ENDPOINT) is None


def test_the_oldest_make_room_and_small_ones_take_none(monkeypatch):
    monkeypatch.setattr(parked_histories, "MOST_BYTES", len(LARGE) * 2.5)
    histories = ParkedHistories()
    sessions = [parked(histories, pk)[0] for pk in (1, 2, 3)] + [parked(histories, 4, "small")[0]]
    assert [bool(histories.find(session, ENDPOINT)) for session in sessions] == [False, True, True, False]


def test_a_session_that_is_kept_again_takes_room_once(monkeypatch):
    monkeypatch.setattr(parked_histories, "MOST_BYTES", len(LARGE) * 2.5)
    histories = ParkedHistories()
    first, *_, latest = [parked(histories, pk)[0] for pk in (1, 2, 2, 2)]
    assert histories.find(first, ENDPOINT) and histories.find(latest, ENDPOINT)


async def test_what_came_while_it_was_parked_is_read_once_and_in_order(api, model):
    gates = held(model)

    @model.role
    async def lead(turn):
        if turn.step == 0:
            return use(spawn("held:a"), call("delegate", agent_type="worker", task="[[held:b]]"))
        return Reply(
            f"{turn.text.count('RESULT(a)')} {turn.text.count('RESULT(b)')} {turn.text.count('Hello')}"
        )

    session = await api.start(f"[[lead]] {LARGE}")
    await api.parked(session)
    await api.say(session, "Hello")
    gates["b"].set()
    await api.until(session, lambda state: state["waiting_for_subagents"] and model.turns_of("lead")[1:])
    gates["a"].set()
    assert await api.answer(session) == "1 1 1"
    assert [message["role"] for message in last(model, "lead").messages[2:5]] == ["assistant", "tool", "tool"]
