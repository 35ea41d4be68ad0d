"""Finding out what a workspace and its machine offer."""

import os
import platform
import sys

from sessions_app.common.user_threads import on_user_thread
from sessions_app.workspace.conventions import gathering
from sessions_app.workspace.conventions.instructions import nested_instructions
from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.git import plumbing, status
from sessions_app.workspace.git.repositories import repository_of
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.sandbox.programs import MissingProgram
from sessions_app.workspace.tools import search, shell
from sessions_app.workspace.tracking.workspace import Workspace
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.survey import NestedInstructions, Survey

from .private_copies import working_folder
from .table import operation


def warm_up() -> None:
    """Find or fetch the programs and probe the sandbox, so that no agent waits for that."""
    bubblewrap.is_available()
    for find in (search.ripgrep, plumbing.program):
        try:
            find()
        except MissingProgram as error:
            print(error, file=sys.stderr)


@operation
async def survey(
    workspace: Workspace, *, personal: bool = False, with_status: bool = False, paths: list[str] | None = None
) -> Survey:
    """Describe the workspace and its set-up files, with any instructions for `paths`.

    `personal` adds the set-up in the home folder of whoever runs this process.
    """
    found = await on_user_thread(_survey, workspace.folder, personal)
    lines = await status.changed_files(workspace.folder) if with_status and found["is_git"] else None
    if lines is not None:
        found["git_status"] = lines
    if paths:
        found["nested"] = await instructions_for(workspace, paths=paths, personal=personal)
    return found


@operation
async def instructions_for(
    workspace: Workspace, *, paths: list[str], personal: bool, copy: str = ""
) -> NestedInstructions:
    """Find the instructions that apply to these paths, and not to the whole workspace."""
    return await on_user_thread(nested_instructions, await working_folder(workspace, copy), paths, personal)


def _survey(folder: Folder, personal: bool) -> Survey:
    if not os.path.isdir(folder.root):
        raise WorkspaceError(f"The workspace {shown(folder.root)} is not a folder.")
    return {
        "root": shown(folder.root),
        "platform": f"{platform.system()} {platform.machine()}",
        "shell": shell.shell_program(),
        "is_git": repository_of(folder) is not None,
        "branch": status.branch_of(folder)[: status.LONGEST_LINE],
        "has_sandbox": bubblewrap.is_available(),
        "conventions": gathering.gather(folder, personal),
    }
