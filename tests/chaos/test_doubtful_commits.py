"""A connection may break after its commit has landed, so that the worker takes it for failed."""

import sys

from tests.support import product
from tests.support.scripts import held, lead, spawn

# The outbox is sent right after the commit. One with frames in it marks a commit that made progress.
WORKER = """
from django import db
from config.command_line.main import main
from config.processes import startup
startup.load_django()
from sessions_app.jobs.publisher import Publisher

send = Publisher.send

def break_after_progress(self, outbox):
    if outbox.stored:
        raise db.OperationalError("the connection was lost")
    send(self, outbox)

Publisher.send = break_after_progress
main()
"""


async def test_nothing_is_doubled_or_stuck_when_commits_seem_to_fail(alone, model, monkeypatch):
    gates = held(model)
    lead(model, *(spawn(f"held:{n}") for n in range(3)))
    await alone.server.start("--workers", "0")
    monkeypatch.setattr(product, "COMMAND", [sys.executable, "-c", WORKER])
    alone.server.launch("worker")

    session = await alone.start("[[lead]]")
    await alone.parked(session)
    for name in "012":
        gates[name].set()
    assert await alone.answer(session, 15) == "seen 3"
    assert await alone.outcomes(session) == [("COMPLETED", "DELIVERED")] * 3
    assert len(await alone.cards(session)) == 3
    assert len(model.turns_of("held")) == 3
    assert "the connection was lost" in alone.server.log.read_text()
