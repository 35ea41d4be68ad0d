"""Who changed what: every edit in order, and an author's net change to a path."""

import os
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from sessions_app.workspace.files import diffs
from sessions_app.workspace.files.editing import encoding_of, printable
from sessions_app.workspace.files.folder import shown
from sessions_app.workspace.files.versions import LARGEST_DIFFED, as_file
from sessions_app.workspace.types.changes import Change

from .store import Store

MOST_DIFF_CHARACTERS = 8 << 20  # in one call's changes

Step = tuple[str, str]  # the versions before and after


class Edit(NamedTuple):
    id: int | None  # None until it is recorded
    copy: str
    author: str
    key: str
    path: str
    before: str
    after: str
    uncertain: bool = False


def record(store: Store, edits: Iterable[Edit]) -> None:
    for edit in edits:
        if edit.id is None:
            edit = _absorbing_last(store, edit)
        store.sql(
            "REPLACE INTO edits VALUES (?, ?, ?, ?, ?, ?, ?, ?)",
            (*edit[:4], os.fsencode(edit.path), *edit[5:]),
        )


def _absorbing_last(store: Store, edit: Edit) -> Edit:
    """Join it to the author's edit that it follows on from, so that the content between need not be kept."""
    earlier = select(
        store, "author = ? AND path = ? AND copy = ?", edit.author, os.fsencode(edit.path), edit.copy
    )
    if (
        not earlier
        or (last := earlier[-1]).after != edit.before
        or not (as_file(last.before) or as_file(edit.after))
    ):
        return edit
    store.sql("DELETE FROM edits WHERE id = ?", [last.id])
    return edit._replace(before=last.before, uncertain=edit.uncertain or last.uncertain)


def forget(store: Store, author: str) -> None:
    store.sql("DELETE FROM edits WHERE author = ?", [author])


def select(store: Store, condition: str, *values: str | bytes) -> list[Edit]:
    rows = store.sql(f"SELECT * FROM edits WHERE {condition} ORDER BY id", values)
    return [Edit._make((*row[:4], os.fsdecode(row[4]), *row[5:])) for row in rows]


def by_path(edits: Iterable[Edit]) -> dict[str, list[Edit]]:
    grouped: dict[str, list[Edit]] = {}
    for edit in edits:
        grouped.setdefault(edit.path, []).append(edit)
    return grouped


def runs(edits: Sequence[Edit]) -> list[Step]:
    """One path's edits, joined wherever nobody else came between."""
    steps: list[Step] = []
    for edit in edits:
        follows = steps and steps[-1][1] == edit.before
        steps.append((steps.pop()[0] if follows else edit.before, edit.after))
    return [(before, after) for before, after in steps if before != after]


def net_steps(store: Store, edits: Sequence[Edit]) -> list[Step]:
    """One path's edits with others' left out: a single step, unless they build on what others wrote."""
    steps: list[Step] = []
    for before, after in runs(edits):
        merged = store.merge(before, steps[-1][1], after) if steps else None
        steps.append((before, after) if merged is None else (steps.pop()[0], merged))
    return [(as_file(before), as_file(after)) for before, after in steps if as_file(before) != as_file(after)]


def changes_of(store: Store, key: str) -> list[Change]:
    """The net change to each file that this call touched."""
    return net_changes(store, select(store, "key = ?", key))


def net_changes(store: Store, edits: Iterable[Edit]) -> list[Change]:
    files = {(edit.author, edit.path) for edit in edits if as_file(edit.before) or as_file(edit.after)}
    changes, room = [], MOST_DIFF_CHARACTERS
    for author, path in sorted(files):
        changes.append(change := _net_change(store, author, path))
        if len(change["diff"]) > room:
            change["diff"] = ""
        room -= len(change["diff"])
    return changes


def _net_change(store: Store, author: str, path: str) -> Change:
    edits = select(store, "author = ? AND path = ?", author, os.fsencode(path))
    steps = net_steps(store, edits)
    kind: Literal["CREATED", "MODIFIED", "DELETED", "NONE"] = "NONE"
    if steps and (steps[0][0] or steps[-1][1]):
        kind = "CREATED" if not steps[0][0] else "MODIFIED" if steps[-1][1] else "DELETED"
    else:
        steps = []
    lines: list[str] = []
    for step in steps:
        before, after = (store.content(version, LARGEST_DIFFED) for version in step)
        if before is not None and after is not None:
            lines += diff_lines(before, after)
    return {
        "author": author,
        "path": shown(path),
        "type": kind,
        "lines_added": sum(line[0] == "+" for line in lines),
        "lines_deleted": sum(line[0] == "-" for line in lines),
        "diff": with_header(path, lines, created=kind == "CREATED", deleted=kind == "DELETED"),
        "uncertain": bool(steps) and any(edit.uncertain for edit in edits),
    }


def diff_lines(before: bytes, after: bytes) -> list[str]:
    """A diff for people to read; nothing for a binary file."""
    texts = []
    for content in (before, after):
        if not (encoding := encoding_of(content)):
            return []
        texts.append(printable(content.decode(encoding.codec, "replace")).encode())
    return [line.decode() for line in diffs.unified(*texts)]


def with_header(path: str, lines: list[str], *, created: bool, deleted: bool = False) -> str:
    name = shown(path).replace("\n", "\\n")
    old, new = "/dev/null" if created else f"a/{name}", "/dev/null" if deleted else f"b/{name}"
    return "".join([f"--- {old}\n+++ {new}\n", *lines]) if lines else ""
