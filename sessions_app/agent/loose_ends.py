"""Finishes the workspace operations that a session still owes, although its run or request has ended."""

from sessions_app.actions.call_progress import finish_loose_end
from sessions_app.actions.changes import finish_undo, needs_workspace, no_reversal
from sessions_app.models import Session
from sessions_app.models.formats import OwedUndo
from sessions_app.workspace.operations import changes
from sessions_app.workspace.types import WorkspaceError

from .change_batches import save_ahead
from .effect_guard import EffectGuard
from .journal import Journal
from .private_copy import PrivateCopy
from .workspace_client import WorkspaceClient


async def finish_loose_ends(
    session: Session, journal: Journal, workspace: WorkspaceClient, guard: EffectGuard
) -> None:
    for owed in session.loose_ends:
        if owed["operation"] == "undo" or owed["operation"] == "redo":
            await _undo(session, owed, journal, workspace)
        elif owed["operation"] == "shelve":
            await PrivateCopy(session, journal, workspace).shelve(owed)
        elif owed["operation"] == "merge":
            guard.is_underway = True
            await PrivateCopy(session, journal, workspace).merge_kept_work(owed)
            guard.end()
        else:
            made = (await workspace.settle(owed["key"]))["changes"]
            await journal.write(
                finish_loose_end, owed, await save_ahead(journal, made, unmerged=bool(session.copy))
            )


async def _undo(session: Session, owed: OwedUndo, journal: Journal, workspace: WorkspaceClient) -> None:
    key, arguments = owed["key"], owed["arguments"]
    try:
        if not needs_workspace(session, arguments):
            reversal = no_reversal()
        elif owed["operation"] == "undo":
            reversal = await workspace.perform(key, changes.undo, **arguments)
        else:
            reversal = await workspace.perform(key, changes.redo, **arguments)
    except WorkspaceError:
        reversal = None
    await journal.write(finish_undo, owed, reversal)
