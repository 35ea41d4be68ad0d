"""Showing and packing what a session would publish. The server does the push, so no token comes here."""

import base64
import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from sessions_app.common.user_threads import on_user_thread
from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.files.trees import temporary_tree
from sessions_app.workspace.files.versions import describes, mode_of
from sessions_app.workspace.git.config_text import without_credentials
from sessions_app.workspace.git.configuration import configuration_of
from sessions_app.workspace.git.repositories import is_managed
from sessions_app.workspace.git.status import branch_of
from sessions_app.workspace.git.user_settings import GitAuthor
from sessions_app.workspace.git.work_commits import ChangedFile, FileState, WorkCommit
from sessions_app.workspace.tracking import patches
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.tracking.workspace import Workspace
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Caller
from sessions_app.workspace.types.publications import ObjectId, PackedWork, PublishedFile, WorkPreview

from .table import operation

T = TypeVar("T")
LARGEST_WORK = 256 << 20
MOST_DIFF = 2 << 20
MOST_COMMITS = 100
TOO_LARGE = f"The work is over {LARGEST_WORK >> 20} MiB, which is too large to publish. Push it with git."


@operation
async def preview_publication(workspace: Workspace, *, authors: list[str], caller: Caller) -> WorkPreview:
    """Describe the commit that `pack_publication` would make."""
    return await _with_work(workspace, authors, caller, _preview)


@operation
async def pack_publication(
    workspace: Workspace, *, authors: list[str], caller: Caller, message: str, known: list[ObjectId]
) -> PackedWork:
    """Commit the authors' uncommitted work, and pack what a remote with the commits `known` lacks."""
    return await _with_work(workspace, authors, caller, lambda work: _pack(work, message, known))


async def _with_work(
    workspace: Workspace, authors: list[str], caller: Caller, use: Callable[[WorkCommit], T]
) -> T:
    folder = workspace.folder
    files, uncertain = await workspace.locked(lambda store: _changed_files(store, folder, authors))

    def build() -> T:
        (place := workspace.home / "publishing").mkdir(exist_ok=True)
        with temporary_tree(place) as scratch:
            work = WorkCommit(
                folder, GitAuthor(caller["username"], caller["email"], caller["is_operator"]), scratch
            )
            work.add(files)
            if not is_managed(folder):  # in a folder that Retinue made, nobody else is at work
                work.mixed |= {work.repository.prefix + path for path in uncertain}
            return use(work)

    return await on_user_thread(build)


def _changed_files(store: Store, folder: Folder, authors: list[str]) -> tuple[list[ChangedFile], list[str]]:
    """The authors' net changes, and the paths of those whose author is uncertain."""
    files, uncertain, room = [], [], LARGEST_WORK

    def state_of(path: str, version: str) -> FileState:
        nonlocal room
        content = store.content(version)
        if content is None and (status := folder.stat(path)) and describes(version, status):
            content = folder.read(path, room + 1)  # it was too large to keep, and is still there
        if (room := room - len(content or b"")) < 0:
            raise WorkspaceError(TOO_LARGE)
        return None if not version or content is None else (mode_of(version), content)

    for net in patches.net_files(store, authors):
        before, after = state_of(net.path, net.before), state_of(net.path, net.after)
        if net.after and not after:
            raise WorkspaceError(f"{shown(net.path)} was too large to keep, and has changed since.")
        files.append(ChangedFile(net.path, before, after))
        if net.uncertain or (net.before and not before):
            uncertain.append(net.path)
    return files, uncertain


def _preview(work: WorkCommit) -> WorkPreview:
    patch = work.git(
        "diff-tree", "-r", "-p", "--no-renames", "--no-ext-diff", "--no-textconv", work.base, work.tree
    )
    diffs = iter(
        re.split(rb"^diff --git ", patch[:MOST_DIFF], flags=re.M)[1 : -1 if len(patch) > MOST_DIFF else None]
    )
    files: list[PublishedFile] = []
    for path, (old, new) in work.differences(work.base, work.tree).items():
        if old and new and old[0][:2] != new[0][:2]:
            next(diffs, b"")  # git shows a file that becomes a symlink as a deletion, and then a new file
        hunks = next(diffs, b"").partition(b"\n@@ ")[2]
        files.append(
            {
                "path": shown(path),
                "type": "MODIFIED" if old and new else "CREATED" if new else "DELETED",
                "diff": f"@@ {hunks.decode(errors='replace')}" if hunks else "",
                "uncertain": path in work.mixed,
            }
        )
    query = (
        f"--max-count={MOST_COMMITS}",
        "--no-commit-header",
        "--format=%s",
        work.head,
        "--not",
        "--remotes",
    )
    origin = configuration_of(work.own, work.repository.common).last(b"remote.origin.url")
    return {
        "tree": work.tree,
        "branch": branch_of(work.folder),
        "origin": without_credentials([(b"url", origin.value)])[0][1].decode(errors="replace")
        if origin
        else "",
        "files": files,
        "commits": work.text("rev-list", *query).splitlines() if work.head else [],
        "left_out": list(map(shown, work.left_out)),
    }


def _pack(work: WorkCommit, message: str, known: list[str]) -> PackedWork:
    if not (commit := work.commit(message)):
        raise WorkspaceError("There is nothing to publish: the session has changed no file.")
    found = work.text(
        "cat-file", "--batch-check=%(objectname)", input="".join(f"{c}\n" for c in known).encode()
    )
    # Git adds a word to each id that it does not have.
    revisions = "".join([f"{commit}\n", *(f"^{line}\n" for line in found.splitlines() if " " not in line)])
    name = work.text("pack-objects", "--quiet", "--revs", f"{work.scratch}/work", input=revisions.encode())
    pack, large_files = Path(f"{work.scratch}/work-{name}.pack"), work.large_files(revisions.encode())
    if sum(map(os.path.getsize, [str(pack), *large_files.values()])) > LARGEST_WORK:
        raise WorkspaceError(TOO_LARGE)
    machine = Folder("/", "/")
    return {
        "tree": work.tree,
        "commit": commit,
        "head": work.head,
        "is_new": bool(work.git("rev-list", "--max-count=1", "--stdin", input=revisions.encode())),
        "pack": base64.b64encode(machine.read(str(pack)[1:], LARGEST_WORK)).decode(),
        "large_files": {
            oid: base64.b64encode(machine.read(path[1:], LARGEST_WORK)).decode()
            for oid, path in large_files.items()
        },
    }
