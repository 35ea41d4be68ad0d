"""Every model call that a provider accepts is charged, whether or not a reply comes of it."""

import asyncio

import pytest
from django.contrib.auth.models import User

from sessions_app.actions import usage
from sessions_app.actions.charges import Charge, charge
from sessions_app.llm.types import Usage
from sessions_app.models import DailyBudget, DailyUsage, Session
from sessions_app.store.tx import changing, transact
from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import last, lead, spawn


def talks_for_ever(model):
    @model.role
    async def talker(turn):
        return (
            Reply("Again.")
            if "Go on." in turn.text
            else Reply("word " * 2000, chunks=2, pause=asyncio.Event().wait)
        )


async def streaming(api, session):
    async with api.socket() as socket:
        await socket.subscribe(session)
        await eventually(lambda: socket.draft(session))


async def test_a_reply_that_is_cancelled_midway_is_counted_and_stays(api, model):
    talks_for_ever(model)
    await streaming(api, session := await api.start("[[talker]]"))
    await api.post(f"/sessions/{session}/cancel")
    state = await api.until(session, lambda state: state["usage"]["completion_tokens"])
    assert state["usage"]["prompt_tokens"] > 1000 and 1000 < state["usage"]["completion_tokens"] < 1500
    stopped = (await api.items(session, "messages"))[-1]
    assert (stopped["content"], stopped["metadata"]) == ("word " * 1000, {"stopped": True})
    await api.say(session, "Go on.")
    assert await api.answer(session) == "Again." and "word word" not in last(model, "talker").text


async def test_a_stopped_child_shows_what_it_cost(api, model):
    talks_for_ever(model)
    lead(model, spawn("talker"))
    session = await api.start("[[lead]]")
    [execution] = await eventually(lambda: api.items(session, "subagents"))
    await streaming(api, execution["child_session_id"])
    await api.post(f"/sessions/{session}/cancel")
    state = await api.until(session, lambda state: state["total_usage"]["completion_tokens"] > 1000)
    [execution] = await api.items(session, "subagents")
    own = state["usage"]["completion_tokens"]
    assert execution["total_completion_tokens"] == state["total_usage"]["completion_tokens"] - own


@pytest.mark.parametrize("fault", [Reply("Half", cut=True), Reply("Half", finish_reason="content_filter")])
async def test_a_cut_or_refused_stream_is_counted(api, model, fault):
    @model.role
    async def shaky(turn):
        return fault if len(model.turns) == 1 else Reply("Whole.")

    state = await api.ended(session := await api.start("[[shaky]]"))
    assert state["usage"]["prompt_tokens"] >= 100 * len(model.turns)
    marked = [message["content"] for message in await api.items(session, "messages") if message["metadata"]]
    assert marked == ["Half"]


@pytest.fixture
def session(db):
    return Session.objects.create(user=User.objects.create(username="ada"), model="m")


def test_an_unpriced_call_leaves_a_days_known_cost_and_its_dollar_budget(session):
    DailyBudget.objects.create(user=session.user, dollars=1.0)
    usage._daily_budgets.cache_clear()
    spent = []
    for cost in (0.75, None, 0.25):
        with changing(session) as (tx, locked):
            usage.count(tx, locked, Usage(10, 1), cost)
            spent.append(usage.spent_budget(tx, locked))
    usage._daily_budgets.cache_clear()
    assert spent[:2] == [None, None] and "$1.00" in spent[2]
    assert DailyUsage.objects.values_list("cost", "unpriced_calls").get() == (1.0, 1)


def test_a_charge_counts_once_and_outlives_its_session(session):
    for name in ("first", "first", "second"):
        if name == "second":
            Session.objects.filter(pk=session.pk).delete()
        with transact(session.pk) as tx:
            charge(tx, session, Charge(name, 0, Usage(10, 1), 0.5))
    assert DailyUsage.objects.values_list("prompt_tokens", "cost").get() == (20, 1.0)
