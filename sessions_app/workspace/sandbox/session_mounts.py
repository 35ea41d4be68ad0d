"""Mounts what lasts from one command to the next: the home folder, /tmp, package caches and saved output."""

import functools
import os
import subprocess
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.files.trees import temporary_tree

from . import bubblewrap, overlays
from .lasting_folders import OUTPUT_IN_SANDBOX, FamilyFolders
from .toolchains import home_folder

# The caches that are not in ~/.cache by nature. A new home folder gets a symlink from each into it.
CACHES = """.npm .yarn/berry/cache .bun/install/cache .pnpm-store .cargo/registry .cargo/git go/pkg/mod
    .m2/repository .gradle/caches .gradle/wrapper .nuget/packages .conda/pkgs"""
# Of those, the ones that projects build from directly. The machine's own show through, and are not written.
DOWNLOADS = (".cargo/registry", ".cargo/git", "go/pkg/mod")
# For where the workspace cannot be covered, and so refuses every write.
READ_ONLY_VARIABLES = {
    "RUFF_CACHE_DIR": "/tmp/.ruff_cache",
    "MYPY_CACHE_DIR": "/tmp/.mypy_cache",
    "COVERAGE_FILE": "/tmp/.coverage",
    "HYPOTHESIS_STORAGE_DIRECTORY": "/tmp/.hypothesis",
    "PYTEST_ADDOPTS": "-p no:cacheprovider",
    "CARGO_TARGET_DIR": "/tmp/.cargo-target",
}
MOST_NAMED = 10


class SessionMounts:
    """For one command. `reader` names a READ_ONLY agent. `scratch` gives a folder that is removed later."""

    def __init__(
        self, folders: FamilyFolders, folder: Folder, user_id: int, reader: str, scratch: Callable[[], Path]
    ) -> None:
        self._folders, self._folder, self._reader, self._scratch = folders, folder, reader, scratch
        self._cache = folders.cache(user_id)
        self._written: Path | None = None  # the layer that takes a reader's writes to the workspace

    def add_to(self, box: bubblewrap.Sandbox) -> dict[str, str]:
        """Add the mounts to a sandbox that shows the workspace already. Returns variables to add."""
        folders, home = self._folders, home_folder()
        self._link_caches(home)
        box.show_lasting("/tmp", self._layers(folders.tmp(self._folder.copy)), self._work)
        box.show_lasting(home, self._layers(folders.home), self._work)
        box.show_lasting(f"{home}/.cache", self._layers(self._cache), self._work)
        for name in DOWNLOADS:
            if os.path.isdir(machines := Path(home, name)) and self._can_overlay():
                own = self._layers(self._cache.with_name(name.replace("/", "-")))
                box.show_lasting(str(machines), [*own, machines], self._work)
        folders.output.mkdir(exist_ok=True)
        box.mounts.append((OUTPUT_IN_SANDBOX, ["--ro-bind", str(folders.output), OUTPUT_IN_SANDBOX]))
        return READ_ONLY_VARIABLES if self._reader and not self._cover_workspace(box) else {}

    def note(self) -> str:
        """What the agent must know once the command has ended."""
        with suppress(FileNotFoundError):
            if self._written and (written := sorted(os.listdir(self._written))):
                names = ", ".join(map(shown, written[:MOST_NAMED])) + ", ..." * (len(written) > MOST_NAMED)
                return f"[Read-only workspace: nothing was changed. Writes were discarded in: {names}]"
        return ""

    def _work(self) -> str:
        """The place for overlays' work folders."""
        return f"{self._scratch()}/work"

    def _layers(self, shared: Path) -> list[Path]:
        """A READ_ONLY agent writes to a layer of its own, through which it sees the shared one if it can."""
        if not self._reader:
            return [shared]
        own = self._folders.own_layer(self._reader, shared)
        return [own, shared] if self._can_overlay() else [own]

    def _can_overlay(self) -> bool:
        return overlays.can_overlay(str(bubblewrap.program()), self._folders.state.parent)

    def _link_caches(self, home: str) -> None:
        """Make the home folder, unless it exists. No command has run in it, so it holds no symlinks yet."""
        if self._folders.home.exists():
            return
        self._cache.mkdir(mode=0o700, parents=True, exist_ok=True)
        staged = self._scratch() / "home"
        for name in CACHES.split():
            target = name.lstrip(".").replace("/", "-")
            with suppress(OSError):  # it exists
                (self._cache / target).mkdir()
            (staged / name).parent.mkdir(parents=True, exist_ok=True)
            (staged / name).symlink_to(f"{home}/.cache/{target}")
        with suppress(OSError):  # a sibling's command has made it just now
            staged.rename(self._folders.home)

    def _cover_workspace(self, box: bubblewrap.Sandbox) -> bool:
        """Let a READ_ONLY command write caches and build files, into a layer that is thrown away."""
        folder, state = self._folder, self._folders.state
        if folder.copy or not self._can_overlay() or not _can_cover(folder.path, state):
            return False
        self._written = written = self._scratch() / "written"
        written.mkdir(parents=True)
        written.chmod(os.stat(folder.path).st_mode | 0o700)
        options = overlays.overlay_options([str(written), folder.path], folder.root, self._work())
        box.mounts.append((folder.root, options))
        box.show_if_there(f"{folder.path}/.git")  # so that a commit fails, and does not seem to succeed
        return True


@functools.lru_cache(maxsize=1024)
def _can_cover(workspace: str, state: Path) -> bool:
    """Whether the kernel takes it as a lower layer: not if it holds a mount, or the upper layer itself."""
    with temporary_tree(state) as scratch:
        (scratch / "top").mkdir()
        options = overlays.overlay_options([f"{scratch}/top", workspace], workspace, f"{scratch}/work")
        probe = [str(bubblewrap.program()), "--unshare-all", "--dev-bind", "/", "/", *options, "true"]
        return not subprocess.run(probe, capture_output=True, timeout=30).returncode
