"""Making private copies, and merging, keeping or dropping their work."""

import base64

from sessions_app.workspace.copies import closing, opening, starts, unmerged
from sessions_app.workspace.copies.running import copy_of, in_thread
from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.sandbox.lasting_folders import remove_tmp_of
from sessions_app.workspace.sandbox.process_files import stop_processes_in
from sessions_app.workspace.tracking.workspace import Workspace, checked
from sessions_app.workspace.types.merges import CopyReport, Decision

from .table import operation


@operation
async def isolate(workspace: Workspace, *, copy: str, key: str = "", refresh: bool = False) -> str:
    """Get a copy ready for a task, and give a notice for its agent. `refresh` renews one that is in use."""
    handle, newer_than = copy_of(workspace, copy), starts.last_begun(workspace.home)
    if refresh:
        await stop_processes_in(workspace.home, copy)
    return await in_thread(workspace, lambda: opening.open_copy(handle, key, newer_than, refresh=refresh))


@operation
async def merge(
    workspace: Workspace,
    *,
    key: str,
    author: str,
    copy: str,
    hold: bool = False,
    family: str = "",
    checkpoint: int = 0,
) -> CopyReport:
    """Merge or hold the work of an agent that has finished."""
    workspace.note_checkpoint(author, family, checkpoint)
    return await _close(workspace, key, author, copy, "hold" if hold else "merge", by_its_agent=True)


@operation
async def shelve(workspace: Workspace, *, author: str, copy: str, key: str = "shelve") -> CopyReport:
    """Keep the work of an agent that has failed or been cancelled."""
    return await _close(workspace, key, author, copy, "shelve", by_its_agent=True)


@operation
async def decide_on_work(
    workspace: Workspace,
    *,
    key: str,
    author: str,
    copy: str,
    decision: Decision,
    family: str = "",
    checkpoint: int = 0,
) -> CopyReport:
    """Merge or drop work that was kept."""
    workspace.note_checkpoint(author, family, checkpoint)
    return await _close(workspace, key, author, copy, decision, by_its_agent=False)


@operation
async def unmerged_patch(workspace: Workspace, *, copy: str) -> str:
    """In base64, as files need not be UTF-8."""
    handle = copy_of(workspace, copy)
    return await in_thread(workspace, lambda: base64.b64encode(unmerged.patch(handle)).decode())


async def _close(
    workspace: Workspace, key: str, author: str, copy: str, decision: Decision, *, by_its_agent: bool
) -> CopyReport:
    handle = copy_of(workspace, copy)
    await stop_processes_in(workspace.home, copy)

    def close() -> CopyReport:
        report = closing.close(handle, key, checked(author), decision, by_its_agent=by_its_agent)
        remove_tmp_of(workspace.home, copy)
        return report

    return await in_thread(workspace, close)


async def forget_copies(workspace: Workspace, authors: list[str]) -> None:
    """Remove the copies of these authors, whose sessions are gone. Call it without the workspace's lock."""
    handles = [copy_of(workspace, author) for author in authors]  # a copy is named for its agent

    def forget() -> None:
        for handle in handles:
            if handle.record_file.exists() or handle.home.exists() or (handle.state / "copies").exists():
                closing.forget(handle, handle.name)
                remove_tmp_of(workspace.home, handle.name)
        starts.clear_away(workspace.home)

    await in_thread(workspace, forget)


async def working_folder(workspace: Workspace, copy: str) -> Folder:
    """The folder that an agent works in: its private copy, made now if need be, or else the workspace."""
    if copy and not copy_of(workspace, copy).open_marker.exists():
        await isolate(workspace, copy=copy)
    return workspace.folder_of(copy)
