"""What a worker publishes may be merged or held for a moment, and still comes whole and in order."""

import asyncio
import threading

from sessions_app.agent import drafts
from sessions_app.agent.drafts import Drafts
from sessions_app.jobs import publisher
from sessions_app.jobs.publisher import Publisher
from sessions_app.store.layer import DELTAS, WORKERS
from sessions_app.store.outbox import Outbox
from tests.support.product import eventually


def outbox_for(group, number):
    outbox = Outbox()
    outbox.messages.append((group, {"number": number}))
    return outbox


async def test_deltas_are_merged_until_the_reply_ends(monkeypatch):
    monkeypatch.setattr(drafts, "MERGE_SECONDS", 10)
    sent = []
    streams = Drafts(lambda outbox: sent.extend(outbox.messages[0][1]["deltas"]))
    streams.watch(1)
    pieces = streams.begin(1, 0).text.pieces
    pieces.append("a")
    await eventually(lambda: sent)
    for letter in "bcd":
        pieces.append(letter)
        await asyncio.sleep(2 * drafts.TICK_SECONDS)
    streams.end(1)
    assert [(delta["offset"], delta["text"]) for delta in sent] == [(0, "a"), (1, "bcd")]


def test_text_waits_for_the_next_trip_to_redis_and_an_order_does_not(monkeypatch):
    monkeypatch.setattr(publisher, "GATHER_SECONDS", 60)
    trips, arrived = [], threading.Semaphore(0)

    def note(outboxes):
        trips.append([message["number"] for outbox in outboxes for _, message in outbox.messages])
        arrived.release()

    monkeypatch.setattr(publisher, "send_together", note)
    sender = Publisher()
    sender.send(outbox_for(DELTAS, 1))
    assert arrived.acquire(timeout=10)
    for number in (2, 3):
        sender.send(outbox_for(DELTAS, number))
    assert not arrived.acquire(timeout=0.1)
    sender.send(outbox_for(WORKERS, 4))
    assert arrived.acquire(timeout=10)
    sender.send(outbox_for(DELTAS, 5))
    sender.close()
    assert [trip for trip in trips if trip] == [[1], [2, 3, 4], [5]]
