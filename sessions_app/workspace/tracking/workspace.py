"""A workspace as one process has it open: its folders, and access to its store."""

import asyncio
import math
import os
import re
import sqlite3
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from sessions_app.common.user_threads import on_user_thread
from sessions_app.workspace.files.copy_folder import copy_folder
from sessions_app.workspace.files.editing import printable
from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.files.versions import digest
from sessions_app.workspace.sandbox.programs import MissingProgram
from sessions_app.workspace.types import WorkspaceError

from . import collecting, edit_log, plans
from .edit_log import Standing
from .store import Store, open_store

T = TypeVar("T")

SAFE_NAME = re.compile(r"(?!\.\.?$)[^/\0\s]{1,200}")
FAULTS = (OSError, ValueError, sqlite3.Error, MissingProgram)
LEAST_FREE_BYTES = 1 << 20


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
        self.patience = math.inf  # how many seconds `locked` waits for another process
        self._turn = asyncio.Lock()  # so that one thread, not one for each agent, waits for the lock
        self._standings: dict[str, Standing] = {}  # that are not in the store yet

    def note_checkpoint(self, author: str, family: str, checkpoint: int) -> None:
        """File the author's next edits under this checkpoint of its family."""
        if family:
            self._standings[author] = Standing(family, checkpoint)

    def folder_of(self, copy: str) -> Folder:
        return copy_folder(self.folder, self.home, checked(copy)) if copy else self.folder

    async def locked(self, action: Callable[[Store], T]) -> T:
        """Run an action with the store, once any change that a crash cut short has been finished.

        A cancel ends the wait for the lock, but an action that has begun runs to its end.
        """
        cancelled, deadline = threading.Event(), time.monotonic() + self.patience

        def run() -> T:
            with open_store(self.home, lambda: cancelled.is_set() or time.monotonic() > deadline) as store:
                self._finish_interrupted_plan(store)
                self._save_standings(store)
                return action(store)

        try:
            async with self._turn:
                return await self.unlocked(run)
        finally:
            cancelled.set()

    async def unlocked(self, action: Callable[[], T]) -> T:
        """Run a blocking action that needs no store."""
        try:
            return await on_user_thread(action)
        except FAULTS as error:
            raise WorkspaceError(self.explain(error)) from error

    def _finish_interrupted_plan(self, store: Store) -> None:
        if (plan := plans.interrupted(store)) and os.path.isdir(self.folder.path):
            with suppress(WorkspaceError, OSError):  # then it has been rolled back
                plans.resume(store, self.folder_of(plan.copy), plan)

    def _save_standings(self, store: Store) -> None:
        for author in list(self._standings):
            standing, saved = self._standings.pop(author), edit_log.standing_of(store, author)
            if standing == saved or standing.checkpoint < saved.checkpoint:
                continue
            if (
                saved.family
            ):  # what its background commands have done so far belongs to the earlier checkpoint
                with suppress(WorkspaceError, OSError):
                    collecting.catch_up(store, self.folder)
            edit_log.set_standing(store, author, standing)
        store.commit()

    def is_out_of_room(self) -> bool:
        """Say whether the disk that holds the records is full. It need not be the workspace's."""
        disk = os.statvfs(self.home.parent)
        return disk.f_bavail * disk.f_frsize < LEAST_FREE_BYTES or disk.f_favail == 0 < disk.f_files

    def explain(self, error: Exception, path: object = None) -> str:
        """Put an error into words for a model or a user."""
        if not isinstance(error, OSError):
            return printable(str(error))
        if not os.path.isdir(self.folder.root):
            return f"The workspace {shown(self.folder.root)} is not a folder any more."
        name = path or error.filename
        advice = " Find it with glob." if isinstance(error, FileNotFoundError) and path else ""
        return printable(f"{f'{name}: ' if name else ''}{error.strerror or error}.{advice}")
