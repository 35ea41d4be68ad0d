"""A run's steps for a session that works in a private copy: making it, merging it, and shelving it."""

import logging

from sessions_app.actions.briefings import warn
from sessions_app.actions.call_progress import finish_loose_end
from sessions_app.actions.file_changes import mark_merged
from sessions_app.models import Session
from sessions_app.models.formats import OwedShelving
from sessions_app.workspace.operations import private_copies
from sessions_app.workspace.types import WorkspaceError

from .journal import Journal
from .workspace_client import WorkspaceClient

logger = logging.getLogger(__name__)


class PrivateCopy:
    def __init__(self, session: Session, journal: Journal, workspace: WorkspaceClient) -> None:
        self._session, self._journal, self._workspace = session, journal, workspace

    async def prepare(self) -> None:
        """Make the copy before the session's first round."""
        session = self._session
        if not session.rounds:
            await self._workspace.perform(f"{session.uid}-isolate", private_copies.isolate, copy=session.copy)

    async def merge(self, round_number: int) -> None:
        """Merge the copy into the workspace, now that its agent has answered.

        If its parent has sent it a message meanwhile, the agent will go on, so nothing is merged yet.
        A conflict is saved as a warning of the session's.
        """
        if await self._journal.write_and_confirm_claim(lambda tx, session: session.unread_messages):
            return
        session = self._session
        key = f"{session.uid}-{round_number}-merge"
        merged = await self._workspace.perform(
            key, private_copies.merge, key=key, author=session.uid, copy=session.copy
        )
        if merged["conflicts"]:
            conflict = (
                f"Its changes were NOT merged, as these files conflict: {', '.join(merged['conflicts'])}. "
                f"The workspace is unchanged, and its work is on the git branch {merged['branch']}."
            )
            self._journal.defer(warn, [conflict])
        else:
            self._journal.defer(mark_merged)

    async def shelve(self, owed: OwedShelving) -> None:
        """Put the work of a session that failed or was cancelled on a branch."""
        session = self._session
        try:
            await self._workspace.perform(
                owed["key"], private_copies.shelve, author=session.uid, copy=session.copy
            )
        except WorkspaceError as error:
            logger.warning(
                "Session %s keeps its private copy, which could not be shelved: %s", session.pk, error
            )
        await self._journal.write(finish_loose_end, owed, [])
