"""What a run owes its workspace at its end: merging or shelving its copy, and settling cut calls."""

import logging
from typing import TYPE_CHECKING

from sessions_app.text import Json
from sessions_app.workspace.types import Change, WorkspaceError

if TYPE_CHECKING:
    from .run import Run

logger = logging.getLogger(__name__)


async def merge(run: "Run") -> str:
    """Returns what the parent should know of it."""
    await run.check_claim()
    merged = await run.place.merge(f"{run.session.uid}-{run.round}-merge")
    if not merged["conflicts"]:
        return "Its changes were merged into your workspace."
    return (
        f"Its changes were NOT merged, as these files conflict: {', '.join(merged['conflicts'])}. "
        f"Your workspace is unchanged, and its work is on the git branch {merged['branch']}."
    )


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
