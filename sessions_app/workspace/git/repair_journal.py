"""What the guard of a workspace's repositories keeps on disk."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Self

from .git_folders import exists


@dataclass
class RepairJournal:
    """What is still to be checked for one command. It is saved before the command can act, for a crash."""

    files: dict[str, str] = field(default_factory=dict)  # what each held before the command
    inodes: dict[str, int] = field(default_factory=dict)  # of the settings files that the command wrote
    folders: list[str] = field(default_factory=list)  # which may have become git folders
    checkouts: list[str] = field(default_factory=list)  # working folders that got their .git from the command
    remote_lists: list[str] = field(default_factory=list)  # settings files whose remotes need a check
    mounted: list[str] = field(default_factory=list)  # with no witness: what only the user can change
    untouched: dict[str, str] | None = None  # with no witness: paths by signature, from before the command

    @classmethod
    def load(cls, file: Path) -> Self:
        return cls(**json.loads(file.read_text()) if file.exists() else {})

    def save(self, file: Path) -> None:
        file.parent.mkdir(parents=True, exist_ok=True)
        draft = file.with_name(f"{file.name} draft")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(file)


class WrittenPointers:
    """The files in which agents have named another folder. A later command could put a symlink in the way."""

    def __init__(self, folder: Path) -> None:
        self._file = folder / "git pointers"
        listing = self._file.read_bytes() if self._file.exists() else b""
        self.paths = set(filter(exists, os.fsdecode(listing).split("\0")))

    def add(self, path: str) -> None:
        if path not in self.paths:
            self.paths.add(path)
            with self._file.open("ab") as listing:
                listing.write(os.fsencode(path) + b"\0")
