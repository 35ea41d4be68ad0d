"""A workspace as one process has it open: its folders, its lock and its cached snapshots."""

import asyncio
import os
import re
import sqlite3
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from sessions_app.workspace.files.copy_folder import copy_folder
from sessions_app.workspace.files.editing import printable
from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.files.versions import digest
from sessions_app.workspace.sandbox.programs import MissingProgram
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.changes import Turn

from . import plans, scans
from .snapshot import Snapshot
from .store import Store, open_store

T = TypeVar("T")

SAFE_NAME = re.compile(r"(?!\.\.?$)[^/\0\s]{1,200}")
FAULTS = (OSError, ValueError, sqlite3.Error, MissingProgram)
SNAPSHOTS_CACHED = 8
LEAST_FREE_BYTES = 1 << 20

# Waiting for a workspace's lock must not use up the loop's own threads.
threads = ThreadPoolExecutor(16, "workspace")


def checked(name: str) -> str:
    if not SAFE_NAME.fullmatch(name):
        raise WorkspaceError(f"{name!r} cannot name a call, an author or a copy.")
    return name


class Workspace:
    """`state` is shared by all processes. `hidden` folders are kept from commands and file tools."""

    def __init__(self, root: Path, state: Path, hidden: Sequence[Path] = ()) -> None:
        real_root, real_state = os.path.realpath(root), os.path.realpath(state)
        self.folder = Folder(real_root, real_root, (*map(os.path.realpath, hidden), real_state))
        self.home = Path(real_state, digest(os.fsencode(real_root)))
        self._turn = asyncio.Lock()  # so that one thread, not one an agent, waits for the lock
        self._snapshots: dict[str, Snapshot] = {}
        self._turns: dict[str, Turn] = {}

    def note_checkpoint(self, author: str, family: str, checkpoint: int) -> None:
        """File the author's next edits under this checkpoint of its family."""
        self.note_turn(author, {"family": family, "checkpoint": checkpoint})

    def note_turn(self, author: str, turn: Turn | None) -> None:
        """File the author's next edits under this turn."""
        if turn:
            self._turns[author] = turn

    @property
    def premises(self) -> "Workspace":
        """Only for actions/archives.py, until it reads `folder` directly."""
        return self

    def folder_of(self, copy: str) -> Folder:
        if not copy:
            return self.folder
        return copy_folder(self.folder, self.home, checked(copy))

    async def locked(self, action: Callable[[Store], T]) -> T:
        """Run it on a thread, once any change that a crash cut short has been finished."""

        def run() -> T:
            with open_store(self.home) as store:
                if plan := plans.interrupted(store):
                    with suppress(WorkspaceError, OSError):  # then it has been rolled back
                        plans.resume(store, self.folder_of(plan.copy), plan)
                return action(store)

        try:
            async with self._turn:
                return await asyncio.get_running_loop().run_in_executor(threads, run)
        except FAULTS as error:
            self._snapshots = {}
            raise WorkspaceError(self.explain(error)) from error

    def snapshot(self, copy: str = "") -> Snapshot:
        """Needs the lock."""
        snapshot = self._snapshots.pop(copy, None) or Snapshot(self.folder_of(copy))
        self._snapshots[copy] = snapshot
        if len(self._snapshots) > SNAPSHOTS_CACHED:
            del self._snapshots[next(iter(self._snapshots))]
        return snapshot

    def scan(self, store: Store, copy: str, since: float) -> None:
        """Commands that have queued for the lock together share one scan."""
        snapshot, began = self.snapshot(copy), time.monotonic()
        if snapshot.scanned_at <= since:
            scans.scan(store, snapshot)
            snapshot.scanned_at = began

    def is_out_of_room(self) -> bool:
        """Of the disk that holds the records, which need not be the workspace's."""
        disk = os.statvfs(self.home.parent)
        return disk.f_bavail * disk.f_frsize < LEAST_FREE_BYTES or disk.f_favail == 0 < disk.f_files

    def explain(self, error: Exception, path: object = None) -> str:
        if not isinstance(error, OSError):
            return printable(str(error))
        if not os.path.isdir(self.folder.root):
            return f"The workspace {shown(self.folder.root)} is not a folder any more."
        name = path or error.filename
        advice = " Find it with glob." if isinstance(error, FileNotFoundError) and path else ""
        return printable(f"{f'{name}: ' if name else ''}{error.strerror or error}.{advice}")
