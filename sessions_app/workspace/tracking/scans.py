"""Listing what a scan finds as uncertain edits of the commands that run without a witness."""

from contextlib import suppress

from sessions_app.workspace.files.folder import Folder, parents
from sessions_app.workspace.files.versions import ABSENT, NOT_KEPT, digest, digest_of
from sessions_app.workspace.git.inner_paths import git_folder_of

from .call_records import RecordedCommand
from .edit_log import Edit
from .snapshot import UNSEEN, Difference, is_older


def edits_among(folder: Folder, differences: list[Difference], commands: list[RecordedCommand]) -> list[Edit]:
    """List each difference under the first of these commands that may have been running at the time."""
    edits = []
    moved = {digest_of(each.before) for each in differences if each.ignored} - {"", digest(b"")}
    revealed = _revealed(folder, differences, min(command.started for command in commands))
    for path, before, after, ignored in differences:
        when = changed_at(folder, path)
        command = next((each for each in commands if each.alive or when <= each.until), None)
        if not command or path in revealed:
            continue
        edit = Edit(None, "", command.author, command.key, path, before, after, True, ignored)
        if before == UNSEEN:
            if git_folder_of(path) and not path.endswith("/objects"):
                continue
            edit = edit._replace(path=f"{path}/", before=ABSENT, after=NOT_KEPT, ignored=ignored or path)
        elif not before and digest_of(after) in moved:
            edit = edit._replace(ignored=ignored or path, moved=True)
        edits.append(edit)
    return edits


def _revealed(folder: Folder, differences: list[Difference], started: int) -> set[str]:
    """Return the old files that turn up as an unseen folder goes. An undo must not remove them."""
    if all(each.before != UNSEEN for each in differences):
        return set()
    known = {digest_of(each.before) for each in differences} | {""}
    new = [each.path for each in differences if not each.before and digest_of(each.after) not in known]
    return {path for path in new if (status := folder.stat(path)) and is_older(status.st_mtime_ns, started)}


def changed_at(folder: Folder, path: str) -> int:
    """Return when a path last changed. For one that is gone, that is when the nearest folder above it did."""
    for nearest in (path, *reversed(parents(path)), ""):
        with suppress(PermissionError):
            if status := folder.stat(nearest):
                return status.st_ctime_ns
    return 0
