"""Undoing, rewinding and redoing what a session and its subagents did, and handing it out as a patch."""

import base64
import secrets
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any, Literal, TypeVar

from asgiref.sync import async_to_sync
from django.db.models import Q, QuerySet

from sessions_app.common.errors import Conflict, NotFound
from sessions_app.common.strings import Json
from sessions_app.models import FileChange, Mode, Session
from sessions_app.models.changes import Undo
from sessions_app.models.formats import OwedUndo
from sessions_app.resources.server_folders import new_workspace
from sessions_app.store.tx import Tx, changing
from sessions_app.workspace.operations.table import operations
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.changes import Change, Reversal, Touched

from . import rewound_history, runner
from .file_changes import record_changes
from .undo_notices import tell_of_undo

T = TypeVar("T")

SETTLING_SECONDS = 5
LOCK_SECONDS = 15  # that a request waits for a busy workspace
TAKEN_OVER_AFTER = timedelta(seconds=10)


def undo(
    session: Session, path: str | None = None, *, include_uncertain: bool = False, dry_run: bool = False
) -> Touched:
    """Take back the changes of a session and its subagents, to one path or to all."""
    rows = FileChange.objects.of_family(session)
    if path is not None and not rows.filter(path=path, unmerged=False).exists():
        raise NotFound(f"The session has no change to {path[:200]} to undo.")
    if session.copy and set(rows.values_list("unmerged", flat=True).distinct().order_by()) == {True}:
        raise Conflict("Its work is not in the workspace. Drop it instead.")
    return _undo(session, {"path": path, "since": 0, "include_uncertain": include_uncertain}, dry_run)


def rewind(
    session: Session, message_id: int, *, include_uncertain: bool = False, dry_run: bool = False
) -> Touched:
    """Take the history and the files back to before one of the user's messages: both, or neither."""
    since = rewound_history.first_checkpoint(session, message_id)
    scope = {"path": None, "since": since, "include_uncertain": include_uncertain}
    return _undo(session, scope, dry_run, message_id)


def _undo(session: Session, scope: Json, dry_run: bool, rewind_to: int | None = None) -> Touched:
    if dry_run:
        authors = _when_stopped(session, lambda tx, session: _uids(session))
        return _reverse(session, "undo", {"authors": authors, "dry_run": True, **scope})["touched"]

    def owe(tx: Tx, session: Session) -> OwedUndo:
        if rewind_to:  # another rewind may just have taken the message out
            rewound_history.first_checkpoint(session, rewind_to)
        key = secrets.token_hex(12)
        owed = _owe(tx, session, "undo", key, {"key": key, "authors": _uids(session), **scope})
        if rewind_to:
            owed["rewind_to"] = rewind_to
        return owed

    return _carry_out(session, _when_stopped(session, owe))


def can_redo(session: Session) -> bool:
    latest = _latest_undo(session)
    return bool(latest and (not latest.rewind or rewound_history.is_restorable(latest.rewind)))


def redo(session: Session) -> Touched:
    """Take back the latest undo or rewind of a session, or the latest undo of one of its subagents."""
    if not (latest := _latest_undo(session)):
        raise Conflict("There is no undo or rewind to take back.")

    def owe(tx: Tx, undone: Session) -> OwedUndo:
        if _latest_undo(session) != latest:
            raise Conflict("Another undo or redo has just been made. Look again.")
        if latest.rewind and not rewound_history.is_restorable(latest.rewind):
            raise Conflict("The conversation has gone on since the rewind, and a redo would destroy that.")
        owed = _owe(tx, undone, "redo", secrets.token_hex(12), {"undo_key": latest.key})
        if latest.rewind_id:
            owed["restores"] = latest.rewind_id
        return owed

    return _carry_out(latest.session, _when_stopped(latest.session, owe))


def _latest_undo(session: Session) -> Undo | None:
    return Undo.objects.of_family(session).select_related("session", "rewind").last()


def finish_undo(tx: Tx, session: Session, owed: OwedUndo, reversal: Reversal | None) -> None:
    """Save the result of an undo or a redo, which is None if it was refused.

    A request and a worker may both get here for the same one. Only the first acts.
    """
    if owed not in session.loose_ends:
        return
    session.loose_ends.remove(owed)
    if not session.is_active and not session.loose_ends:
        session.ready_at = None
    if reversal is None:
        return
    is_undo, key = owed["operation"] == "undo", owed["key"] if reversal["redoable"] else ""
    reported = _update_rows(tx, session, owed, reversal["changes"])
    rewind = rewound_history.take_out(tx, session, owed["rewind_to"]) if "rewind_to" in owed else None
    if key or rewind:
        Undo.objects.create(session_id=session.pk, root_id=session.root_id, key=key, rewind=rewind)
    elif "restores" in owed:
        rewound_history.put_back(tx, session, session.rewinds.get(pk=owed["restores"]))  # its Undo goes too
    elif not is_undo:
        Undo.objects.filter(session_id=session.pk, key=owed["arguments"]["undo_key"]).delete()
    if rewind or "restores" in owed:  # the history agrees with the files, so there is nothing to tell
        return
    tell_of_undo(tx, session, reversal["touched"], reported, is_redo=not is_undo)


