"""Unpacking an archive that a user sent. Symlinks are made last, so nothing is written through one."""

import errno
import os
import re
import secrets
import shutil
import stat
import time
from pathlib import Path
from typing import IO

from sessions_app.common.errors import Rejected, TooLarge
from sessions_app.workspace.files.folder import parents, shown, within
from sessions_app.workspace.git import plumbing
from sessions_app.workspace.git.config_text import HARMLESS, format_settings
from sessions_app.workspace.git.safe_contents import LARGEST

from .entries import DAMAGE_ERRORS, HARD_LINK, LONGEST_PATH, ArchiveEntry, entries
from .wrapping import is_wrapper

LARGEST_ARCHIVE = 256 << 20
LARGEST_UNPACKED = 2 << 30
MOST_EXPANSION, ALWAYS_ALLOWED = 200, 256 << 20
MOST_ENTRIES = 200_000
DEEPEST = 100
MACOS_METADATA = re.compile(r"(^|/)(__MACOSX(/|$)|(\.DS_Store|\._[^/]*)$)")
IN_GIT = re.compile(r"(?:^|/)\.git(?:/|$)(.*)", re.IGNORECASE | re.DOTALL)
# The history and the index. The rest could name a program to run, or a place outside.
KEPT_IN_GIT = re.compile(
    r"HEAD|config|index|sharedindex\.\w+|packed-refs|shallow|info/exclude"
    r"|(refs|logs|reftable|lfs|objects(?!/(?i:info)(/|$)))(/.*)?"
)
ADVICE = "Pack the project without its dependencies, as `git archive -o project.zip HEAD` does."
CLASHES = (errno.EEXIST, errno.EISDIR, errno.ENOTDIR)


def unpack(archive: IO[bytes], scratch: Path) -> Path:
    """Unpack into the empty `scratch`, and return the folder inside it that has the project's files."""
    size = archive.seek(0, os.SEEK_END)
    if size > LARGEST_ARCHIVE:
        raise TooLarge(f"An archive may have at most {LARGEST_ARCHIVE >> 20} MiB. {ADVICE}")
    archive.seek(0)
    tree = UnpackedTree(scratch / "files", min(LARGEST_UNPACKED, max(ALWAYS_ALLOWED, size * MOST_EXPANSION)))
    try:
        for entry in entries(archive):
            tree.add(entry)
        return tree.finish(scratch / secrets.token_hex(8))  # no link can lead back in by guessing this
    except (*DAMAGE_ERRORS, OSError) as error:
        code = getattr(error, "errno", None)  # gzip and bzip2 raise OSError without one
        if code in CLASHES:
            raise Rejected(f"The archive has two entries that clash at {tree.current}.") from None
        if code == errno.ENAMETOOLONG:
            raise Rejected(f"The name {tree.current} in the archive is too long.") from None
        if code not in (None, errno.EINVAL):
            raise Rejected(f"The server could not store the archive's files: {os.strerror(code)}.") from None
        raise Rejected(f"The archive is damaged: {error}.") from None


