"""Starts: the workspace's files frozen at one moment, for copies to share.

A start is one layer with every file, or a small layer of differences on top of such a one. No layer is ever
written again, so ignored dependencies can be hard links to the user's files. A start lasts while it is the
latest, or a copy's link leads to it.
"""

import functools
import json
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path

from typing_extensions import TypedDict

from sessions_app.workspace.files.folder import Folder, parents
from sessions_app.workspace.files.layers import LayerStack
from sessions_app.workspace.files.trees import remove_tree
from sessions_app.workspace.git.repositories import Repository, repository_of
from sessions_app.workspace.sandbox import bubblewrap, overlays
from sessions_app.workspace.types import WorkspaceError

from . import start_layers, start_repository
from .listings import Stamps, WorkspaceListing
from .lock_files import locked, save_json


class StartFacts(TypedDict):
    """A start's `facts.json`."""

    base: str  # the start whose layer is below this one's, if any
    signature: str  # of the repository
    head: str  # the user's commit, if they have one
    commit: str  # where copies begin: `head`, or a commit of the uncommitted work on top of it
    refs: dict[str, str]
    ignored: list[str]  # the outermost paths that git ignores
    large: list[str]  # the ignored folders that a filled copy goes on sharing
    left_out: list[str]  # ignored folders that were too large


class CopyStart:
    def __init__(self, path: Path) -> None:
        self.path = Path(os.path.realpath(path))
        self.facts: StartFacts = json.loads((self.path / "facts.json").read_bytes())
        names = [self.path.name, *filter(None, [self.facts["base"]])]
        self.layers = [f"{self.path.parent}/{name}/files" for name in names]
        self.files = LayerStack(self.layers)

    @cached_property
    def stamps(self) -> Stamps:
        if not self.facts["base"]:
            return _stored_stamps(self.path)
        both = _stored_stamps(self.path.parent / self.facts["base"]) | _stored_stamps(self.path)
        return {path: stamp for path, stamp in both.items() if stamp != start_layers.REMOVED}

    @cached_property
    def ignored(self) -> frozenset[str]:
        return frozenset(self.facts["ignored"])

    def ignores(self, path: str) -> bool:
        return not self.ignored.isdisjoint((*parents(path), path))

    def branch_for(self, copy: str) -> str:
        """The branch on which a copy begins. Git allows none below another's name."""
        return f"retinue{'-' if 'refs/heads/retinue' in self.facts['refs'] else '/'}{copy}"

    def source_files(self) -> set[str]:
        """The files and symlinks that git does not ignore."""
        large = tuple(f"{path}/" for path in self.facts["large"])
        files = (path for path, stamp in self.stamps.items() if stamp >= 0 and not path.startswith(large))
        return {path for path in files if not self.ignores(path)}


@functools.lru_cache(8)
def _stored_stamps(start: Path) -> Stamps:
    return json.loads((start / "stamps.json").read_bytes())


def repository_for(folder: Folder) -> Repository:
    if repository := repository_of(folder):
        return repository
    raise WorkspaceError("Isolation needs a git repository, and this workspace is not in one. Leave it out.")


def has_overlays(home: Path) -> bool:
    return bubblewrap.is_available() and overlays.can_overlay(str(bubblewrap.program()), home.parent)


def lock_of(home: Path) -> Path:
    """Held to take a start and to land a merge, so that no start has half of a merge."""
    return home / "starts.lock"


def last_begun(home: Path) -> str:
    """Name the latest look at the workspace, even an unfinished one. Any that follows it begins after now."""
    return _target_of(home / "starts/begun")


def take(folder: Folder, home: Path, link: Path, newer_than: str) -> CopyStart:
    """Give a start that is as recent as a look after the one named. Those who wait together share one look.

    It is kept while `link` leads to it.
    """
    starts, repository, unused = home / "starts", repository_for(folder), []
    with locked(lock_of(home)):
        starts.mkdir(exist_ok=True)
        start = CopyStart(starts / "latest") if (starts / "latest").exists() else None
        if not start or _target_of(starts / "finished") == newer_than or _was_interrupted(starts):
            name = secrets.token_hex(8)
            point(starts / "begun", name)
            signature = f"{start_repository.signature(repository)} {has_overlays(home)}"
            if not start or not _is_current(start, folder, signature):
                start = _freeze(starts / name, folder, repository, start, signature)
                point(starts / "latest", name)
                unused = list(_unused(starts))
            point(starts / "finished", name)
        point(link, os.path.relpath(start.path, link.parent))
    for path in unused:
        remove_tree(path)
    return start


def _target_of(link: Path) -> str:
    with suppress(FileNotFoundError):
        return os.readlink(link)
    return ""


def _was_interrupted(starts: Path) -> bool:
    return _target_of(starts / "begun") != _target_of(starts / "finished")


def _is_current(start: CopyStart, folder: Folder, signature: str) -> bool:
    if start.facts["signature"] != signature:
        return False
    listing = WorkspaceListing(folder, lambda path: set() if path else set(start.ignored))
    for path in start.facts["left_out"]:
        listing.ignored_folders.pop(path, None)
    return listing.all_stamps() == start.stamps


def clear_away(home: Path) -> None:
    """Remove every start that no copy holds. The latest too, as it has the user's files and secrets."""
    if (starts := home / "starts").exists():
        with locked(lock_of(home)):
            if not any(home.glob("private/*/start")):
                (starts / "latest").unlink(missing_ok=True)
            unused = list(_unused(starts))
        for path in unused:
            remove_tree(path)


def point(link: Path, target: str) -> None:
    staged = link.with_name(f"{link.name}.new")
    staged.unlink(missing_ok=True)
    staged.symlink_to(target)
    os.replace(staged, link)


def _unused(starts: Path) -> Iterator[Path]:
    """Needs the lock. Nothing can come to use these, so they may be removed without it."""
    used, links = {"latest", "begun", "finished"}, [starts / "latest", *starts.parent.glob("private/*/start")]
    for name in {os.path.basename(os.path.realpath(link)) for link in links}:
        with suppress(FileNotFoundError):
            used |= {name, CopyStart(starts / name).facts["base"]}
    return (starts / name for name in os.listdir(starts) if name not in used)


def _freeze(
    path: Path, folder: Folder, repository: Repository, latest: CopyStart | None, signature: str
) -> CopyStart:
    refs = start_repository.refs_of(repository.top)
    view = start_repository.build(path, folder, repository, refs)
    listing = WorkspaceListing(folder, partial(start_repository.ignored_in, view))
    can_stack = has_overlays(path.parents[1])
    base = latest and CopyStart(path.parent / (latest.facts["base"] or latest.path.name))
    layer = start_layers.LayerBuilder(
        path / "files", listing, (latest.stamps, latest.files) if latest else None
    )
    stamps, is_stacked = layer.build(base.stamps if base and can_stack else None, shares=can_stack)
    # Hashing the user's large untracked files would hold up every start. Git in a copy ignores them.
    rules = [start_repository.literal_rule(repository.prefix + name) for name in listing.large_files]
    start_repository.exclude(view.git_folder, rules)
    facts = StartFacts(
        base=base.path.name if base and is_stacked else "",
        signature=signature,
        head=refs.head,
        commit=start_repository.commit_uncommitted(view, refs.head),
        refs=refs.by_name,
        ignored=sorted(listing.ignored),
        large=layer.large_folders(),
        left_out=listing.left_out,
    )
    save_json(path / "stamps.json", stamps)
    save_json(path / "facts.json", facts)
    return CopyStart(path)
