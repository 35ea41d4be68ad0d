"""The net of an author's edits to a path, and of its family's, as people and models are told it."""

import os
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sessions_app.workspace.files import diffs
from sessions_app.workspace.files.editing import printable
from sessions_app.workspace.files.encodings import encoding_of
from sessions_app.workspace.files.folder import shown
from sessions_app.workspace.files.versions import (
    ABSENT,
    LARGEST_DIFFED,
    LARGEST_MERGED,
    NOT_KEPT,
    as_file,
    digest_of,
    is_unread,
)
from sessions_app.workspace.git.inner_paths import git_folder_of, is_main_head
from sessions_app.workspace.types.changes import Change, ChangeDetail, ChangeType

from . import edit_log
from .edit_log import Edit, Step
from .store import Store

MOST_DIFF_CHARACTERS = 8 << 20  # in one call's changes


class Comparison(NamedTuple):
    type: ChangeType = "NONE"
    added: int = 0
    deleted: int = 0
    lines: Sequence[str] = ()
    detail: ChangeDetail = ""


def changes_of(store: Store, key: str) -> list[Change]:
    """Return the net change to each file that this call touched."""
    return net_changes(store, edit_log.select(store, "key = ?", key))


def net_changes(store: Store, edits: Iterable[Edit]) -> list[Change]:
    """Return the net change of each of these edits' authors to its path, where there may be one to tell."""
    changes, room = [], MOST_DIFF_CHARACTERS
    families: dict[str, set[str]] = {}
    for author, path in sorted({(edit.author, edit.path) for edit in edits if _may_be_listed(edit)}):
        if author not in families:
            families[author] = _family_of(store, author)
        if change := _net_change(store, author, families[author], path):
            if len(change["diff"]) > room:
                change["diff"], change["detail"] = "", "LARGE"
            room -= len(change["diff"])
            changes.append(change)
    return changes


def _may_be_listed(edit: Edit) -> bool:
    if edit.ignored and git_folder_of(edit.path):
        return is_main_head(edit.path) or edit.is_overflow
    return bool(as_file(edit.before) or as_file(edit.after))


def _family_of(store: Store, author: str) -> set[str]:
    query = "SELECT author FROM authors WHERE family = (SELECT family FROM authors WHERE author = ?)"
    return {row[0] for row in store.sql(query, [author])}


def _net_change(store: Store, author: str, family: set[str], path: str) -> Change | None:
    history = edit_log.select(store, "path = ?", os.fsencode(path))
    own = [edit for edit in history if edit.author == author]
    steps = net_steps(store, own)
    found = compare(store, steps) if steps else _loss_among(store, own)
    is_hidden = all(edit.ignored for edit in own) if own else git_folder_of(path)
    if found.type == "NONE" and is_hidden and not (own and own[0].before and git_folder_of(path)):
        return None  # a removed repository has been listed, so its return must be told
    change: Change = {
        "author": author,
        "path": shown(git_folder_of(path) or path.rstrip("/")),
        "type": found.type,
        "lines_added": found.added,
        "lines_deleted": found.deleted,
        "diff": with_header(
            path, found.lines, created=found.type == "CREATED", deleted=found.type == "DELETED"
        ),
        "uncertain": found.type != "NONE" and any(edit.uncertain for edit in own),
        "detail": found.detail,
    }
    if family and not any(edit.copy for edit in own):
        shared = [edit for edit in history if edit.author in family and not edit.copy]
        if shared != own or len(steps) > 1:
            step = net_step(store, shared)
            found = compare(store, [step]) if step else _loss_among(store, shared)
        change["family"] = {
            "type": found.type,
            "lines_added": found.added,
            "lines_deleted": found.deleted,
            "as_of": time.time_ns(),
        }
    return change


def _loss_among(store: Store, edits: Sequence[Edit]) -> Comparison:
    """Describe one ignored path's edits if they removed a repository, or destroyed what was not kept."""
    if not edits or not edits[0].ignored or edits[0].moved:
        return Comparison()
    first, last = edits[0], edits[-1]
    kind: ChangeType = "MODIFIED" if last.after else "DELETED"
    if first.is_overflow:
        is_lost = any(edit.after == NOT_KEPT for edit in edits)
    elif git_folder_of(first.path):
        return Comparison(kind, detail="REPOSITORY") if first.before and not last.after else Comparison()
    else:
        is_lost = digest_of(first.before) != digest_of(last.after) and not store.has(first.before)
    return Comparison(kind, detail="NOT_KEPT") if is_lost else Comparison()


def net_steps(store: Store, edits: Sequence[Edit]) -> list[Step]:
    """Return one file's edits with others' left out: one step, unless they build on what others wrote."""
    steps: list[Step] = []
    for before, after in _visible_runs(edits):
        merged = store.merge(before, steps[-1][1], after) if steps else None
        steps.append((before, after) if merged is None else (steps.pop()[0], merged))
    steps = [
        (as_file(before), as_file(after)) for before, after in steps if as_file(before) != as_file(after)
    ]
    return steps if steps and (steps[0][0] or steps[-1][1]) else []


def net_step(store: Store, edits: Sequence[Edit]) -> Step | None:
    """Return one file's edits as a single step. Work that builds on others' lines takes those along."""
    if not (steps := net_steps(store, edits)):
        return None
    before, after = steps[0][0], steps[0][1] if len(steps) == 1 else as_file(_visible_runs(edits)[-1][1])
    return (before, after) if before != after else None


def _visible_runs(edits: Sequence[Edit]) -> list[Step]:
    """Leave out what commands did to an ignored file, except for removing one that a file tool wrote."""
    visible = [edit for edit in edits if not edit.ignored]
    if visible and edits[-1].ignored and not edits[-1].after:
        visible.append(edits[-1]._replace(before=visible[-1].after, after=ABSENT))
    return edit_log.runs(visible)


def compare(store: Store, steps: list[Step]) -> Comparison:
    first, last = steps[0][0], steps[-1][1]
    kind: ChangeType = "CREATED" if not first else "MODIFIED" if last else "DELETED"
    if all(digest_of(before) == digest_of(after) for before, after in steps):
        return Comparison(kind, detail="MODE")
    if not store.has(first):
        return Comparison(kind, detail="NOT_KEPT")
    if is_unread(first) or is_unread(last) or not store.has(last):
        return Comparison(kind, detail="NOT_IN_PATCH")
    lines: list[str] = []
    is_long = False
    for step in steps:
        before, after = (store.content(version, LARGEST_MERGED) for version in step)
        if before is None or after is None:
            return Comparison(kind, detail="LARGE")
        if (more := diff_lines(before, after)) is None:
            return Comparison(kind, detail="BINARY")
        lines += more
        is_long |= max(len(before), len(after)) > LARGEST_DIFFED
    added, deleted = (sum(line[0] == mark for line in lines) for mark in "+-")
    return Comparison(kind, added, deleted, () if is_long else lines, "LARGE" if is_long else "")


def diff_lines(before: bytes, after: bytes) -> list[str] | None:
    """Return a diff for people to read, or None for a binary file."""
    texts = []
    for content in (before, after):
        if not (encoding := encoding_of(content)):
            return None
        texts.append(printable(content.decode(encoding.codec, "backslashreplace")).encode())
    return [line.decode() for line in diffs.unified(*texts)]


def with_header(path: str, lines: Sequence[str], *, created: bool, deleted: bool = False) -> str:
    name = shown(path).replace("\n", "\\n")
    old, new = "/dev/null" if created else f"a/{name}", "/dev/null" if deleted else f"b/{name}"
    return "".join([f"--- {old}\n+++ {new}\n", *lines]) if lines else ""
