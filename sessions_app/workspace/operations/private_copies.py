"""Making, merging and setting aside private copies."""

from sessions_app.workspace.copies import lifecycle
from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.tracking.workspace import Workspace, checked
from sessions_app.workspace.types.merges import Merge

from .table import operation


@operation
async def isolate(workspace: Workspace, *, copy: str) -> None:
    await workspace.locked(
        lambda store: lifecycle.make(store, workspace.snapshot(), workspace.folder_of(checked(copy)))
    )


@operation
async def merge(workspace: Workspace, *, key: str, author: str, copy: str) -> Merge:
    return await workspace.locked(
        lambda store: lifecycle.merge(
            store, workspace.snapshot(), workspace.snapshot(checked(copy)), checked(author), key
        )
    )


@operation
async def shelve(workspace: Workspace, *, author: str, copy: str) -> str:
    """The branch that holds the copy's work, or "" if there was none."""
    return await workspace.locked(
        lambda store: lifecycle.shelve(store, workspace.folder, workspace.snapshot(checked(copy)))
    )


async def working_folder(workspace: Workspace, copy: str, author: str = "") -> Folder:
    """The folder that an agent works in: its private copy, made now if need be, or else the workspace."""
    folder = workspace.folder_of(copy)
    if copy and not lifecycle.is_ready(folder):
        await isolate(workspace, copy=copy)
    if author and not (claim := workspace.home / "users" / checked(author) / copy).exists():
        claim.mkdir(parents=True, exist_ok=True)  # so that `forget` finds the copy
    return folder
