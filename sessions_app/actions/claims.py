"""Which worker runs which session."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass

from django.conf import settings

from sessions_app.actions import hooks
from sessions_app.common.errors import Superseded
from sessions_app.models import Compaction, Message, Phase, Session
from sessions_app.store.rows import table
from sessions_app.store.tx import Tx

from . import copy_reports, ending
from .scheduling import request_worker, revoke, set_phase


@dataclass
class Claim:
    session: Session  # as it was when claimed
    messages: list[Message]  # the model's history
    compaction: Compaction | None


def claim(tx: Tx, worker: str, session_ids: Iterable[int]) -> list[Session]:
    """Claim those that are due. `worker` must not be running any of them.

    A session that `worker` holds already is claimed again. That happens when the commit of an earlier claim
    landed, but the connection broke before the worker heard so, and no run was started.
    """
    sessions = []
    for session in filter(None, map(tx.sessions.get, session_ids)):
        tx.lock([session.root_id])  # the job for a claim that another worker handed over names no root
        due = not session.worker and session.ready_at is not None and session.ready_at <= tx.now
        if (not due and session.worker != worker) or tx.root(session).tied_to != settings.TIED_WORKER:
            continue
        revoke(tx, session)
        session.worker, session.step = worker, 0
        if session.is_active:
            if session.recoveries:
                hooks.plugin.recovering(tx, session, False)
            set_phase(tx, session, Phase.RUNNING)
        sessions.append(session)
    tx.flush(Message, Compaction)
    return [_detached(session) for session in sessions]


def history_from(session: Session, position: int) -> Claim:
    """Load the end of a history whose beginning the caller has."""
    rest = f"AND position >= {position:d} ORDER BY position"
    return Claim(session, table(Message).select("session_id", [session.pk], rest), None)


def histories(sessions: list[Session]) -> list[Claim]:
    """Load what the model is to see of each session: all, or a summary and what follows it."""
    by_session = defaultdict(list)
    if whole := [session.pk for session in sessions if not session.history_start]:
        for message in table(Message).select(
            "session_id", whole, "AND position IS NOT NULL ORDER BY position"
        ):
            by_session[message.session_id].append(message)
    claims = []
    for session in sessions:
        if session.history_start:
            kept = f"AND (position = 0 OR position >= {session.history_start:d}) ORDER BY position"
            compaction = Compaction.objects.filter(session_id=session.pk).latest("id")
            claims.append(Claim(session, table(Message).select("session_id", [session.pk], kept), compaction))
        else:
            claims.append(Claim(session, by_session[session.pk], None))
    return claims


def _detached(session: Session) -> Session:
    """Make a copy that later actions in the transaction leave alone."""
    copy = Session.__new__(Session)
    copy.__dict__.update(session.__dict__, loose_ends=list(session.loose_ends))
    copy.open_calls = deepcopy(session.open_calls) if session.open_calls else {}
    return copy


def fenced(tx: Tx, session_id: int, epoch: int, step: int) -> Session:
    """Return the session if the claim still stands and this is its next write, or else raise Superseded.

    Counting steps makes it safe to try a commit again without knowing whether it landed.
    """
    session = tx.sessions.get(session_id)
    if session is None or not session.worker or (session.epoch, session.step) != (epoch, step):
        raise Superseded
    session.step += 1
    return session


def release(tx: Tx, session: Session) -> None:
    """Give up the claim with nothing to wait for, which leaves it to another worker if work remains."""
    revoke(tx, session)
    if session.is_active or session.loose_ends:
        request_worker(tx, session)


def fail_claimed(tx: Tx, claimed: Session, cause: str) -> None:
    """Fail a session whose run cannot go on, whatever step it had reached, if that run still holds it."""
    session = tx.sessions.get(claimed.pk)
    if session and session.worker and session.epoch == claimed.epoch:
        fail_without_cleanup(tx, session, cause)


def fail_without_cleanup(tx: Tx, session: Session, cause: str) -> None:
    session.loose_ends = []  # finishing them may be the very thing that fails
    revoke(tx, session)
    copy_reports.stop_waiting_for_shelving(tx, session)
    ending.fail(tx, session, cause)
