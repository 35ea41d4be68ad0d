"""Copies the files of a skill outside the workspace to where tools and commands can read them."""

import os
import secrets
import stat
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from sessions_app.common.user_threads import on_user_thread
from sessions_app.workspace.conventions.gathering import folder_of_skill
from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.files.versions import digest
from sessions_app.workspace.sandbox.lasting_folders import OUTPUT_IN_SANDBOX, FamilyFolders
from sessions_app.workspace.tracking.workspace import Workspace, checked
from sessions_app.workspace.types import WorkspaceError

from .table import operation

MOST_ENTRIES, MOST_BYTES = 2000, 64 << 20


@operation
async def copy_skill(workspace: Workspace, *, family: str, sandboxed: bool, path: str) -> str:
    """Copy the folder of the skill whose SKILL.md is `path`, and return the path by which agents know it."""
    source, top = await on_user_thread(folder_of_skill, workspace.folder, path)
    output, name = (
        FamilyFolders(workspace.home, checked(family)).output,
        f"skills/{digest(path.encode())[:12]}",
    )
    await workspace.unlocked(lambda: _copy(source, top, output / name))
    return shown(f"{OUTPUT_IN_SANDBOX if sandboxed else output}/{name}")


def _copy(source: Folder, top: str, target: Path) -> None:
    files = list(_files_under(source, top))
    if sum(status.st_size for _, status in files) > MOST_BYTES:
        raise WorkspaceError(f"It has over {MOST_BYTES >> 20} MiB of files.")
    for path, status in files:
        copy = target / os.path.relpath(path, top)
        copy.parent.mkdir(parents=True, exist_ok=True)
        # Another agent may be reading or copying the same skill, so a file appears only when it is whole.
        staged = copy.with_name(f".{secrets.token_hex(6)}")
        staged.write_bytes(source.read(path, status.st_size))
        staged.chmod(0o700 if status.st_mode & stat.S_IXUSR else 0o600)
        staged.replace(copy)


def _files_under(source: Folder, top: str) -> Iterator[tuple[str, os.stat_result]]:
    """The regular files. Symlinks could lead anywhere, and names such as `.env` may hold secrets."""
    pending, count = deque([top]), 0
    while pending:
        for name in source.names(current := pending.popleft()):
            if (count := count + 1) > MOST_ENTRIES:
                raise WorkspaceError(f"It has over {MOST_ENTRIES:,} files and folders.")
            path = os.path.join(current, name)
            if name.startswith(".") or source.hides(path) or not (status := source.stat(path)):
                continue
            if stat.S_ISDIR(status.st_mode):
                pending.append(path)
            elif stat.S_ISREG(status.st_mode):
                yield path, status
