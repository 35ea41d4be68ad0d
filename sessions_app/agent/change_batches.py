"""Saving very many changes to files in several commits, so that other users' writes can go between them."""

from sessions_app.actions.file_changes import MOST_FRAMES, ROWS_PER_QUERY, record_rows
from sessions_app.workspace.types.changes import Change

from .journal import Journal


async def save_ahead(journal: Journal, changes: list[Change], *, unmerged: bool) -> list[Change]:
    """Save the rows of all but the first changes, and give the list that `record_changes` must then get.

    A crash in between does no harm: the workspace reports the same changes again, and they replace these.
    """
    rest = changes[:MOST_FRAMES]
    for start in range(MOST_FRAMES, len(changes), ROWS_PER_QUERY):
        told = await journal.write(record_rows, changes[start : start + ROWS_PER_QUERY], unmerged)
        rest += (change | {"is_saved": True} for change in told.values())
    return rest
