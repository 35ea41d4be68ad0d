"""Handing out work that has not been merged."""

import shlex
from contextlib import suppress

from sessions_app.workspace.files.folder import shown
from sessions_app.workspace.files.versions import ABSENT, digest
from sessions_app.workspace.tracking import net_changes
from sessions_app.workspace.tracking.patches import quoted
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.changes import Change

from . import branches, copy_work, making, old_copies, raw_trees, starts
from .copy_work import CopyWork
from .file_versions import FileVersion
from .handles import Copy
from .raw_trees import SCRATCH_REFS

MOST_DIFF_CHARACTERS = 1 << 20  # in all, as the copy's record holds them
DIFF = f"git diff-tree -r -p --binary --full-index --no-renames {SCRATCH_REFS}/base {SCRATCH_REFS}/work"


def changes(store: Store, work: CopyWork, author: str) -> list[Change]:
    """The work, file by file, for the list of changes."""

    def kept(version: FileVersion | None) -> str:
        if version and version.is_large:
            return store.capture(version.folder, version.path)
        return store.keep(version.mode, version.content) if version else ABSENT

    listed, room = [], MOST_DIFF_CHARACTERS
    for path, (before, after) in sorted(work.files.items()):
        found = net_changes.compare(store, [(kept(before), kept(after))])
        diff = net_changes.with_header(path, found.lines, created=not before, deleted=not after)
        fits = (room := room - len(diff)) >= 0
        listed.append(
            Change(
                author=author,
                path=shown(path),
                type=found.type,
                lines_added=found.added,
                lines_deleted=found.deleted,
                diff=diff if fits else "",
                uncertain=False,
                detail=found.detail if fits else "LARGE",
            )
        )
    return listed


def patch(copy: Copy) -> bytes:
    """The work as a patch on the files that it began from, with paths from the repository's top."""
    with copy.lock():
        making.finish_replacing(copy)
        old_copies.convert(copy, starts.last_begun(copy.state))
        if not copy.exists():
            return b""
        with copy.scratch() as scratch:
            return _patch_of(copy_work.find(copy, scratch))


def save_before_drop(copy: Copy) -> list[str]:
    """Save the work as a patch, unless its commit holds all of it. Gives notes on where it can be found."""
    commit = copy.record()["branch_commit"]
    notes = [f"Until git prunes it, the work is still the commit {commit}."] * bool(commit)
    with suppress(WorkspaceError, OSError), copy.scratch() as scratch:  # a damaged copy can still be dropped
        work = copy_work.find(copy, scratch)
        if work.files and (not commit or copy.open_marker.exists() or branches.not_for_a_branch(work)):
            content = _patch_of(work)
            copy.output.mkdir(parents=True, exist_ok=True)
            (file := copy.output / f"dropped-{digest(content)[:8]}.patch").write_bytes(content)
            notes = [
                f"Until its session is deleted, `git apply {shlex.quote(str(file))}` brings the work back."
            ]
    return notes


def _patch_of(work: CopyWork) -> bytes:
    files, view = work.files, work.copy.git(work.scratch)
    large = {path for path, sides in files.items() if any(side and side.is_large for side in sides)}
    before, after = ({path: files[path][side] for path in files.keys() - large} for side in (0, 1))
    raw_trees.store(view, before, {"work": after}, set())
    notes = (b"Left out, as it is too large: %s\n" % quoted(path) for path in sorted(large))
    return b"".join(notes) + view.run(DIFF)
