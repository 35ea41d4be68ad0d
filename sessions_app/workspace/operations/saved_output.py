"""Keeps a result that is too long for a model beside commands' output, where it can be read on."""

import secrets

from sessions_app.workspace.sandbox.lasting_folders import FamilyFolders
from sessions_app.workspace.sandbox.process_files import ProcessFiles
from sessions_app.workspace.tracking.workspace import Workspace, checked

from .table import operation


@operation
async def save_output(workspace: Workspace, *, family: str, text: str, sandboxed: bool) -> str:
    """Save the text, and return the path by which agents know it, or nothing if that fails."""
    files = ProcessFiles(FamilyFolders(workspace.home, checked(family)), secrets.token_hex(6))
    is_saved = await workspace.unlocked(lambda: _write(files, text))
    return files.log_shown_as(sandboxed=sandboxed) if is_saved else ""


def _write(files: ProcessFiles, text: str) -> bool:
    try:
        files.remove_old_logs()
        files.log.parent.mkdir(parents=True, exist_ok=True)
        files.log.touch(0o600)
        files.log.write_bytes(text.encode(errors="replace"))
    except OSError:  # the disk is full, which must not cost the call its result
        return False
    return True
