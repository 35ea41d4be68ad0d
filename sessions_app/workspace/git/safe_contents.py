"""What an agent may write in the few files of a repository that can name a program or another folder."""

import os
import re
from itertools import filterfalse
from posixpath import basename, dirname, join
from urllib.parse import unquote

from sessions_app.workspace.files.folder import Folder, within

from . import plumbing
from .config_text import HARMLESS, LFS_COMMAND, Setting, format_settings
from .git_folders import EntryKind, git_folder_above, links_and_target
from .push_targets import is_push_target, redirects_pushes

LARGEST = 1 << 20
LONGEST_TARGET = 4096  # following a path takes time by the square of its length
_STRATEGY = rb"ort|recursive|resolve|octopus|ours|subtree"
_REBASE_STEP = re.compile(
    rb"\s*(#|$|(pick|reword|edit|squash|fixup|drop|break|label|reset|merge|update-ref|noop|[presfdbltmu])\b)"
)
# Settings that are harmless with these values only.
_HARMLESS_WITH = {
    rb"(commit|tag)\.gpgsign|core\.fsmonitor": rb"false",
    rb"filter\.lfs\.(clean|smudge|process)": LFS_COMMAND.pattern,
    rb"filter\.lfs\.required": rb"true",
    rb"submodule\..*\.update": rb"checkout|rebase|merge|none",
    rb"options\.strategy": _STRATEGY,
    rb"options\.(?!strategy$)[a-z-]+": rb".*",  # of a cherry-pick that is under way
}


def read_file(path: str) -> bytes:
    """The start of a regular file that is reached through no symlink, or nothing."""
    return Folder("/", "/").read(path.lstrip("/"), LARGEST + 1)


class ContentRules:
    """The rules for one workspace. `areas` are its folder and any history that it has outside that."""

    def __init__(self, areas: list[str], hidden: tuple[str, ...]) -> None:
        self.areas, self.hidden = areas, hidden

    def safe_version(self, kind: EntryKind, path: str, new: bytes, old: bytes) -> bytes | None:
        """`new` less what is unsafe and was not in `old`, or None if no part of it can stay."""
        if new == old and len(new) <= LARGEST and kind is not EntryKind.FORBIDDEN:
            return new
        if len(new) > LARGEST:
            return old or None
        match kind:
            case EntryKind.SETTINGS:
                return self._safe_settings(path, new, old)
            case EntryKind.GITFILE:
                target = new.removeprefix(b"gitdir: ").rstrip(b"\r\n")
                return new if self._is_safe_target(dirname(path), target) else old or None
            case EntryKind.COMMONDIR:
                is_usual = new.rstrip(b"\n") == b"../.." and self._is_inside(dirname(dirname(dirname(path))))
                return new if is_usual else old or None
            case EntryKind.ALTERNATES:
                objects, known = dirname(dirname(path)), set(old.split(b"\n"))
                return b"\n".join(
                    line
                    for line in new.split(b"\n")
                    if line in known or (not line.startswith(b'"') and self._is_safe_target(objects, line))
                )
            case EntryKind.REBASE_STEPS:
                known = set(old.split(b"\n"))
                return b"\n".join(
                    line for line in new.split(b"\n") if line in known or _REBASE_STEP.match(line)
                )
            case EntryKind.MERGE_STRATEGY:
                return new if re.fullmatch(_STRATEGY, new.strip()) else None
        return None

    def _safe_settings(self, path: str, new: bytes, old: bytes) -> bytes:
        """Of the other settings, the old ones must all stay, as one may be there to switch a program off."""
        earlier, settings = plumbing.parse_settings(old), plumbing.parse_settings(new)
        redirects = self._redirects_pushes(path, earlier, settings)

        def is_free(item: Setting) -> bool:
            return self._is_harmless(path, item) and not (redirects and is_push_target(item))

        trusted = list(filterfalse(is_free, earlier))
        if list(filterfalse(is_free, settings)) == trusted:
            return new
        return format_settings([*filter(is_free, settings), *trusted])

    def _redirects_pushes(self, path: str, old: list[Setting], new: list[Setting]) -> bool:
        if basename(path).lower() == "config":
            return redirects_pushes(old, new)
        return basename(path).lower() == "config.worktree"  # it overrides the other, and git puts none there

    def _is_harmless(self, path: str, setting: Setting) -> bool:
        name, value = setting
        if name == b"core.worktree":  # the user's next checkout writes files there
            if not self._is_safe_target(dirname(path), value):
                return False
            tree = os.path.realpath(join(dirname(path), os.fsdecode(value)))
            return within(tree, self.areas[0]) and not git_folder_above(f"{tree}/file", self.areas[0])
        if name.endswith((b".url", b".remote")) and b"::" in value.partition(b"/")[0].partition(b"[")[0]:
            return False  # it names a helper program
        if self._names_an_unguarded_remote(path, setting):
            return False
        return bool(HARMLESS.fullmatch(name)) or any(
            re.fullmatch(names, name) and re.fullmatch(values, value)
            for names, values in _HARMLESS_WITH.items()
        )

    def without_unguarded_remotes(self, path: str, content: bytes) -> bytes:
        """A settings file, less the remotes that have come to lead where an agent can write hooks."""
        settings = plumbing.parse_settings(content)
        kept = [item for item in settings if not self._names_an_unguarded_remote(path, item)]
        return content if kept == settings else format_settings(kept)

    def _names_an_unguarded_remote(self, path: str, setting: Setting) -> bool:
        """A push to a folder runs its hooks, and a sandbox's own /tmp and home are in the data folder."""
        name, value = setting
        if not name.endswith((b".url", b".remote")):
            return False
        if len(value) > LONGEST_TARGET:
            return True
        target = os.fsdecode(value)
        if target.startswith("file://"):
            target = "/" + unquote(target.removeprefix("file://")).partition("/")[2]
        return any(
            self._is_unguarded(step)
            for start in (dirname(path), dirname(dirname(path)))
            for ending in ("", ".git")  # git tries both
            for step in links_and_target(join(start, os.path.expanduser(target.rstrip("/")) + ending))
        )

    def _is_unguarded(self, path: str) -> bool:
        return not self._is_inside(path) and any(within(path, p) for p in (*self.hidden, "/proc", "/dev"))

    def _is_safe_target(self, start: str, target: bytes) -> bool:
        """Whether a path leads to where these rules hold, or to where nothing is and no agent can write."""
        if b"\0" in target or len(target) > LONGEST_TARGET:
            return False
        path = "/"
        for name in join(start, os.fsdecode(target)).split("/"):
            path = os.path.normpath(join(path, name))
            if os.path.islink(path):  # such as /proc/self/cwd, which means something else to each process
                return False
        if self._is_inside(path):
            return True
        return not os.path.lexists(path) and not self._is_unguarded(path)

    def _is_inside(self, path: str) -> bool:
        return any(
            within(path, area) and not any(within(path, p) and within(p, area) for p in self.hidden)
            for area in self.areas
        )
