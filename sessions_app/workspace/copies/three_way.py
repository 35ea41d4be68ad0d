"""Merging a copy's work with a folder, as `git merge` would. Nothing here writes to that folder."""

import re
import stat
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from posixpath import join

from sessions_app.workspace.files.editing import printable
from sessions_app.workspace.files.folder import Folder, parents
from sessions_app.workspace.tracking.plans import NEW_FILE

from . import raw_trees
from .copy_work import CopyWork
from .file_versions import Difference, FileVersion, are_same, is_folder_at, version_at
from .git_view import GitView, split_nul
from .raw_trees import SCRATCH_REFS, Tree

OURS, THEIRS = "workspace", "subagent"  # as conflict markers name them
MOST_HUNK_CHARACTERS = 12_000
MERGE = f"""
git update-ref refs/{OURS} {SCRATCH_REFS}/{OURS}; git update-ref refs/{THEIRS} {SCRATCH_REFS}/{THEIRS}
git -c core.warnAmbiguousRefs=false merge-tree --write-tree -z --name-only --messages {OURS} {THEIRS} ||
    [ $? = 1 ]
"""
DIFF_HEADER = re.compile(r"^(diff --git .*\n)(?:(?!@@|diff --git ).*\n)*", re.MULTILINE)
MODES = {"100644": NEW_FILE, "100755": NEW_FILE | (NEW_FILE & 0o444) >> 2, "120000": stat.S_IFLNK | 0o777}


@dataclass
class Merged:
    """What the folder would have to change. A conflicted file is as git would leave it."""

    files: dict[str, Difference]
    made_folders: set[str]
    removed_folders: set[str]
    conflicts: list[str] = field(default_factory=list)
    hunks: str = ""


def merge(work: CopyWork, ours: Folder, our_files: Callable[[], set[str]]) -> Merged:
    """`our_files` lists all that git does not ignore in `ours`. It is called only if a rename is possible."""
    current = {path: version_at(ours, path) for path in work.files}
    merged = Merged({}, work.made_folders, work.removed_folders)
    paths, occupied = set(work.files), set[str]()
    if _may_involve_renames(work, ours, current):
        then, now = work.start.source_files(), our_files()
        paths |= then ^ now
        above = {folder for path in paths for folder in parents(path)}
        occupied = above & {folder for path in now - paths for folder in parents(path)}
        current |= {path: version_at(ours, path) for path in paths - work.files.keys()}
    elif all(are_same(before, current[path]) for path, (before, _) in work.files.items()):
        merged.files = {path: (current[path], after) for path, (_, after) in work.files.items()}
        return merged
    base = {path: version_at(work.start.files, path) for path in paths - work.files.keys()}
    theirs = base | {path: after for path, (_, after) in work.files.items()}
    base |= {path: before for path, (before, _) in work.files.items()}
    view = work.copy.git(work.scratch, ours)
    raw_trees.store(view, base, {OURS: current, THEIRS: theirs}, occupied)
    tree, *fields = split_nul(view.run(MERGE))
    end = fields.index("") if "" in fields else len(fields)
    merged.files = _changes(view, work, tree, current, theirs)
    # Git has put the files where they belong, in a folder that may have been renamed.
    merged.made_folders = work.made_folders - {folder for path in work.files for folder in parents(path)}
    conflicted, messages = _conflicts(fields[:end], fields[end + 1 :])
    merged.conflicts = sorted({name.removeprefix(view.repository.prefix) for name in conflicted})
    if conflicted:
        script = f'tree=$1; shift; git --literal-pathspecs diff-tree -p --no-color {OURS} "$tree" -- "$@"'
        diff = view.run(script, tree, *conflicted[:100]).decode(errors="replace")
        merged.hunks = _shortened(printable("".join(messages) + DIFF_HEADER.sub(r"\1", diff)))
    return merged


def _may_involve_renames(work: CopyWork, ours: Folder, current: Tree) -> bool:
    """Whether either side may have moved a file or folder that the other has worked on."""
    new_in = set()
    for path, (before, after) in work.files.items():
        if not after or (before and not current[path]) or is_folder_at(ours, path):
            return True
        if not before:
            if any(version_at(ours, folder) for folder in parents(path)):
                return True
            new_in.add(next((f for f in parents(path)[::-1] if is_folder_at(work.start.files, f)), ""))
    return not all(_is_still_there(work, ours, folder) for folder in new_in - {""})


def _is_still_there(work: CopyWork, ours: Folder, folder: str) -> bool:
    """A folder that still has one of its files has not been renamed."""
    paths = (join(folder, name) for name in work.start.files.entries(folder))
    return any(not work.start.ignores(path) and version_at(ours, path) for path in paths)


def _conflicts(named: list[str], fields: list[str]) -> tuple[list[str], list[str]]:
    """The conflicted paths and git's messages on them. Each message is a count, paths, a type and a text."""
    paths, messages = list(named), []
    while fields:
        count = int(fields[0])
        if fields[count + 1].startswith("CONFLICT"):
            messages.append(fields[count + 2])
            paths += [] if named else fields[1:2]  # a conflict between folders has no file of its own
        fields = fields[count + 3 :]
    return paths, messages


def _changes(view: GitView, work: CopyWork, tree: str, ours: Tree, theirs: Tree) -> dict[str, Difference]:
    fields = split_nul(view.run(f'git diff-tree -r -z --no-renames {OURS} "$1"', tree))
    entries = {
        name.removeprefix(view.repository.prefix): details.split()
        for details, name in zip(fields[::2], fields[1::2], strict=True)
    }
    blobs = raw_trees.read_blobs(view, [entry[3] for entry in entries.values() if entry[4] != "D"])
    large = {each.content: each for each in (*ours.values(), *theirs.values()) if each and each.is_large}
    results = Folder(tempfile.mkdtemp(dir=work.scratch), "")
    changes: dict[str, Difference] = {}
    for number, (path, (_, mode, _, blob, action)) in enumerate(entries.items()):
        after = None
        if action != "D":
            content, own = blobs[blob], theirs.get(path)
            full_mode = own.mode if own and own.git_mode == mode.encode() else MODES[mode]
            if found := large.get(content):
                after = FileVersion(found.folder, found.path, full_mode, found.size)
            else:
                results.put(str(number), full_mode | stat.S_IRUSR, content)
                after = FileVersion(results, str(number), full_mode, len(content))
        changes[path] = (ours.get(path), after)
    return changes


def _shortened(text: str) -> str:
    return text if len(text) <= MOST_HUNK_CHARACTERS else f"{text[:MOST_HUNK_CHARACTERS]}\n[Cut.]"
