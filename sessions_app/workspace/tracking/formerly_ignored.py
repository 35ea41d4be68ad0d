"""Keeping an ignored file out of diffs after agents have moved it from under its rule, or removed that."""

from collections.abc import Callable
from functools import cache, partial

from sessions_app.workspace.files.versions import digest, digest_of
from sessions_app.workspace.git.ignores import Ignores

from . import edit_log
from .edit_log import Edit
from .store import Store


def still_ignored(
    store: Store, edits: list[Edit], ignores: Callable[[dict[str, bytes]], Ignores]
) -> list[Edit]:
    """Mark new edits as ignored if they change or move a file that git ignored until their family acted.

    `ignores` gives the workspace's rules, with these contents in place of its .gitignore files'.
    """

    @cache
    def first_rules(author: str) -> Ignores | None:
        changed = _rules_before(store, author)
        return ignores(changed) if changed else None

    marks = {
        path: mark
        for path, (first, *_) in edit_log.by_path(edits).items()
        if first.before
        and not (first.ignored or first.copy)
        and (mark := _mark_of(store, first, first_rules(first.author)))
    }
    removed = {(edit.key, digest_of(edit.before)) for edit in edits if edit.path in marks and not edit.after}

    def marked(edit: Edit) -> Edit:
        name = digest_of(edit.after)
        if not edit.before and name not in ("", digest(b"")) and (edit.key, name) in removed:
            marks[edit.path] = edit.ignored or edit.path
            edit = edit._replace(moved=True)
        return edit._replace(ignored=edit.ignored or marks.get(edit.path, ""))

    return list(map(marked, edits)) if marks else edits


def _family_of(store: Store, author: str) -> str:
    return edit_log.standing_of(store, author).family or author


def _rules_before(store: Store, author: str) -> dict[str, bytes]:
    """Return what each .gitignore that the author's family has changed held before that, by path."""
    family_of = cache(partial(_family_of, store))
    own = (edit for edit in edit_log.of_ignore_rules(store) if family_of(edit.author) == family_of(author))
    return {path: store.content(edits[0].before) or b"" for path, edits in edit_log.by_path(own).items()}


def _mark_of(store: Store, edit: Edit, first_rules: Ignores | None) -> str:
    """Return the `ignored` of the move that brought the edit's file to its path, or of its former rule."""
    for earlier in reversed(history := edit_log.of_path(store, edit.path)):
        if not earlier.after:
            break
        if earlier.moved:
            is_own = _family_of(store, earlier.author) == _family_of(store, edit.author)
            return earlier.ignored if is_own else ""
    if not (first_rules and all(earlier.ignored for earlier in history)):  # or it is in a diff already
        return ""
    # The rule for a whole folder, such as dist/, is removed so that what is built there can be committed.
    return edit.path if first_rules.outermost(edit.path, False) == edit.path else ""