class UnpackedTree:
    """The files written so far, with the counts and links that `finish` needs."""

    def __init__(self, folder: Path, most_bytes: int) -> None:
        folder.mkdir()
        self.folder, self.most_bytes = folder, most_bytes
        self.bytes = self.entries = 0
        self.current = ""  # the entry at hand, for messages
        self.names_own_root = False  # as `tar -C project .` does
        self.from_git_archive = False
        self.folders: set[str] = set()
        self.links: dict[str, str] = {}
        self.git_configs: set[str] = set()

    def add(self, entry: ArchiveEntry) -> None:
        self.current, self.from_git_archive = _quoted(entry.name), entry.from_git_archive
        self._count(entry.size)
        path = _safe_path(entry.name)
        if entry.kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK, HARD_LINK):
            raise Rejected(f"{self.current} in the archive is a device or another special file.")
        if not path and entry.kind == stat.S_IFDIR:
            self.names_own_root = True
            return
        in_git = IN_GIT.search(path)
        if MACOS_METADATA.search(path) or (
            in_git and (entry.kind == stat.S_IFLNK or not KEPT_IN_GIT.fullmatch(in_git[1]))
        ):
            return
        self._make_folders(f"{path}/" if entry.kind == stat.S_IFDIR else path)
        if entry.kind == stat.S_IFDIR:
            (self.folder / path).chmod(entry.mode & 0o777 | stat.S_IRWXU)
        elif entry.kind == stat.S_IFLNK:
            if not 0 < len(entry.target) <= LONGEST_PATH:
                raise Rejected(f"The link {self.current} in the archive has no usable target.")
            self.links[path] = entry.target
        else:
            self._write(path, entry)
            if in_git and in_git[1] == "config":
                self.git_configs.add(path)

    def finish(self, destination: Path) -> Path:
        for path in self.git_configs:
            _keep_harmless_settings(self.folder / path)
        top = self._wrapper()
        (self.folder / top).rename(destination)
        links = {destination / path.removeprefix(top): target for path, target in self.links.items()}
        for link, target in links.items():
            self.current = _quoted(str(link.relative_to(destination)))
            link.symlink_to(target)
        for link, target in links.items():
            if os.path.isabs(target) or not within(os.path.realpath(link), os.path.realpath(destination)):
                raise Rejected(_explain_outside_link(destination, str(link.relative_to(destination)), target))
        return destination

    def _wrapper(self) -> str:
        """Find the folder that only wraps the project, and return its name with a slash, or else ""."""
        names = {*os.listdir(self.folder), *(path.partition("/")[0] for path in self.links)}
        if not names:
            raise Rejected("The archive has no files.")
        name = names.pop()
        alone = not names and name in self.folders and name not in self.links and not IN_GIT.search(name)
        if not alone or self.names_own_root:
            return ""
        return f"{name}/" if is_wrapper(name, os.listdir(self.folder / name), self.from_git_archive) else ""

    def _count(self, size: int) -> None:
        self.bytes, self.entries = self.bytes + size, self.entries + 1
        if self.bytes > self.most_bytes:
            raise TooLarge(f"The archive unpacks to more than {self.most_bytes >> 20:,} MiB. {ADVICE}")
        if self.entries > MOST_ENTRIES:
            raise TooLarge(f"An archive may have at most {MOST_ENTRIES:,} files and folders. {ADVICE}")

    def _make_folders(self, path: str) -> None:
        for parent in parents(path):
            if parent not in self.folders:
                if f"{parent}/" != path:  # it has no entry of its own
                    self._count(0)
                (self.folder / parent).mkdir(exist_ok=True)
                self.folders.add(parent)

    def _write(self, path: str, entry: ArchiveEntry) -> None:
        file = self.folder / path
        if entry.content:
            file.unlink(missing_ok=True)  # in a tar, a later entry replaces an earlier one
            with file.open("xb") as written:
                shutil.copyfileobj(entry.content, written)
        elif (original := self.folder / _safe_path(entry.target)) != file:
            if not original.is_file():
                raise Rejected(f"The hard link {self.current} leads to no file in the archive.")
            self._count(original.stat().st_size)
            file.unlink(missing_ok=True)
            shutil.copyfile(original, file)
        file.chmod(entry.mode & 0o777 | stat.S_IRUSR)
        os.utime(file, (time.time(), min(max(0, entry.modified), time.time())))


def _safe_path(name: str) -> str:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    if re.match(r"/|[A-Za-z]:/", name) or ".." in parts or "\0" in name:
        raise Rejected(f"The path {_quoted(name)} leads out of the archive.")
    if len(name) > LONGEST_PATH or len(parts) > DEEPEST:
        raise Rejected(f"The path {_quoted(name)} in the archive is too long.")
    return "/".join(parts)


def _explain_outside_link(project: Path, link: str, target: str) -> str:
    problem = f"The link {_quoted(link)} leads out of the archive, to {_quoted(target)}."
    for folder in parents(link):
        if os.path.lexists(project / folder / "pyvenv.cfg"):
            return (
                f"{problem} Leave out {_quoted(folder)}: a virtual environment works only where it was made, "
                f"and the agent can make another. {ADVICE}"
            )
    return f"{problem} Leave it out, or replace it with a copy of what it leads to."


def _quoted(name: str) -> str:
    return repr(shown(name[:200]))


def _keep_harmless_settings(config: Path) -> None:
    with config.open("rb") as file:
        settings = plumbing.parse_settings(file.read(LARGEST))
    config.unlink()
    config.write_bytes(format_settings([setting for setting in settings if HARMLESS.fullmatch(setting[0])]))
