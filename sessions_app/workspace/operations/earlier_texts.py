"""What a file held before a call wrote all of it, which the call's arguments do not say."""

from typing_extensions import TypedDict

from sessions_app.workspace.files.versions import as_file
from sessions_app.workspace.tracking import edit_log
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.tracking.workspace import Workspace

from .table import operation

LARGEST_SHOWN = 1 << 20


class EarlierText(TypedDict):
    text: str | None  # None if there was no file


@operation
async def text_before_write(
    workspace: Workspace, *, path: str, author: str, checkpoint: int | None
) -> EarlierText | None:
    """The file before the author's last edit up to `checkpoint`, or with none, now. None if it is unknown."""

    def find(store: Store) -> EarlierText | None:
        folder = workspace.folder
        resolved = folder.resolve(path)
        if checkpoint is None:
            version = store.capture(folder, resolved) if folder.stat(resolved) else ""
        else:
            edits = edit_log.of_path(store, resolved)
            if not (
                own := [edit for edit in edits if edit.author == author and edit.checkpoint <= checkpoint]
            ):
                return None
            version = own[-1].before
        if not as_file(version):
            return {"text": None}
        content = store.content(version, LARGEST_SHOWN)
        return None if content is None else {"text": content.decode("utf-8-sig", errors="replace")}

    return await workspace.locked(find)