def patch(session: Session) -> bytes:
    if _never_had_files(session):
        return b""
    try:
        unmerged = session.copy and ask_workspace(session, "unmerged_patch", {"copy": session.copy})
        return base64.b64decode(unmerged or ask_workspace(session, "patch", {"authors": _uids(session)}))
    except ValueError:
        raise Conflict("The runner sent a patch that cannot be read.") from None


def members(session: Session) -> QuerySet[Session]:
    """Return the session and its subagents."""
    return Session.objects.filter(Q(pk=session.pk) | Q(parent_id=session.pk, type="SUBAGENT"))


def ask_workspace(session: Session, operation: str, arguments: Json) -> Any:
    """Carry out a workspace operation for a request, on the server or through the session's runner."""
    try:
        if session.execution_mode == Mode.LOCAL:
            return runner.ask_and_wait(session, operation, arguments)
        workspace = new_workspace(session.workspace)
        workspace.patience = LOCK_SECONDS
        return async_to_sync(operations()[operation])(workspace, **arguments)
    except WorkspaceError as error:
        raise Conflict(str(error)) from None


def _uids(session: Session) -> list[str]:
    return list(members(session).values_list("uid", flat=True))


def _never_had_files(session: Session) -> bool:
    return session.execution_mode == Mode.LOCAL and not session.computer


def _when_stopped(session: Session, action: Callable[[Tx, Session], T]) -> T:
    """Run `action` under the session's lock, once all changes of the session and its subagents are saved.

    They must all have stopped, as a running agent's next result would bring back rows that an undo removed.
    """
    deadline = time.monotonic() + SETTLING_SECONDS
    while True:
        with changing(session) as (tx, session):
            family = list(members(session).only("phase", "loose_ends"))
            if any(member.is_active for member in family):
                raise Conflict("It is still at work. Stop it, or let it finish, and then try again.")
            if not any(member.loose_ends for member in family):
                return action(tx, session)
        if time.monotonic() > deadline:
            local = session.execution_mode == Mode.LOCAL
            advice = "Check that its runner is connected" if local else "Wait a moment"
            raise Conflict(f"Its last changes are still being counted. {advice}, and try again.")
        time.sleep(0.05)


def _owe(tx: Tx, session: Session, operation: Literal["undo", "redo"], key: str, arguments: Json) -> OwedUndo:
    """Save the operation as a loose end, so that a worker finishes it if this request dies."""
    owed: OwedUndo = {"operation": operation, "key": key, "arguments": arguments}
    session.loose_ends.append(owed)
    session.ready_at = session.ready_at or tx.now + TAKEN_OVER_AFTER
    return owed


def no_reversal() -> Reversal:
    return Reversal(changes=[], redoable=False, touched=Touched(paths=[], kept=[], ignored=[], refs=[]))


def needs_workspace(session: Session, arguments: Json) -> bool:
    """Whether an undo or a redo can concern files. The redo of a rewind that changed none has no key."""
    return not _never_had_files(session) and arguments.get("undo_key") != ""


def _reverse(session: Session, operation: str, arguments: Json) -> Reversal:
    return (
        ask_workspace(session, operation, arguments) if needs_workspace(session, arguments) else no_reversal()
    )


def _carry_out(session: Session, owed: OwedUndo) -> Touched:
    try:
        reversal = _reverse(session, owed["operation"], owed["arguments"])
    except runner.Unanswered:
        raise Conflict(
            f"The runner has not answered. The {owed['operation']} is finished when it does."
        ) from None
    except Conflict:
        with changing(session) as (tx, session):
            finish_undo(tx, session, owed, None)
        raise
    with changing(session) as (tx, session):
        finish_undo(tx, session, owed, reversal)
    return reversal["touched"]


def _update_rows(tx: Tx, session: Session, owed: OwedUndo, changes: list[Change]) -> dict[Session, set[str]]:
    """Save the family's changes. Return the paths of each session that the undo or redo covered."""
    covered = set(members(session).values_list("id", flat=True))
    authors = {change["author"] for change in changes}
    ids = {
        uid: pk
        for uid, pk in members(tx.root(session)).values_list("uid", "id")
        if uid in authors or pk in covered
    }
    tx.lock(ids.values())
    by_session: dict[int, dict[str, Change]] = {pk: {} for pk in ids.values()}
    if owed["operation"] == "undo":  # the workspace reports all that is left of what the undo covered
        rows = FileChange.objects.of_family(session).filter(unmerged=False)
        if (only := owed["arguments"]["path"]) is not None:
            rows = rows.filter(path=only)
        for pk, path in rows.values_list("session_id", "path"):
            if pk in by_session:
                by_session[pk][path] = Change(
                    author="",
                    path=path,
                    type="NONE",
                    lines_added=0,
                    lines_deleted=0,
                    diff="",
                    uncertain=False,
                )
    unmerged = set(
        FileChange.objects.filter(root_id=session.root_id, unmerged=True).values_list("session", "path")
    )
    for change in changes:
        if (pk := ids.get(change["author"], 0)) and (pk, change["path"]) not in unmerged:
            by_session[pk][change["path"]] = change
    for pk, own in by_session.items():
        record_changes(tx, tx.session(pk), list(own.values()))
    return {tx.session(pk): set(own) for pk, own in by_session.items() if pk in covered}
