"""Undoing, redoing, handing out and forgetting what agents changed."""

import base64
import os
import secrets
from collections.abc import Callable
from typing import TypeVar

from sessions_app.common.user_threads import on_user_thread
from sessions_app.workspace.files.folder import shown
from sessions_app.workspace.files.trees import remove_tree
from sessions_app.workspace.git.repositories import repository_of
from sessions_app.workspace.sandbox.lasting_folders import remove_family
from sessions_app.workspace.sandbox.process_files import stop_processes_of
from sessions_app.workspace.tracking import collecting, edit_log, patches, redoing, undo_records, undoing
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.tracking.workspace import Workspace, checked
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.changes import Reversal

from .private_copies import forget_copies
from .table import operation

T = TypeVar("T")


@operation
async def undo(
    workspace: Workspace,
    *,
    authors: list[str],
    key: str = "",
    path: str | None = None,
    since: int = 0,
    include_uncertain: bool = False,
    dry_run: bool = False,
) -> Reversal:
    """Take back these authors' edits: to one path, or from the checkpoint `since` on, or all of them."""
    scope, key = undoing.Scope(authors, path, since, include_uncertain), key or secrets.token_hex(12)
    return await _with_files(
        workspace, lambda store: undoing.undo(store, workspace.folder, key, scope, dry_run=dry_run)
    )


@operation
async def redo(workspace: Workspace, *, undo_key: str) -> Reversal:
    return await _with_files(workspace, lambda store: redoing.redo(store, workspace.folder, undo_key))


@operation
async def patch(workspace: Workspace, *, authors: list[str]) -> str:
    """Return these authors' patch in base64, as files need not be UTF-8."""

    def make(store: Store) -> str:
        if os.path.isdir(workspace.folder.path):
            collecting.catch_up(store, workspace.folder)
        repository = repository_of(workspace.folder)
        return base64.b64encode(
            patches.patch(store, authors, repository.prefix if repository else "")
        ).decode()

    return await workspace.locked(make)


@operation
async def forget(workspace: Workspace, *, authors: list[str]) -> None:
    """Drop all that is kept for the authors of a deleted session."""

    def drop(store: Store) -> None:
        collecting.forget(store, workspace.folder, authors)
        undo_records.forget(store, authors)
        for author in map(checked, authors):
            edit_log.forget(store, author)
            remove_tree(workspace.home / "results" / author)
            remove_family(workspace.home, author)
        store.collect()

    if workspace.home.exists():
        await stop_processes_of(workspace.home, authors)
        await forget_copies(workspace, authors)
        await workspace.locked(drop)


async def discard(workspace: Workspace) -> None:
    await stop_processes_of(workspace.home)
    await on_user_thread(remove_tree, workspace.home)


async def _with_files(workspace: Workspace, action: Callable[[Store], T]) -> T:
    """Run an action that compares the log with the files. A folder that is away must not look emptied."""

    def run(store: Store) -> T:
        if not os.path.isdir(root := workspace.folder.path):
            raise WorkspaceError(f"The workspace {shown(root)} is not there. Put it back, and try again.")
        collecting.catch_up(store, workspace.folder)
        return action(store)

    return await workspace.locked(run)
