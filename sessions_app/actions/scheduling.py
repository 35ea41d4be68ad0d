"""A session's phase, and when it needs a worker. Every function needs the session's lock."""

from datetime import datetime

from sessions_app.models import Phase, Session, Wait
from sessions_app.store.layer import WORKERS
from sessions_app.store.tx import Tx

PHASE_WHILE: dict[str, Phase] = {
    Wait.SUBAGENTS: Phase.WAITING_SUBAGENTS,
    Wait.APPROVAL: Phase.WAITING_APPROVAL,
}


def emit_status(tx: Tx, session: Session) -> None:
    status = {
        "phase": session.public_phase,
        "waitingForSubagents": session.waiting_for_subagents,
        "waitingFor": session.waiting_for or None,
        "retrying": session.retrying,
        "error": session.error or None,
        "parentId": session.parent_id,
        "at": tx.now.isoformat(),
    }
    tx.emit(session, "session_status", status)


def set_phase(tx: Tx, session: Session, phase: str, waiting_for: str = "") -> None:
    if (session.phase, session.waiting_for) != (phase, waiting_for):
        session.phase, session.waiting_for = phase, waiting_for
        emit_status(tx, session)


def request_worker(tx: Tx, session: Session) -> None:
    """Have a worker look at the session. One that holds it already sees `ready_at` before it parks."""
    if session.ready_at is None or session.ready_at > tx.now:
        session.ready_at = tx.now
        if not session.worker:
            tx.outbox.enqueue(session)


def wake(tx: Tx, session: Session, phase: str = Phase.RUNNING) -> None:
    if not session.is_active:
        session.error, session.workers_lost, session.active_at = "", 0, tx.now
    set_phase(tx, session, phase)
    request_worker(tx, session)


def park(tx: Tx, session: Session, reason: str, until: datetime | None = None) -> bool:
    """Give up the claim until something wakes the session. False if something already has."""
    if session.ready_at is not None:
        session.ready_at = None
        return False
    if reason == Wait.SUBAGENTS:
        deadlines = (call["deadline"] for call in session.open_calls.values() if "deadline" in call)
        until = min(filter(None, (until, *map(datetime.fromisoformat, deadlines))), default=None)
    session.worker, session.ready_at, session.workers_lost = "", until, 0
    if session.is_active:
        set_phase(tx, session, PHASE_WHILE.get(reason, Phase.RUNNING), reason)
    return True


def revoke(tx: Tx, session: Session, *, stop_run: bool = False) -> None:
    """Take the claim from whoever holds it, who can then write nothing.

    With `stop_run` their worker is told at once, so that the model's stream and any command end.
    """
    if stop_run and session.worker:
        tx.outbox.messages.append((WORKERS, {"type": "stop", "session": session.pk, "epoch": session.epoch}))
    session.worker, session.ready_at = "", None
    session.epoch += 1
