"""What a run owes its workspace at its end: merging or shelving its copy, and settling cut calls."""

import logging
from typing import TYPE_CHECKING

from sessions_app.actions.briefings import warn
from sessions_app.actions.call_progress import mark_merged
from sessions_app.common.strings import Json
from sessions_app.workspace.types import Change, WorkspaceError

if TYPE_CHECKING:
    from .run import Run

logger = logging.getLogger(__name__)


async def merge(run: "Run") -> None:
    """Unless a message has come, so that the work goes on. A conflict stays with the session as a warning."""
    if await run.check_claim(lambda tx, session: session.unread_messages):
        return
    merged = await run.place.merge(f"{run.session.uid}-{run.round}-merge")
    if merged["conflicts"]:
        conflict = (
            f"Its changes were NOT merged, as these files conflict: {', '.join(merged['conflicts'])}. "
            f"The workspace is unchanged, and its work is on the git branch {merged['branch']}."
        )
        run.journal.defer(warn, [conflict])
    else:
        run.journal.defer(mark_merged)


async def tie(run: "Run", loose_end: Json) -> list[Change]:
    if loose_end["operation"] == "settle":
        return (await run.place.settle(loose_end["key"]))["changes"]
    try:
        await run.place.shelve(loose_end["key"])
    except WorkspaceError as error:
        logger.warning(
            "Session %s keeps its private copy, which could not be shelved: %s", run.session.pk, error
        )
    return []
