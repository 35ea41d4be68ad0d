"""Taking back edits to the files in a git folder. HEAD, refs and the index go back, and commits stay."""

import os
import re

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.files.versions import ABSENT, LARGEST_KEPT, as_file, mode_of
from sessions_app.workspace.git.index_file import merge_indexes
from sessions_app.workspace.git.inner_paths import is_index, is_log, object_name, ref_name

from . import edit_log
from .edit_log import Edit
from .store import Store


def target_of(
    store: Store, folder: Folder, path: str, now: str, own: list[Edit], repository_goes: bool
) -> str | None:
    """Return the version that the path should get, or None if someone has changed it since.

    `repository_goes` says that the edits made the git folder, or moved it here.
    """
    original = own[0].before
    if object_name(path):  # a later commit may need it, and a redo will
        return original or (ABSENT if repository_goes else now)
    if repository_goes and (is_index(path) or is_log(path)):
        return original
    if is_log(path) and not path.endswith("/stash") and _has_only_grown(store, original, now):
        return now  # its entries stop git from pruning the commits that are undone
    if "/refs/remotes/" in path and as_file(now) and not repository_goes:
        return now  # it says where the remote is, which no undo changes
    if not now and as_file(own[-1].after) and (packed := _packed_ref(folder, path)):
        # Someone's `git gc` has packed the ref since. A loose ref can cover that entry, but cannot remove it.
        if not as_file(original):
            return None
        now = store.keep(mode_of(own[-1].after), packed)
    for before, after in reversed(edit_log.runs(own)):
        if now in (before, after):
            now = before
        elif merged := _merged(store, path, after, now, before):
            now = merged
        else:
            return None
    return now


def _packed_ref(folder: Folder, path: str) -> bytes:
    """Return what `packed-refs` has for the ref at this path, as a loose ref would hold it, or nothing."""
    if not (name := ref_name(path)).startswith("refs/"):
        return b""
    packed = folder.read(f"{path.removesuffix(name)}packed-refs", LARGEST_KEPT)
    entry = re.search(rb"^(\w+) %s$" % re.escape(os.fsencode(name)), packed, re.MULTILINE)
    return entry[1] + b"\n" if entry else b""


def _has_only_grown(store: Store, original: str, now: str) -> bool:
    old, new = store.content(original), store.content(now)
    return bool(as_file(original)) and old is not None and new is not None and new.startswith(old)


def _merged(store: Store, path: str, base: str, ours: str, theirs: str) -> str | None:
    """Merge the files that hold many independent entries. Even `git status` rewrites the index."""
    if not is_index(path):
        return store.merge(base, ours, theirs) if path.endswith(("/packed-refs", "/config")) else None
    old, our, their = (store.content(side) for side in (base, ours, theirs))
    merged = None if old is None or not our or their is None else merge_indexes(old, our, their)
    return store.keep(mode_of(ours), merged) if merged else None
