"""A repository's branch and changed files, in short, for an agent's prompt."""

from sessions_app.common.user_threads import on_user_thread
from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.types import WorkspaceError

from . import users_git
from .repositories import git_folders_at, is_managed, repository_of
from .safe_contents import read_file
from .user_settings import GitAuthor

TIMEOUT = 2


def branch_of(folder: Folder) -> str:
    """The branch's name, "detached at ID", or "" if there is none to read."""
    repository = repository_of(folder)
    own = repository and git_folders_at(repository.top.path)[0]
    head = read_file(f"{own}/HEAD")[:300].decode(errors="replace").partition("\n")[0] if own else ""
    if head.startswith("ref: refs/heads/"):
        return head.removeprefix("ref: refs/heads/").removesuffix(".invalid")  # that is reftable's stand-in
    return f"detached at {head[:7]}" if head.isalnum() else ""


async def summary(folder: Folder, most: int) -> tuple[str, list[str] | None]:
    """The branch, and up to `most` lines of `git status --short` for the workspace, or None if unknown."""
    return await on_user_thread(lambda: (branch_of(folder), _changed_files(folder, most)))


def _changed_files(folder: Folder, most: int) -> list[str] | None:
    # `git status` runs the repository's filters, which needs a sandbox or an approval.
    if not (repository_of(folder) and bubblewrap.is_available()):
        return None
    reader = GitAuthor("", "", is_operator=not is_managed(folder))
    query = ("status", "--short", "--no-branch", "--ignore-submodules=dirty", "--", ".")
    try:
        listing = users_git.run(folder, reader, *query, timeout=TIMEOUT)
    except (WorkspaceError, OSError):
        return None
    return listing.decode(errors="replace").splitlines()[:most]
