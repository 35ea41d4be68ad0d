"""Telling from a path what it is to git. Paths are relative to a workspace."""

import re

GIT_FOLDER = re.compile(r"(?:^|/)\.git(?=/|$)|^(?:\.\./)+(?:[^/]+/)*?[^/]+\.git(?=/|$)")
OBJECT = re.compile(r"/objects/((?:[0-9a-f]{2}/)+[0-9a-f]{38,64}|pack/pack-[0-9a-f]+\.\w+)$")
# These follow the folder of a linked worktree or a submodule as well as `.git` itself.
BRANCH_OR_HEAD = re.compile(r"/(HEAD|packed-refs|refs/stash|refs/(?:heads|tags)/.+)$")


def git_folder_of(path: str) -> str:
    """Return the `.git` that is or holds this path, or ""."""
    found = GIT_FOLDER.search(path) if ".git" in path else None
    return path[: found.end()] if found else ""


def object_name(path: str) -> str:
    """Return the name of a loose object, a pack or an LFS object, or "" for any other path."""
    found = OBJECT.search(path) if git_folder_of(path) else None
    return found[1] if found else ""


def is_log(path: str) -> bool:
    """Say whether a path in a git folder is a reflog."""
    return re.search(r"/logs/(HEAD$|refs/)", path[len(git_folder_of(path)) :]) is not None


def ref_name(path: str) -> str:
    """Return the name of the HEAD, branch, tag or stash that a path in a git folder holds, or ""."""
    inner = path[len(git_folder_of(path)) :]
    found = None if is_log(path) or "/refs/remotes/" in inner else BRANCH_OR_HEAD.search(inner)
    return found[1] if found else ""


def is_index(path: str) -> bool:
    inner = path[len(git_folder_of(path)) :]
    return inner.endswith("/index") and "/refs/" not in inner


def is_main_head(path: str) -> bool:
    """Say whether a path is the HEAD without which its git folder is no repository."""
    return path == f"{git_folder_of(path)}/HEAD"
