"""Undoing, handing out and forgetting what agents changed."""

import asyncio
import base64

from sessions_app.workspace.files.trees import remove_tree
from sessions_app.workspace.git.repositories import repository_of
from sessions_app.workspace.tracking import edit_log, patches, scans, undoing
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.tracking.workspace import Workspace, checked
from sessions_app.workspace.types.changes import Change

from .private_copies import forget_copies
from .table import operation


@operation
async def undo(workspace: Workspace, *, authors: list[str], path: str | None = None) -> list[Change]:
    def take_back(store: Store) -> list[Change]:
        scans.scan_if_busy(store, workspace.snapshot())
        return undoing.undo(store, workspace.folder, authors, path)

    return await workspace.locked(take_back)


@operation
async def patch(workspace: Workspace, *, authors: list[str]) -> str:
    """In base64, as files need not be UTF-8."""
    repository = repository_of(workspace.folder)
    prefix = repository.prefix if repository else ""
    return await workspace.locked(
        lambda store: base64.b64encode(patches.patch(store, authors, prefix)).decode()
    )


@operation
async def forget(workspace: Workspace, *, authors: list[str]) -> None:
    def drop(store: Store) -> None:
        for author in map(checked, authors):
            edit_log.forget(store, author)
            for records in ("results", "users"):
                remove_tree(workspace.home / records / author)
        store.collect()

    if workspace.home.exists():
        await forget_copies(workspace, authors)
        await workspace.locked(drop)


async def discard(workspace: Workspace) -> None:
    await asyncio.to_thread(remove_tree, workspace.home)
