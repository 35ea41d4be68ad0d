"""Keeps a sandboxed command from leaving hooks or settings that the user's own git would run.

The workspace's own are mounted read-only. Any others, as in a repository that the command made, are
compared before and after it, and what could run a program is switched off.
"""

import os
import re
from contextlib import suppress
from posixpath import basename, dirname, join

from sessions_app.workspace.files.folder import Folder, shown, within
from sessions_app.workspace.types import WorkspaceError

from . import plumbing
from .config_text import format_settings
from .mounts import GIT_SETTINGS

LARGEST = 1 << 20
HARMLESS = re.compile(
    rb"""core\.(repositoryformatversion|filemode|bare|logallrefupdates|ignorecase|symlinks|autocrlf|eol)
    |extensions\.(objectformat|refstorage) | user\.(name|email) | init\.defaultbranch | pull\.(rebase|ff)
    |remote\..*\.(url|fetch) | branch\..*\.(remote|merge) | submodule\..*\.(url|active)""",
    re.VERBOSE,
)

# By path: a file's content, or None for what is mounted read-only.
Settings = dict[str, str | None]


def before_command(folder: Folder, repositories: list[str]) -> Settings:
    mounted: Settings = {f".git/{name}": None for name in GIT_SETTINGS if _is_plain(folder, f".git/{name}")}
    return mounted | _read(folder, repositories, mounted)


def disarm(folder: Folder, repositories: list[str], before: Settings) -> list[str]:
    """Returns what was switched off."""
    disarmed = []
    for path, content in _read(folder, repositories, before).items():
        if content == before.get(path):
            continue
        with suppress(OSError):
            if "hooks" in path.split("/")[-2:] or not _is_plain(folder, path):
                with folder.inside(dirname(path)) as parent:
                    name = basename(path)
                    os.rename(name, f"{name}.disabled", src_dir_fd=parent, dst_dir_fd=parent)
            elif not _strip(folder, path, content, before.get(path) or ""):
                continue
            disarmed.append(shown(path))
    return disarmed


def _is_plain(folder: Folder, path: str) -> bool:
    return bool(folder.stat(path)) and not os.path.islink(f"{folder.path}/{path}")


def _read(folder: Folder, repositories: list[str], known: Settings) -> dict[str, str]:
    mounted = [path for path, content in known.items() if content is None]
    found = {}
    for place in {place for repository in repositories for place in _git_folders(folder, repository)}:
        paths = [join(place, name) for name in ("config", "config.worktree")]
        hooks = join(place, "hooks")
        try:
            paths += [f"{hooks}/{name}" for name in folder.names(hooks) if "." not in name]
        except OSError:
            paths.append(hooks)  # it may be a symlink, or unreadable
        for path in paths:
            with suppress(OSError):
                if folder.stat(path) and not any(within(path, outer) for outer in mounted):
                    content = (
                        folder.read(path, LARGEST) if _is_plain(folder, path) else folder.read_link(path)
                    )
                    found[path] = content.decode("latin-1")
    return found


def _git_folders(folder: Folder, repository: str) -> list[str]:
    """Where git would look for this `.git`'s settings, as far as that is inside the workspace."""
    places = []
    with suppress(WorkspaceError, ValueError):
        own = folder.resolve(repository)
        if pointer := folder.read(own, 4096).removeprefix(b"gitdir: ").rstrip(b"\r\n"):
            own = folder.resolve(join(dirname(repository), os.fsdecode(pointer)))
        places.append(own)
        if common := folder.read(folder.resolve(join(own, "commondir")), 4096).rstrip(b"\r\n"):
            places.append(folder.resolve(join(own, os.fsdecode(common))))
    return places


def _strip(folder: Folder, path: str, content: str, old: str) -> bool:
    """Drop the new settings that are not known to be harmless, and say whether there were any."""
    trusted = plumbing.parse_settings(old.encode("latin-1"))
    settings = plumbing.parse_settings(content.encode("latin-1"))
    kept = [setting for setting in settings if setting in trusted or HARMLESS.fullmatch(setting[0])]
    if kept == settings and len(content) < LARGEST:
        return False
    folder.put(path, 0o100644, format_settings(kept))
    return True
