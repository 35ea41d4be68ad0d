"""A command's life: a scan before it, the run, a scan after it, and clearing up if it was cut short."""

import asyncio
import os
import subprocess
import time
from collections.abc import Awaitable, Callable

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.git import settings_guard
from sessions_app.workspace.sandbox.processes import Spawn
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome, outcome

from . import scans, watching
from .call_records import CallRecord
from .store import Store
from .workspace import Workspace

SETTLE_SECONDS = 1.5
ROOM_SECONDS = 0.5
UNTRACKED = "\n[Its changes could not be tracked: {}]"
CUT_SHORT = (
    "This call was cut short by a restart or a cancel, and was not run again. "
    "It may have partly taken effect: check before you repeat it."
)


class TrackedCommand:
    """One command, whose changes to `folder` are credited to the author of `call`."""

    def __init__(
        self,
        workspace: Workspace,
        call: CallRecord,
        folder: Folder,
        text: str,
        *,
        sandboxed: bool,
        may_write: bool,
    ) -> None:
        self.workspace, self.call, self.folder, self.text = workspace, call, folder, text
        self.sandboxed, self.may_write = sandboxed, may_write
        self.may_have_written = lambda: False
        self.git_settings: settings_guard.Settings | None = None

    async def run(self, execute: Callable[[Spawn], Awaitable[Outcome]]) -> Outcome:
        """Await `execute`, unless this call has run before. It must start its program with what it is given.

        If this is cancelled, the command is killed, and the next scan or `settle` records its changes.
        """
        asked = time.monotonic()
        with self.call.alive():
            try:
                if earlier := await self.workspace.locked(lambda store: self._begin(store, asked)):
                    return earlier
            except WorkspaceError:
                self.call.close()
                raise
            try:
                result = await execute(subprocess.Popen)
            finally:
                self.call.extend(0)
            return await self._record(time.monotonic(), result)

    async def _record(self, ended: float, result: Outcome) -> Outcome:
        """The command has run, so no fault of Retinue's may take the place of its output."""
        while True:
            try:
                return await self.workspace.locked(lambda store: self._end(store, ended, result))
            except WorkspaceError as error:
                if not self.workspace.is_out_of_room():
                    return result | {"text": result["text"] + UNTRACKED.format(error)}
            while self.workspace.is_out_of_room():
                await asyncio.sleep(ROOM_SECONDS)

    def _begin(self, store: Store, asked: float) -> Outcome | None:
        copy = self.folder.copy
        if self.call.has_begun() or self.call.recall(store):
            return _close(store, self.workspace, self.call, copy)
        if self.may_write:
            self.workspace.scan(store, copy, asked)
            snapshot = self.workspace.snapshot(copy)
            self.may_have_written = watching.watch(snapshot)
            if self.sandboxed and not copy:
                self.git_settings = settings_guard.before_command(self.folder, snapshot.repositories())
        self.call.begin(copy if self.may_write else None, self.text, self.git_settings)
        return None

    def _end(self, store: Store, ended: float, result: Outcome) -> Outcome:
        text = result["text"]
        try:
            if self.may_have_written():
                self.workspace.scan(store, self.folder.copy, ended)
        except (WorkspaceError, OSError) as error:
            text += UNTRACKED.format(self.workspace.explain(error))
        if self.git_settings is not None and (
            disarmed := settings_guard.disarm(
                self.folder, self.workspace.snapshot().repositories(), self.git_settings
            )
        ):
            text += (
                f"\n[Git hooks and settings that could run programs were switched off: {', '.join(disarmed)}]"
            )
        ending = self.call.conclude(store, result | {"text": text})
        self.call.close()
        return ending


async def settle(workspace: Workspace, call: CallRecord, copy: str) -> Outcome:
    """Afterwards the call can never begin, even in a worker that was only frozen."""
    try:
        deadline = time.monotonic() + SETTLE_SECONDS
        while call.is_alive() and time.monotonic() < deadline:
            await asyncio.sleep(0.02)
        return await workspace.locked(lambda store: _close(store, workspace, call, copy))
    except WorkspaceError as error:
        return outcome(f"{CUT_SHORT} {error}", failed=True)


def _close(store: Store, workspace: Workspace, call: CallRecord, copy: str) -> Outcome:
    if call.has_begun() and os.path.isdir(workspace.folder_of(copy).path):
        if call.is_alive():
            call.kill()
        scans.scan(store, workspace.snapshot(copy))
    call.close()
    return call.conclude(store, outcome(CUT_SHORT, failed=True))
