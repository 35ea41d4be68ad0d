"""Undoing what a session and its subagents did to files, and handing it out as a patch."""

import base64
import secrets
import time
from datetime import timedelta
from typing import Any

from asgiref.sync import async_to_sync
from django.db.models import Q, QuerySet

from sessions_app.common.errors import Conflict, NotFound
from sessions_app.common.strings import Json
from sessions_app.models import FileChange, Mode, Session
from sessions_app.models.formats import (
    OwedUndo,
)
from sessions_app.resources.server_folders import new_workspace
from sessions_app.store.tx import Tx, changing
from sessions_app.workspace.operations.table import operations
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.changes import Change

from . import runner
from .file_changes import record_changes
from .messages import receive

SETTLING_SECONDS = 5
TAKEN_OVER_AFTER = timedelta(seconds=10)
LISTED_IN_NOTICE = 50


def undo(session: Session, path: str | None = None) -> list[str]:
    """Returns the paths. It is saved as a loose end first, so a worker finishes it after a crash."""
    rows = FileChange.objects.of_family(session).filter(unmerged=False)
    if path is not None and not rows.filter(path=path).exists():
        raise NotFound(f"The session has no change to {path[:200]} to undo.")
    if _never_had_files(session):
        return []
    owed = _owe_undo(session, path)
    paths = sorted(set((rows if path is None else rows.filter(path=path)).values_list("path", flat=True)))
    try:
        changes = _ask_workspace(session, "undo", owed["arguments"])
    except runner.Unanswered:
        raise Conflict("The runner has not answered. The undo is finished when it does.") from None
    except Conflict:
        with changing(session) as (tx, session):
            finish_undo(tx, session, owed, None)
        raise
    with changing(session) as (tx, session):
        finish_undo(tx, session, owed, changes)
    return paths


def finish_undo(tx: Tx, session: Session, owed: OwedUndo, changes: list[Change] | None) -> None:
    """`changes` is None if the undo was refused. Of a request and a worker that both get here, one acts."""
    if owed not in session.loose_ends:
        return
    session.loose_ends.remove(owed)
    if not session.is_active and not session.loose_ends:
        session.ready_at = None
    if changes is None:
        return
    members = _members(session).filter(uid__in=owed["arguments"]["authors"])
    tx.lock(ids := list(members.values_list("id", flat=True)))
    rows = FileChange.objects.filter(session_id__in=ids, unmerged=False)
    if (path := owed["arguments"]["path"]) is not None:
        rows = rows.filter(path=path)
    # An undo that is repeated after a crash finds nothing left to report, so the rows say what it was.
    nets: dict[str, dict[str, Change]] = {tx.session(pk).uid: {} for pk in ids}
    for pk, name in rows.values_list("session_id", "path"):
        author = tx.session(pk).uid
        nets[author][name] = Change(
            author=author, path=name, type="NONE", lines_added=0, lines_deleted=0, diff="", uncertain=False
        )
    for change in changes:
        if change["path"] in nets.get(change["author"], ()):
            nets[change["author"]][change["path"]] = change
    root = tx.root(session)
    for member in map(tx.session, ids):
        record_changes(tx, member, list(nets[member.uid].values()))
        if member is not root:
            _tell(tx, member, "your changes", set(nets[member.uid]))
    whose = "this session's changes" if session is root else f"the changes of child_session_id {session.pk}"
    _tell(tx, root, whose, {name for net in nets.values() for name in net})


def patch(session: Session) -> bytes:
    if _never_had_files(session):
        return b""
    authors = list(_members(session).values_list("uid", flat=True))
    try:
        return base64.b64decode(_ask_workspace(session, "patch", {"authors": authors}))
    except ValueError:
        raise Conflict("The runner sent a patch that cannot be read.") from None


def _members(session: Session) -> QuerySet[Session]:
    return Session.objects.filter(Q(pk=session.pk) | Q(parent_id=session.pk, type="SUBAGENT"))


def _never_had_files(session: Session) -> bool:
    return session.execution_mode == Mode.LOCAL and not session.computer


def _owe_undo(session: Session, path: str | None) -> OwedUndo:
    """A running agent's next result would bring back the rows, so all concerned must have stopped."""
    deadline = time.monotonic() + SETTLING_SECONDS
    while True:
        with changing(session) as (tx, session):
            members = list(_members(session).only("uid", "phase", "loose_ends"))
            if any(member.is_active for member in members):
                raise Conflict("It is still at work. Stop it, or let it finish, and then undo.")
            if not any(member.loose_ends for member in members):
                arguments = {"authors": [member.uid for member in members], "path": path}
                owed: OwedUndo = {"operation": "undo", "key": secrets.token_hex(12), "arguments": arguments}
                session.loose_ends.append(owed)
                session.ready_at = session.ready_at or tx.now + TAKEN_OVER_AFTER
                return owed
        if time.monotonic() > deadline:
            local = session.execution_mode == Mode.LOCAL
            advice = "Check that its runner is connected" if local else "Wait a moment"
            raise Conflict(f"Its last changes are still being counted. {advice}, and try again.")
        time.sleep(0.05)


def _ask_workspace(session: Session, operation: str, arguments: Json) -> Any:
    try:
        if session.execution_mode == Mode.LOCAL:
            return runner.ask_and_wait(session, operation, arguments)
        return async_to_sync(operations()[operation])(new_workspace(session.workspace), **arguments)
    except WorkspaceError as error:
        raise Conflict(str(error)) from None


def _tell(tx: Tx, session: Session, whose: str, paths: set[str]) -> None:
    if paths:
        listed = ", ".join(sorted(paths)[:LISTED_IN_NOTICE])
        more = f" and {len(paths) - LISTED_IN_NOTICE} more" if len(paths) > LISTED_IN_NOTICE else ""
        notice = f"[Retinue] The user undid {whose} to: {listed}{more}. Do not redo them unless asked."
        receive(tx, session, notice, shown=False)
