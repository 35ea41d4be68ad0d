"""Completes the name of a workspace file as a person types it."""

from posixpath import basename

from sessions_app.workspace.tools.search import SearchResults, run_ripgrep
from sessions_app.workspace.tracking.workspace import Workspace

from .table import operation

MOST_OFFERED = 12


@operation
async def matching_paths(workspace: Workspace, *, text: str) -> list[str]:
    """The best few files whose path holds `text` in any letter case. Ignored files are left out."""
    wanted = text.casefold().removeprefix("./")

    def rank(path: str) -> tuple[bool, bool, int, str]:
        name = basename(path).casefold()
        return not name.startswith(wanted), wanted not in name, len(path), path

    best: list[str] = []

    def consider(path: str) -> bool:
        """Keep the best so far. The search is told that none is wanted, or it would stop at its limit."""
        if wanted in path.casefold():
            best[:] = sorted([*best, path], key=rank)[:MOST_OFFERED]
        return False

    await run_ripgrep(workspace.folder, ["--files"], "", SearchResults(consider, b"\0"), False)
    return best
