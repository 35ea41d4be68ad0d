"""The rows of running commands and background processes. Whatever takes a session needs its lock."""

from datetime import datetime

from django.contrib.auth.models import User

from sessions_app.common.strings import Json, storable
from sessions_app.models import Mode, Session, SessionType
from sessions_app.models.commands import Command
from sessions_app.models.session import FamilyQuerySet
from sessions_app.store.layer import runner_group
from sessions_app.store.rows import execute, table
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.outcomes import LOST, Caller, Outcome

from .leases import this_machine
from .scheduling import request_worker, revoke

LONGEST_TEXT, LONGEST_QUOTE = 2000, 200
OUTPUT_IN_NOTICE = 1000
NOTICE = "[Retinue] Your background process {id} ({command}) {ending}."


def hand_over_to_processes(tx: Tx, session: Session) -> bool:
    """Give the claim to a worker on the machine that has this folder's background processes, if another does.

    Only there does `localhost` lead to them. That worker finds the claim on its next beats, and takes it up.
    """
    if session.execution_mode == Mode.LOCAL or not tx.root(session).has_processes:
        return False
    beside = running_processes().filter(root_id=session.root_id, session__copy=session.copy)
    places = dict(beside.values_list("machine", "host"))
    if not places or this_machine() in places:
        return False
    revoke(tx, session)
    session.worker = next(iter(places.values()))
    return True


def open_command(tx: Tx, session: Session, call_id: str, key: str, text: str) -> None:
    is_the_models = session.open_calls[call_id]["position"] is not None
    command = Command(session_id=session.pk, root_id=session.root_id, key=key, call_id=call_id)
    command.text, command.started_at = storable(text[:LONGEST_TEXT]), tx.now
    command.yields_to_messages = is_the_models and session.type != SessionType.SUBAGENT
    if session.execution_mode == Mode.CLOUD:  # or else the runner that takes the call is filled in
        command.host, command.machine = session.worker, this_machine()
    tx.add(command)


def caller_of(session: Session) -> Caller:
    [user] = table(User).select("id", [session.user_id])
    is_operator = bool(user.is_staff) or session.execution_mode == Mode.LOCAL
    return Caller(user_id=user.pk, username=user.username, email=user.email, is_operator=is_operator)


def close_command(tx: Tx, session: Session, key: str, result: Outcome) -> None:
    """Save what a call's result means for the rows: its own goes, unless it has left a process."""
    tx.flush(Command)
    if not result.get("in_background"):
        execute(f"DELETE FROM {table(Command).name} WHERE key = %s", [key])
    elif Command.objects.filter(key=key).update(in_background=True):
        session.has_processes = tx.root(session).has_processes = True
        _announce(tx, session)
    if process_id := result.get("ended_process"):
        for command in Command.objects.filter(session_id=session.pk, in_background=True, told=False):
            if command.process_id == process_id:
                Command.objects.filter(pk=command.pk).update(told=True, ending=command.ending or "has ended")
                _announce(tx, session)


def forget_open_commands(tx: Tx, session: Session) -> None:
    """The session is being stopped in the middle of a call."""
    tx.flush(Command)
    Command.objects.filter(session_id=session.pk, in_background=False).delete()


def running_processes() -> FamilyQuerySet:
    return Command.objects.filter(in_background=True, ending="")


def stop_processes(tx: Tx, session: Session, cause: str, **only: object) -> None:
    """Have the session's own background processes killed. `cause` follows "as"."""
    if not session.has_processes:
        return
    if running_processes().filter(session_id=session.pk, **only).update(ending=f"was stopped, as {cause}"):
        _announce(tx, session)
        if session.execution_mode == Mode.LOCAL:
            tx.outbox.messages.append((runner_group(session.user_id), {"type": "calls.changed"}))


def end_process(tx: Tx, session: Session, key: str, ending: str) -> None:
    """Save how it ended, unless that is known. If it was lost, its last changes have yet to be recorded."""
    if Command.objects.filter(key=key, ending="").update(ending=storable(ending)):
        _announce(tx, session)
        if ending == LOST:
            session.loose_ends.append({"operation": "settle", "key": key})
            request_worker(tx, session)


def sessions_with_processes(host: str) -> list[int]:
    """The sessions to lock before `lose_processes`, with their roots."""
    return [
        pk for pair in running_processes().filter(host=host).values_list("root", "session") for pk in pair
    ]


def lose_processes(tx: Tx, host: str) -> None:
    """That worker is gone, and its background processes with it."""
    for session_id, key in running_processes().filter(host=host).values_list("session", "key"):
        end_process(tx, tx.session(session_id), key, LOST)


def take_process_notices(session: Session) -> list[str]:
    """What to tell the agent of its background processes that have ended. It is told of each once."""
    if not session.has_processes:  # this is asked in every round, and even building a query costs
        return []
    untold = Command.objects.filter(session_id=session.pk, in_background=True, told=False).exclude(ending="")
    if not (commands := list(untold.order_by("id"))):
        return []
    Command.objects.filter(pk__in=[command.pk for command in commands]).update(told=True)
    notices = []
    for command in commands:
        notice = NOTICE.format(
            id=command.process_id, command=command.text[:LONGEST_QUOTE], ending=command.ending
        )
        last = command.last_output[-OUTPUT_IN_NOTICE:].strip()
        notices.append(f"{notice} Its output ended with:\n{last}" if last else notice)
    return notices


def running_command(session_id: int, now: datetime) -> Json | None:
    """The command that the session is waiting for, if there is one. It needs no lock."""
    if not (command := Command.objects.filter(session_id=session_id, in_background=False).last()):
        return None
    seconds = round((now - command.started_at).total_seconds())
    return {
        "command": command.text,
        "seconds": seconds,
        "last_output": command.last_output[-OUTPUT_IN_NOTICE:],
    }


def _announce(tx: Tx, session: Session) -> None:
    """Tell the pages that list its processes, which are its own and its main session's."""
    for listed_in in {session.pk: session, session.root_id: tx.root(session)}.values():
        tx.emit(listed_in, "processes_changed", {"ownerId": session.pk})
