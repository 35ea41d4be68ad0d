"""Finding out what a workspace and its machine offer."""

import os
import platform
import sys
from pathlib import Path

from sessions_app.workspace.conventions import gathering
from sessions_app.workspace.files.folder import shown
from sessions_app.workspace.git import plumbing
from sessions_app.workspace.git.repositories import repository_of
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.sandbox.programs import MissingProgram
from sessions_app.workspace.tools import search, shell
from sessions_app.workspace.tracking.workspace import Workspace
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.survey import Survey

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
async def survey(workspace: Workspace) -> Survey:
    root = workspace.folder.root
    if not os.path.isdir(root):
        raise WorkspaceError(f"The workspace {shown(root)} is not a folder.")
    return {
        "root": shown(root),
        "platform": f"{platform.system()} {platform.machine()}",
        "shell": shell.shell_program(),
        "is_git": repository_of(workspace.folder) is not None,
        "has_sandbox": bubblewrap.is_available(),
        "conventions": gathering.gather(Path(root)),
    }
