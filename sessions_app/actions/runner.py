"""Workspace operations that wait in the database for a LOCAL session's runner.

A session belongs to the first computer that serves its folder, as that one has its files. A call is
held by one runner process at a time.
"""

import secrets
import time
from datetime import timedelta
from typing import Any

from django.db.models import Q, QuerySet
from django.utils import timezone

from sessions_app.common.errors import Conflict
from sessions_app.common.strings import Json
from sessions_app.models import RunnerCall, Session, Wait
from sessions_app.models.commands import Command
from sessions_app.store.layer import runner_group
from sessions_app.store.tx import Tx, changing, transact
from sessions_app.workspace.types import WorkspaceError

from .scheduling import park, request_worker, set_phase, wake

TAKEN_WITHIN, ANSWERED_WITHIN = 3, 60  # seconds, while a request waits
MISSED_AFTER = timedelta(seconds=0.5)
ERRANDS_KEPT = timedelta(days=30)


class Unanswered(Conflict):
    """A runner took the call, so it may have been done."""


def ask(tx: Tx, session: Session, key: str, operation: str, arguments: Json) -> Json | None:
    """The runner's answer, if it has come. Asking again with the same key asks nothing new."""
    calls = RunnerCall.objects.filter(session_id=session.pk)
    if call := calls.filter(key=key).only("answer").first():
        return call.answer
    calls.filter(answer__isnull=False).delete()
    _add(tx, session, operation, arguments, key=key, session_id=session.pk)
    return None


def park_until_answered(tx: Tx, session: Session) -> bool:
    """Park for the runner's answer. The session says that it waits only while no runner has the call."""
    calls = RunnerCall.objects.filter(session_id=session.pk, answer__isnull=True)
    if call := calls.only("attended", "created_at").last():
        if call.attended:
            return park(tx, session, "")
        if session.computer and tx.now < call.created_at + MISSED_AFTER:
            return park(tx, session, "", call.created_at + MISSED_AFTER)
    return park(tx, session, Wait.RUNNER)


def send_errand(tx: Tx, session: Session, operation: str, arguments: Json) -> RunnerCall:
    """Queue a call that no run waits for, and that outlives the session."""
    stale = RunnerCall.objects.filter(session=None, created_at__lt=timezone.now() - ERRANDS_KEPT)
    stale.delete()
    return _add(tx, session, operation, arguments, key=secrets.token_hex(12))


def ask_and_wait(session: Session, operation: str, arguments: Json) -> Any:
    """Have the runner do an operation for a web request, and wait here for its result."""
    with transact() as tx:
        call = RunnerCall.objects.filter(pk=send_errand(tx, session, operation, arguments).pk)
    began = time.monotonic()
    try:
        while (reply := call.values_list("answer", flat=True).get()) is None:
            waited = time.monotonic() - began
            if waited > TAKEN_WITHIN and call.filter(holder="").delete()[0]:
                raise Conflict(
                    f"No runner is connected for {session.workspace}. "
                    "Start `retinue connect` on the computer that has it, and try again."
                )
            if waited > ANSWERED_WITHIN:
                raise Unanswered("The runner has not answered. Check that it is still connected.")
            time.sleep(0.03)
    finally:
        call.delete()
    return result_of(reply)


def result_of(reply: Json) -> Any:
    if "error" in reply:
        raise WorkspaceError(reply["error"])
    return reply["result"]


def open_calls(user_id: int, computer: str) -> QuerySet[RunnerCall]:
    """The unanswered calls that a runner on this computer may take."""
    return RunnerCall.objects.filter(user_id=user_id, answer__isnull=True, computer__in=("", computer))


def take(calls: QuerySet[RunnerCall], computer: str, holder: str, folder: str) -> RunnerCall | None:
    """Give `holder` the one call in `calls`, if that still matches. Its workspace is `folder` there."""
    if not (call := calls.select_related("session").first()):
        return None
    session = call.session
    with transact(*filter(None, (session.parent_id, session.pk) if session else ())) as tx:
        if not calls.update(holder=holder, attended=True):
            return None
        if session:
            Command.objects.filter(key=call.key).update(host=holder, machine=computer)
            _show_waiting(tx, tx.session(session.pk), "")
            if not call.computer:
                _tie_to_computer(tx, session.parent_id or session.pk, computer, folder)
    return call


def answer(calls: QuerySet[RunnerCall], reply: Json) -> None:
    """Take the first answer to the one call in `calls`, and ignore any other."""
    if not (call := calls.select_related("session").defer("arguments").first()):
        return
    if call.operation == "forget":  # nobody waits for it
        calls.delete()
    elif not call.session:
        calls.update(answer=reply)
    else:
        with changing(call.session) as (tx, session):
            if calls.update(answer=reply):
                (wake if session.is_active else request_worker)(tx, session)


def note_absence(user_id: int, holder: str) -> None:
    """Show that its sessions wait for a runner. It keeps its calls, as it may still be running them."""
    held = RunnerCall.objects.filter(user_id=user_id, answer__isnull=True, holder=holder)
    sessions = list(Session.objects.filter(pk__in=held.values("session_id")).only("type", "parent_id"))
    if sessions:
        with transact(*(pk for session in sessions for pk in (session.root_id, session.pk))) as tx:
            held = held.filter(session_id__in=tx.sessions)
            held.update(attended=False)
            for pk in held.values_list("session_id", flat=True):
                _show_waiting(tx, tx.session(pk), Wait.RUNNER)


def withdraw_calls(tx: Tx, session: Session) -> None:
    if RunnerCall.objects.filter(session_id=session.pk).delete()[0]:
        _tell_runners(tx, session)


def _add(tx: Tx, session: Session, operation: str, arguments: Json, **fields: Any) -> RunnerCall:
    _tell_runners(tx, session)
    place = {"user_id": session.user_id, "computer": session.computer, "workspace": session.workspace}
    return RunnerCall.objects.create(operation=operation, arguments=arguments, **place, **fields)


def _tie_to_computer(tx: Tx, main_id: int, computer: str, folder: str) -> None:
    """Tie the family to that computer and folder, so that a relative workspace keeps one meaning."""
    family = Session.objects.filter(Q(pk=main_id) | Q(parent_id=main_id))
    tx.lock(family.values_list("id", flat=True))
    named = tx.session(main_id).workspace
    place = {"computer": computer, "workspace": named if named.startswith("/") else folder}
    for member in tx.sessions.values():
        vars(member).update(place)
    RunnerCall.objects.filter(session_id__in=tx.sessions).update(**place)


def _show_waiting(tx: Tx, session: Session, reason: str) -> None:
    if session.is_active and not session.worker and session.waiting_for in ("", Wait.RUNNER):
        set_phase(tx, session, session.phase, reason)


def _tell_runners(tx: Tx, session: Session) -> None:
    tx.outbox.messages.append((runner_group(session.user_id), {"type": "calls.changed"}))
