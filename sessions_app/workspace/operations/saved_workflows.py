"""The workflow scripts that a workspace keeps in `.retinue/workflows/`."""

from contextlib import suppress

from sessions_app.common.user_threads import on_user_thread
from sessions_app.workspace.files.folder import shown
from sessions_app.workspace.tracking.workspace import Workspace
from sessions_app.workspace.types import WorkspaceError

from .table import operation

FOLDER = ".retinue/workflows"
LONGEST_SCRIPT = 200_000
MOST_LISTED = 100


@operation
async def saved_workflow_names(workspace: Workspace) -> list[str]:
    return sorted(shown(name)[:-3] for name in await on_user_thread(_files, workspace))[:MOST_LISTED]


@operation
async def saved_workflow(workspace: Workspace, *, name: str) -> str | None:
    """The text of the script with this name in any letter case, or None if there is none."""
    matching = [file for file in await on_user_thread(_files, workspace) if file[:-3].lower() == name.lower()]
    if not matching:
        return None
    path = f"{FOLDER}/{min(matching, key=lambda file: file[:-3] != name)}"
    content = await on_user_thread(workspace.folder.read, path, LONGEST_SCRIPT + 1)
    return script_text(shown(path), content)


def script_text(path: str, content: bytes) -> str:
    if len(content) > LONGEST_SCRIPT:
        raise WorkspaceError(f"{path} is over the {LONGEST_SCRIPT:,} bytes that a script may have.")
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise WorkspaceError(f"{path} is not UTF-8: save it as that.") from None
    if not text.strip():
        raise WorkspaceError(f"{path} is empty, or is no regular file.")
    return text


def _files(workspace: Workspace) -> list[str]:
    with suppress(OSError):
        return [name for name in workspace.folder.names(FOLDER) if name.lower().endswith(".py")]
    return []
