"""What the database says to, and hears from, the workers and runners that run commands."""

from datetime import timedelta
from typing import NamedTuple

from django.db.models import QuerySet
from django.utils import timezone

from sessions_app.common.strings import Json, storable
from sessions_app.models import ACTIVE, Session
from sessions_app.models.commands import Command
from sessions_app.store.layer import session_group
from sessions_app.store.tx import Tx, transact
from sessions_app.workspace.sandbox.limits import idle_seconds
from sessions_app.workspace.types.outcomes import CommandOrder, CommandReport, LiveOutput

from .commands import end_process, stop_processes
from .file_changes import record_changes


class CommandOwner(NamedTuple):
    session_id: int
    root_id: int
    call_id: str


def orders_for(commands: QuerySet[Command]) -> list[CommandOrder]:
    """Which of these commands should go on. Those whose session has been idle too long are stopped first."""
    idle_since = timezone.now() - timedelta(seconds=idle_seconds())
    rows = commands.filter(ending="").order_by("id")
    orders = []
    for row in rows.values(
        *("key", "host", "in_background", "yields_to_messages", "session", "session__unread_messages"),
        *("root", "root__phase", "root__active_at"),
    ):
        if row["root__phase"] not in ACTIVE and row["root__active_at"] < idle_since:
            _stop_if_idle(row["root"], row["session"])
            continue
        waits = row["yields_to_messages"] and not row["in_background"] and row["session__unread_messages"] > 0
        orders.append(
            CommandOrder(
                key=row["key"], host=row["host"], in_background=row["in_background"], message_waits=waits
            )
        )
    return orders


def _stop_if_idle(root_id: int, session_id: int) -> None:
    with transact(root_id, session_id) as tx:
        if session := tx.sessions.get(session_id):
            stop_processes(tx, session, f"the session had been idle for {idle_seconds() / 60:.3g} minutes")


def needs_lock(report: CommandReport) -> bool:
    return bool(report["ending"] or report["changes"])


def save_report(tx: Tx, owner: CommandOwner, report: CommandReport) -> None:
    """Needs the locks of the owner and its root, if `needs_lock` says so."""
    if report["last_output"]:
        Command.objects.filter(key=report["key"]).update(last_output=storable(report["last_output"]))
    session: Session | None = tx.sessions.get(owner.session_id)
    if session and needs_lock(report):
        # A finished child's copy has been merged or shelved, and what was recorded then stands.
        if session.is_active or not session.copy:
            record_changes(tx, session, report["changes"], bool(session.copy))
        if report["ending"]:
            end_process(tx, session, report["key"], report["ending"])


def save_runners_report(commands: QuerySet[Command], report: CommandReport) -> None:
    """Save it if it is of one of `commands`, which are all that the runner may speak for."""
    if owner := owner_of(commands, report["key"]):
        with transact(*((owner.root_id, owner.session_id) if needs_lock(report) else ())) as tx:
            save_report(tx, owner, report)


def owner_of(commands: QuerySet[Command], key: str) -> CommandOwner | None:
    found = commands.filter(key=key).values_list("session", "root", "call_id").first()
    return CommandOwner(*found) if found else None


def output_message(owner: CommandOwner, output: LiveOutput) -> tuple[str, Json]:
    """The group and message that bring live output to the session's subscribers."""
    message = {"type": "command.output", "session": owner.session_id, "call": owner.call_id}
    return session_group(owner.session_id), message | {"offset": output["offset"], "text": output["text"]}
