"""The three ways in which a run ends. Each needs the locks of the session and its root."""

import logging

from sessions_app.actions import hooks
from sessions_app.common.strings import storable
from sessions_app.models import Mode, Phase, Session, SessionType
from sessions_app.store.tx import Tx

from . import approvals, commands, runner, webhooks
from .messages import answer_call
from .scheduling import request_worker, revoke, set_phase

BY_AN_OPERATOR = "It was cancelled by an operator."
STOPPED_EARLY = "The session was stopped before this call finished."
STOPPED_MIDWAY = "The session was stopped while this call ran, so it may have partly taken effect."


def complete(tx: Tx, session: Session, answer: str) -> None:
    revoke(tx, session)
    _end(tx, session, Phase.COMPLETED, answer)


def fail(tx: Tx, session: Session, error: str) -> None:
    if session.is_active:
        session.error = storable(error)
        tx.outbox.log.append((logging.WARNING, f"Session {session.pk} failed: {session.error[:500]!r}"))
        _stop(tx, session, Phase.FAILED)


def cancel(tx: Tx, session: Session, cause: str = "") -> None:
    """Stop the session. `cause` is for a cancel that its own user did not ask for."""
    commands.stop_processes(tx, session, "the session was cancelled")
    stop_merge_check(tx, session)
    if session.is_active:
        session.error = cause
        _stop(tx, session, Phase.CANCELLED)


def stop_merge_check(tx: Tx, session: Session) -> None:
    """Stop any check that a person's merge has begun. A worker then says what became of the work."""
    for owed in session.loose_ends:
        if owed["operation"] == "merge" and not owed.get("stopped"):
            owed["stopped"] = True
            revoke(tx, session, stop_run=True)
            runner.withdraw_calls(tx, session)
            request_worker(tx, session)


def _stop(tx: Tx, session: Session, phase: Phase) -> None:
    revoke(tx, session, stop_run=True)
    if any(call.get("asked") for call in session.open_calls.values()):
        approvals.withdraw(tx, session)
    if any("started" in call for call in session.open_calls.values()):
        commands.forget_open_commands(tx, session)
    for call_id, call in list(session.open_calls.items()):
        if key := call.get("started"):
            session.loose_ends.append({"operation": "settle", "key": key})
        result = answer_call(tx, session, call_id, STOPPED_MIDWAY if key else STOPPED_EARLY, failed=True)
        result.metadata["stopped"] = True
    if session.copy:
        session.loose_ends.append({"operation": "shelve", "key": f"{session.uid}-shelve-{session.epoch}"})
    _end(tx, session, phase, "")


def _end(tx: Tx, session: Session, phase: Phase, output: str) -> None:
    session.retrying, session.active_at = None, tx.now
    if session.execution_mode == Mode.LOCAL:
        runner.withdraw_calls(tx, session)
    if session.type == SessionType.SUBAGENT:
        commands.stop_processes(tx, session, "your task had ended")
    set_phase(tx, session, phase)
    if session.loose_ends:
        request_worker(tx, session)
    webhooks.session_ended(tx, session)
    hooks.plugin.ended(tx, session, output)
