"""What git takes for a repository's folder, and what an agent may change in one."""

import os
import re
from collections.abc import Iterator
from enum import Enum, auto
from posixpath import basename, dirname, join
from stat import S_ISDIR, S_ISREG
from typing import NamedTuple

from sessions_app.workspace.files.trees import walk

# Git needs no folder called .git: it accepts any folder with the right ones of these names in it.
SHAPE_NAMES = {"head", "commondir", "objects", "refs", "worktrees"}
MOST_LINKS = 40


class EntryKind(Enum):
    """What a file or folder is to git."""

    DATA = auto()  # may hold anything, as git never runs it or follows it
    SETTINGS = auto()
    GITFILE = auto()  # a file called .git, which names the real folder
    COMMONDIR = auto()
    ALTERNATES = auto()
    REBASE_STEPS = auto()
    MERGE_STRATEGY = auto()
    FORBIDDEN = auto()  # all that is not listed below, such as a hook


# The first match counts. Paths are in lower case, as some file systems ignore case.
_KINDS = {
    EntryKind.SETTINGS: r"config|config\.worktree|sequencer/opts",
    EntryKind.ALTERNATES: r"objects/info/alternates",
    EntryKind.REBASE_STEPS: r"rebase-merge/git-rebase-todo",
    EntryKind.MERGE_STRATEGY: r"rebase-(merge|apply)/strategy",
    EntryKind.DATA: r"""head | [a-z]+(_[a-z]+)+ | index | (index|sharedindex|packed-refs|gc)\.[^/]+
        | packed-refs | shallow | shallow_\w+ | description | gitdir | locked | hooks
        | t[a-z0-9]{6}  # with which `git init` tries out symlinks
        | [^/]+\.(lock|tmp|patch|diff|md|txt) | hooks/[^/]+\.sample | (hooks/)?[^/]+\.disabled(/.*)?
        | (objects|refs|reftable|logs|info|branches|rr-cache|rebase-merge|rebase-apply|sequencer)(/.*)?
        | (lfs|git-crypt|filter-repo)(/.*)?
        | (modules|worktrees)(/.*)?  # a folder in these is judged by itself once it has a repository's shape
    """,
}
_PATTERNS = {kind: re.compile(pattern, re.VERBOSE | re.DOTALL) for kind, pattern in _KINDS.items()}


def is_dot_git(path: str) -> bool:
    return basename(path).lower() == ".git"


def has_shape(path: str, adding: frozenset[str] = frozenset()) -> bool:
    """Whether git would take the folder for a repository's, once it holds the lower-case names `adding`."""

    def has(name: str) -> bool:
        return name.lower() in adding or exists(f"{path}/{name}")

    if has("HEAD"):
        return has("commondir") or (has("objects") and has("refs"))
    return has("worktrees") and has("objects") and has("refs")  # linked worktrees need no HEAD in it


def exists(path: str) -> bool:
    return os.access(path, os.F_OK, follow_symlinks=False)


def links_and_target(path: str) -> list[str]:
    """Each symlink that is followed on the way to `path`, and where it ends."""
    links: list[str] = []
    here, names = "/", path.split("/")
    while names and len(links) < MOST_LINKS:
        step = os.path.normpath(join(here, names.pop(0)))
        try:
            target = os.readlink(step)
        except (OSError, ValueError):
            here = step
            continue
        links.append(step)
        here, names = "/" if target.startswith("/") else here, target.split("/") + names
    return [*links, here]


def git_folder_above(path: str, top: str) -> str | None:
    """The innermost git folder that holds `path`, up to and including `top`."""
    while len(path := dirname(path)) >= len(top):
        if is_dot_git(path) or has_shape(path):
            return path
        if path == "/":
            break
    return None


def kind_of(path: str, git_folder: str | None) -> EntryKind:
    """What `path` is to git, given the innermost git folder that holds it."""
    if is_dot_git(path):
        return EntryKind.GITFILE
    if git_folder is None:
        return EntryKind.DATA
    inner = path[len(git_folder) + 1 :].lower()
    if inner == "commondir" and basename(dirname(git_folder)) == "worktrees":
        return EntryKind.COMMONDIR
    return next((kind for kind, rule in _PATTERNS.items() if rule.fullmatch(inner)), EntryKind.FORBIDDEN)


class GitEntry(NamedTuple):
    path: str
    source: str  # where it is now, which differs from `path` before a move
    kind: EntryKind
    status: os.stat_result


def entries_to_check(
    source: str, path: str, git_folder: str | None, *, as_git_folder: bool = False, skip: tuple[str, ...] = ()
) -> Iterator[GitEntry]:
    """All that is more than data to git in the file or tree `source`, were it at `path` in `git_folder`."""
    innermost = {dirname(path): git_folder}
    for entry in walk(source, unlock=0o500):
        if entry.finished:
            continue
        below = f"/{entry.path}".rstrip("/")
        here, now, mode = path + below, source + below, entry.status.st_mode
        above = innermost[dirname(here)]
        kind = kind_of(here, above)
        if S_ISDIR(mode):
            is_one = is_dot_git(here) or has_shape(now) or (as_git_folder and not below)
            innermost[here] = here if is_one else above
            entry.enter = now not in skip
            if kind is EntryKind.GITFILE:
                continue
        if kind is EntryKind.DATA and (above is None or S_ISDIR(mode) or S_ISREG(mode)):
            continue
        entry.enter = False
        is_checked = S_ISREG(mode) and kind is not EntryKind.DATA
        yield GitEntry(here, now, kind if is_checked else EntryKind.FORBIDDEN, entry.status)
