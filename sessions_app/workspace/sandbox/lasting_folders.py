"""Where a session's home folder, /tmp and saved output, and a user's package caches, are kept."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sessions_app.workspace.files.folder import Folder, within
from sessions_app.workspace.files.trees import remove_tree

OUTPUT_IN_SANDBOX = "/run/retinue/output"


class FamilyFolders(NamedTuple):
    """The folders of one main session and its subagents. `copy` is "" for the workspace itself."""

    state: Path  # the workspace's
    family: str

    @property
    def top(self) -> Path:
        return self.state / "sandboxes" / self.family

    @property
    def home(self) -> Path:
        return self.top / "home"

    @property
    def output(self) -> Path:
        return self.top / "output"

    def tmp(self, copy: str) -> Path:
        return self.top / f"folder-{copy}" / "tmp"

    def localhost_links(self, copy: str) -> Path:
        return self.top / f"folder-{copy}" / "localhost"

    def own_layer(self, reader: str, shared: Path) -> Path:
        """Where the writes of a READ_ONLY agent to that shared folder go."""
        return self.top / f"reader-{reader}" / shared.name

    def cache(self, user_id: int) -> Path:
        return self.state / "caches" / str(user_id) / "cache"

    def find(self, path: str, copy: str, reader: str) -> tuple[Folder, str] | None:
        """The folder that holds what a command knows as `path`, and its name there, if it exists."""
        places = [("/tmp", self.own_layer(reader, self.tmp(copy)))] if reader else []
        places += [
            ("/tmp", self.tmp(copy)),
            (OUTPUT_IN_SANDBOX, self.output),
            (str(self.output), self.output),
        ]
        for known_as, real in places:
            if within(path, known_as):
                folder, name = Folder(str(real), str(real)), os.path.relpath(path, known_as)
                with suppress(OSError):
                    if folder.stat(name):
                        return folder, name
        return None


def remove_family(state: Path, family: str) -> None:
    remove_tree(FamilyFolders(state, family).top)


def remove_tmp_of(state: Path, copy: str) -> None:
    """Remove what the commands in a private copy had to themselves."""
    with suppress(FileNotFoundError):
        for family in os.listdir(state / "sandboxes"):
            remove_tree(FamilyFolders(state, family).tmp(copy).parent)
