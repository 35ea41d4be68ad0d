"""Workspace operations that wait in the database for a LOCAL session's runner.

A session belongs to the first computer that serves its folder, as that one has its files. A call is
held by one runner process at a time.
"""

import secrets
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, NamedTuple

from django.db.models import Q
from django.utils import timezone
from orjson import loads

from sessions_app.common.errors import Conflict
from sessions_app.common.strings import Json, to_json
from sessions_app.models import RunnerCall, Session, Wait
from sessions_app.models.commands import Command
from sessions_app.runner.protocol import Offer, OperationRequest
from sessions_app.store.layer import WORKERS, runner_group
from sessions_app.store.rows import execute, table
from sessions_app.store.tx import Tx, transact
from sessions_app.workspace.types import WorkspaceError

from .copy_reports import stop_waiting_for_shelving
from .scheduling import park, request_worker, set_phase, wake

TAKEN_WITHIN, ANSWERED_WITHIN = 3, 60  # seconds, while a request waits
MISSED_AFTER = timedelta(seconds=0.5)
ERRANDS_KEPT = timedelta(days=30)
# Every round's queries are plain SQL, as the ORM takes longer to build them than the rest of a round takes.
CALLS, COMMANDS = RunnerCall._meta.db_table, Command._meta.db_table
OPEN = "call.user_id = %s AND call.answer IS NULL AND call.computer IN ('', %s)"


class Unanswered(Conflict):
    """A runner took the call, so it may have been done."""


def ask(tx: Tx, session: Session, key: str, operation: str, arguments: Json) -> Json | None:
    """The runner's answer, if it has come. Asking again with the same key asks nothing new."""
    if found := _answers(key):
        return found[0]
    execute(f"DELETE FROM {CALLS} WHERE session_id = %s AND answer IS NOT NULL", [session.pk])
    _add(tx, session, operation, arguments, key=key, session_id=session.pk)
    return None


def answer_to(key: str) -> Json | None:
    return next(iter(_answers(key)), None)


def park_until_answered(tx: Tx, session: Session) -> bool:
    """Park for the runner's answer. The session says that it waits only while no runner has the call."""
    newest = "AND answer IS NULL ORDER BY id DESC LIMIT 1"
    for call in table(RunnerCall).select("session_id", [session.pk], newest, without=("arguments",)):
        if call.attended:
            return park(tx, session, "")
        if session.computer and tx.now < call.created_at + MISSED_AFTER:
            return park(tx, session, "", call.created_at + MISSED_AFTER)
    stop_waiting_for_shelving(tx, session)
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


@dataclass(frozen=True)
class RunnerEnd:
    """One runner process's dealings with the unanswered calls that its user and its computer may take."""

    user_id: int
    computer: str
    name: str

    def offers(self) -> list[Offer]:
        sql = f"SELECT id, workspace, computer, holder FROM {CALLS} AS call WHERE {OPEN} ORDER BY id"
        return [
            Offer(id=pk, workspace=workspace, computer=computer, holder=holder)
            for pk, workspace, computer, holder in execute(sql, [self.user_id, self.computer])
        ]

    def has_commands(self) -> bool:
        sql = f"SELECT 1 FROM {COMMANDS} WHERE machine = %s AND ending = '' LIMIT 1"
        return bool(execute(sql, [self.computer]))

    def take(self, offer: Offer, folder: str) -> OperationRequest | None:
        """Take the call, if it is still as it was offered. Its workspace is `folder` on this computer."""
        if not (call := self._open_call(offer["id"])):
            return None
        sql = (
            f"UPDATE {CALLS} AS call SET holder = %s, attended = TRUE WHERE id = %s AND workspace = %s"
            f" AND holder IN (%s, %s) AND {OPEN} RETURNING key, computer, arguments"
        )
        as_offered = [offer["id"], offer["workspace"], offer["holder"], self.name]
        with transact(*call.family) as tx:
            if not (taken := execute(sql, [self.name, *as_offered, self.user_id, self.computer])):
                return None
            [(key, was_on, arguments)] = taken
            if call.family:
                hosting = f"UPDATE {COMMANDS} SET host = %s, machine = %s WHERE key = %s"
                execute(hosting, [self.name, self.computer, key])
                _show_waiting(tx, tx.session(call.family[-1]), "")
                if not was_on:
                    _tie_to_computer(tx, call.family[0], self.computer, folder)
        place = offer["workspace"]
        return {
            "id": offer["id"],
            "workspace": place,
            "operation": call.operation,
            "arguments": loads(arguments),
        }

    def answer(self, call_id: int, checked_reply: Callable[[str], Json]) -> None:
        """Take the first answer to a call that this runner holds. `checked_reply` is given the operation."""
        if not (call := self._open_call(call_id)):
            return
        held = f"{CALLS} AS call", f"id = %s AND holder = %s AND {OPEN}"
        parameters = [call_id, self.name, self.user_id, self.computer]
        if call.operation == "forget":  # nobody waits for it
            execute("DELETE FROM {} WHERE {}".format(*held), parameters)
            return
        reply = to_json(checked_reply(call.operation))
        with transact(*call.family) as tx:
            is_saved = execute(
                "UPDATE {} SET answer = %s WHERE {} RETURNING id".format(*held), [reply, *parameters]
            )
            if is_saved and call.family:
                session = tx.session(call.family[-1])
                (wake if session.is_active else request_worker)(tx, session)
                if session.worker:
                    tx.outbox.messages.append((WORKERS, {"type": "answered", "session": session.pk}))

    def _open_call(self, call_id: int) -> "_CallToRun | None":
        sql = (
            f"SELECT operation, owner.parent_id, owner.id FROM {CALLS} AS call"
            f" LEFT JOIN {Session._meta.db_table} AS owner ON owner.id = call.session_id"
            f" WHERE call.id = %s AND {OPEN}"
        )
        for operation, *family in execute(sql, [call_id, self.user_id, self.computer]):
            return _CallToRun(operation, [pk for pk in family if pk])
        return None


class _CallToRun(NamedTuple):
    operation: str
    family: list[int]  # its session's parent, if any, and its session. An errand has neither.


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
                stop_waiting_for_shelving(tx, tx.session(pk))


def withdraw_calls(tx: Tx, session: Session) -> None:
    if RunnerCall.objects.filter(session_id=session.pk).delete()[0]:
        _tell_runners(tx, session)


def _answers(key: str) -> list[Json | None]:
    """The answer of the one call with that key, or nothing if there is no such call."""
    return [text and loads(text) for (text,) in execute(f"SELECT answer FROM {CALLS} WHERE key = %s", [key])]


def _add(tx: Tx, session: Session, operation: str, arguments: Json, **fields: Any) -> RunnerCall:
    _tell_runners(tx, session)
    place = {"user_id": session.user_id, "computer": session.computer, "workspace": session.workspace}
    call = RunnerCall(operation=operation, arguments=arguments, **place, **fields)
    table(RunnerCall).insert([call])
    return call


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
