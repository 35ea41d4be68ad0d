"""A command's life: a scan before it, the run, a scan after it, and clearing up if it was cut short."""

import asyncio
import os
import time

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.git import settings_guard
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.tools import shell
from sessions_app.workspace.tools.arguments import Shell
from sessions_app.workspace.types import Access, Outcome, WorkspaceError

from . import scans, watching
from .call_records import Call, outcome
from .store import Store
from .workspace import Premises

SETTLE_SECONDS = 1.5
ROOM_SECONDS = 0.5
UNTRACKED = "\n[Its changes could not be tracked: {}]"
CUT_SHORT = (
    "This call was cut short by a restart or a cancel, and was not run again. "
    "It may have partly taken effect: check before you repeat it."
)


class Run:
    def __init__(self, premises: Premises, call: Call, folder: Folder, wanted: Shell, access: Access) -> None:
        self.premises, self.call, self.folder, self.wanted, self.access = (
            premises,
            call,
            folder,
            wanted,
            access,
        )
        self.sandboxed = access != "FULL" and bubblewrap.is_available()
        self.may_write = access != "READ_ONLY" or not self.sandboxed
        self.may_have_written = lambda: False
        self.git_settings: settings_guard.Settings | None = None

    async def finish(self) -> Outcome:
        """If this is cancelled, the command is killed, and the next scan or `settle` records its changes."""
        asked = time.monotonic()
        with self.call.alive():
            try:
                if earlier := await self.premises.locked(lambda store: self._begin(store, asked)):
                    return earlier
            except WorkspaceError:
                self.call.close()
                raise
            try:
                text, failed = await shell.run(self.folder, self.wanted, self.access, self.call)
            finally:
                self.call.extend(0)
            return await self._record(time.monotonic(), text, failed)

    async def _record(self, ended: float, text: str, failed: bool) -> Outcome:
        """The command has run, so no fault of Retinue's may take the place of its output."""
        while True:
            try:
                return await self.premises.locked(lambda store: self._end(store, ended, text, failed))
            except WorkspaceError as error:
                if not self.premises.is_out_of_room():
                    return outcome(text + UNTRACKED.format(error), failed=failed)
            while self.premises.is_out_of_room():
                await asyncio.sleep(ROOM_SECONDS)

    def _begin(self, store: Store, asked: float) -> Outcome | None:
        copy = self.folder.copy
        if self.call.has_begun() or self.call.recall(store):
            return _close(store, self.premises, self.call, copy)
        if self.may_write:
            self.premises.scan(store, copy, asked)
            snapshot = self.premises.snapshot(copy)
            self.may_have_written = watching.watch(snapshot)
            if self.sandboxed and not copy:
                self.git_settings = settings_guard.before_command(self.folder, snapshot.repositories())
        self.call.begin(copy if self.may_write else None, self.wanted.command, self.git_settings)
        return None

    def _end(self, store: Store, ended: float, text: str, failed: bool) -> Outcome:
        try:
            if self.may_have_written():
                self.premises.scan(store, self.folder.copy, ended)
        except (WorkspaceError, OSError) as error:
            text += UNTRACKED.format(self.premises.explain(error))
        if self.git_settings is not None and (
            disarmed := settings_guard.disarm(
                self.folder, self.premises.snapshot().repositories(), self.git_settings
            )
        ):
            text += (
                f"\n[Git hooks and settings that could run programs were switched off: {', '.join(disarmed)}]"
            )
        ending = self.call.conclude(store, outcome(text, failed=failed))
        self.call.close()
        return ending


async def settle(premises: Premises, call: Call, copy: str) -> Outcome:
    """Afterwards the call can never begin, even in a worker that was only frozen."""
    try:
        deadline = time.monotonic() + SETTLE_SECONDS
        while call.is_alive() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return await premises.locked(lambda store: _close(store, premises, call, copy))
    except WorkspaceError as error:
        return outcome(f"{CUT_SHORT} {error}", failed=True)


def _close(store: Store, premises: Premises, call: Call, copy: str) -> Outcome:
    if call.has_begun() and os.path.isdir(premises.place(copy).path):
        if call.is_alive():
            call.kill()
        scans.scan(store, premises.snapshot(copy))
    call.close()
    return call.conclude(store, outcome(CUT_SHORT, failed=True))
