"""A repository's branch and changed files, in short, for an agent's prompt."""

import asyncio
import time
from concurrent.futures import Future, ThreadPoolExecutor

from sessions_app.common.user_threads import on_user_thread
from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.types import WorkspaceError

from . import users_git
from .repositories import git_folders_at, is_managed, repository_of
from .safe_contents import read_file
from .user_settings import GitAuthor

TIMEOUT = 2
FRESH_SECONDS = 2
MOST_LINES, LONGEST_LINE = 15, 120

_ahead: dict[Folder, tuple[float, Future[list[str] | None]]] = {}  # with when each expires


def branch_of(folder: Folder) -> str:
    """The branch's name, "detached at ID", or "" if there is none to read."""
    repository = repository_of(folder)
    own = repository and git_folders_at(repository.top.path)[0]
    head = read_file(f"{own}/HEAD")[:300].decode(errors="replace").partition("\n")[0] if own else ""
    if head.startswith("ref: refs/heads/"):
        return head.removeprefix("ref: refs/heads/").removesuffix(".invalid")  # that is reftable's stand-in
    return f"detached at {head[:7]}" if head.isalnum() else ""


def read_ahead(folder: Folder) -> None:
    """Start on what the next `changed_files` will give, for a process that still has code to load."""
    thread = ThreadPoolExecutor(1, "git status")
    _ahead[folder] = time.monotonic() + FRESH_SECONDS, thread.submit(_read, folder)
    thread.shutdown(wait=False)


async def changed_files(folder: Folder) -> list[str] | None:
    """The first lines of `git status --short` for the workspace, or None if that is unknown."""
    expires, reading = _ahead.pop(folder, (0.0, None))
    if reading and time.monotonic() < expires:
        return await asyncio.wrap_future(reading)
    return await on_user_thread(_read, folder)


def _read(folder: Folder) -> list[str] | None:
    # `git status` runs the repository's filters, which needs a sandbox or an approval.
    if not (repository_of(folder) and bubblewrap.is_available()):
        return None
    reader = GitAuthor("", "", is_operator=not is_managed(folder))
    query = ("status", "--short", "--no-branch", "--ignore-submodules=dirty", "--", ".")
    try:
        listing = users_git.run(folder, reader, *query, timeout=TIMEOUT)
    except (WorkspaceError, OSError):
        return None
    lines = listing.decode(errors="replace").splitlines()
    return [line[:LONGEST_LINE] for line in lines[:MOST_LINES]] + ["(and more)"] * (len(lines) > MOST_LINES)
