"""Telling agents that their changes were undone or redone. They read it at their next round."""

from sessions_app.models import Session
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.changes import Touched

from .messages import receive

MOST_LISTED = 50
UNDONE = "[Retinue] The user undid {whose} to: {paths}. Do not redo them unless asked."
REDONE = "[Retinue] The user took back an undo of {whose} to: {paths}. They are there again."


def tell_of_undo(
    tx: Tx, session: Session, touched: Touched, paths_of: dict[Session, set[str]], *, is_redo: bool
) -> None:
    """Tell the main agent of all that the session's undo touched, and each subagent of its own paths."""

    def tell(reader: Session, whose: str, paths: list[str]) -> None:
        if paths:
            listed = ", ".join(paths[:MOST_LISTED])
            listed += f" and {len(paths) - MOST_LISTED} more" if len(paths) > MOST_LISTED else ""
            receive(
                tx, reader, (REDONE if is_redo else UNDONE).format(whose=whose, paths=listed), shown=False
            )

    root = tx.root(session)
    for member, own in paths_of.items():
        if member is not root:
            tell(member, "your changes", [path for path in touched["paths"] if path in own])
    child = f"child_session_id {session.pk} (task #{session.task_number}, {session.title})"
    whose = "this session's changes" if session is root else f"the changes of {child}"
    tell(root, whose, [*touched["paths"], *(f"git's {ref}" for ref in touched["refs"])])
