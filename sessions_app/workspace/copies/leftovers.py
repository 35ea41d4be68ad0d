"""What an agent leaves in its copy besides its work: commits, and files that git ignores."""

import os
from contextlib import suppress
from posixpath import basename, dirname

from sessions_app.workspace.files.copy_folder import CopyFolder
from sessions_app.workspace.files.folder import Folder, parents, shown
from sessions_app.workspace.files.trees import remove_tree
from sessions_app.workspace.types import WorkspaceError

from . import branches, making
from .copy_work import CopyWork
from .handles import Copy

MOST_NAMED = 20
DEPENDENCIES = {"node_modules", ".venv", "venv", ".tox", ".nox", "site-packages"}
CACHES = {"__pycache__", ".cache", ".vite", ".vite-temp", ".hypothesis", ".eslintcache", ".DS_Store"}
CACHE_TAG = "CACHEDIR.TAG"  # by which pytest, mypy, ruff, cargo and others mark what they can rebuild


def listed(paths: set[str] | list[str]) -> str:
    more = f" and {len(paths) - MOST_NAMED:,} more" * (len(paths) > MOST_NAMED)
    return ", ".join(map(shown, sorted(paths)[:MOST_NAMED])) + more


def set_aside(work: CopyWork) -> None:
    """Put its commits on branches and its ignored output in the data folder, and add notes to the record."""
    copy, folder, notes = work.copy, work.copy.folder(), []
    if work.commits.base != work.start.facts["commit"]:
        notes.append("It checked out another commit. Only what it changed on top of that counts as its work.")
    repositories = []
    try:
        if kept := branches.keep_commits(work):
            notes.append(f"Its own commits are on the git branch{'es' * (len(kept) > 1)} {', '.join(kept)}.")
    except WorkspaceError as error:
        repositories = [".git"]
        notes.append(
            f"Its own commits could not be put on a branch ({error}). They are in {copy.output}/.git."
        )
    installed, output = _sorted_out(work, folder)
    if installed:
        notes.append(f"What it installed is not merged, so install it again if need be: {listed(installed)}.")
    if output:
        notes.append(
            f"Files that git ignores are not merged: {listed(output)}. "
            f"They are kept in {copy.output}, and a follow-up to it has them again."
        )
    outermost = {next(filter(work.ignored_folders.__contains__, parents(path)), path) for path in output}
    record = copy.record()
    if notes:
        notes = list(dict.fromkeys(record["notes"] + notes))
        copy.update_record(notes=notes, output=sorted(outermost.union(record["output"])))
    for path in outermost:
        stack, inner = folder.stack_at(path)
        _move(stack.layers[0], inner, _output_folder(copy, path), path)
    for path in repositories:
        remove_tree(copy.output / path)
        _move(Folder(f"{copy.home}/tree", ""), path, _output_folder(copy, path), path)


def restore(copy: Copy) -> None:
    """Give a new copy the ignored output of the one before it."""
    folder = copy.folder()
    for path in (output := copy.record()["output"]):
        making.add_folders(folder, parents(path))
        stack, inner = folder.stack_at(path)
        stack.raise_folder(dirname(inner))
        if stack.layers[0].stat(inner):
            remove_tree(f"{stack.layers[0].path}/{inner}")
        _move(Folder(str(copy.output), ""), path, stack.layers[0], inner)
    if output:
        copy.update_record(output=[])


def _sorted_out(work: CopyWork, folder: CopyFolder) -> tuple[set[str], set[str]]:
    """The folders of dependencies that it changed, and its other ignored files. Caches are in neither."""
    installed, output = set(), set()
    above = {parent for path in work.ignored for parent in parents(path)}
    dependencies = {path for path in above if basename(path) in DEPENDENCIES}
    tagged = {path for path in above if path.count("/") < 4 and folder.stat(f"{path}/{CACHE_TAG}")}
    for path in work.ignored:
        if not CACHES.isdisjoint(path.split("/")) or (work.nested_repository_of(path) and "/.git/" in path):
            continue
        if inside := next(filter(dependencies.__contains__, parents(path)), None):
            installed.add(inside)
        elif tagged.isdisjoint(parents(path)):
            output.add(path)
    return installed, output


def _output_folder(copy: Copy, path: str) -> Folder:
    """The folder for its output, with the folders above `path` made."""
    copy.output.mkdir(parents=True, exist_ok=True)
    output = Folder(str(copy.output), "")
    for parent in parents(path):
        output.put(parent, 0o40700, b"")
    return output


def _move(source: Folder, path: str, target: Folder, to: str) -> None:
    with suppress(FileNotFoundError), source.inside(dirname(path)) as old, target.inside(dirname(to)) as new:
        os.rename(basename(path), basename(to), src_dir_fd=old, dst_dir_fd=new)
