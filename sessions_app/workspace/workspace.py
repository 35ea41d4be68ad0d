"""A folder that many agents, in many processes, work in at once."""

import asyncio
import base64
import json
import os
import platform
import re
import sqlite3
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from . import (
    conventions,
    copies,
    git,
    ledger,
    patches,
    plans,
    sandbox,
    search,
    shell,
    tracking,
    undo,
    writing,
)
from .calls import Call
from .folder import Folder, shown
from .programs import MissingProgram
from .reading import read_file
from .snapshot import Snapshot
from .store import Store, open_store
from .text import printable
from .tools import TOOLS, EditFile, Glob, Grep, ReadFile, Shell, WriteFile
from .types import Access, Change, Merge, Outcome, Survey, WorkspaceError
from .versions import digest

T = TypeVar("T")

SAFE_NAME = re.compile(r"(?!\.\.?$)[^/\0\s]{1,200}")
FAULTS = (OSError, ValueError, sqlite3.Error, MissingProgram)
SETTLE_SECONDS = 3
SNAPSHOTS_CACHED = 8
CUT_SHORT = (
    "This call was cut short by a restart or a cancel, and was not run again. "
    "It may have partly taken effect: check before you repeat it."
)

# Waiting for a workspace's lock must not use up the loop's own threads.
threads = ThreadPoolExecutor(8, "workspace")


def warm_up() -> None:
    """Find or fetch the programs and probe the sandbox, so that no agent waits for that."""
    sandbox.is_available()
    for find in (search.ripgrep, git.program):
        try:
            find()
        except MissingProgram as error:
            print(error, file=sys.stderr)


class Workspace:
    def __init__(self, root: Path, state: Path, hidden: Sequence[Path] = ()) -> None:
        real_root, real_state = os.path.realpath(root), os.path.realpath(state)
        self.folder = Folder(real_root, real_root, (*map(os.path.realpath, hidden), real_state))
        self.home = Path(real_state, digest(os.fsencode(real_root)))
        self._turn = asyncio.Lock()  # so that one thread, not one an agent, waits for the lock
        self._snapshots: dict[str, Snapshot] = {}
        self._scans: dict[str, float] = {}  # when this process last began one, by copy

    async def survey(self) -> Survey:
        root = self.folder.root
        if not os.path.isdir(root):
            raise WorkspaceError(f"The workspace {shown(root)} is not a folder.")
        return {
            "root": shown(root),
            "platform": f"{platform.system()} {platform.machine()}",
            "shell": shell.shell_program(),
            "is_git": bool(git.common_folder(root)),
            "has_sandbox": sandbox.is_available(),
            "conventions": conventions.gather(Path(root)),
        }

    async def call(
        self,
        *,
        key: str,
        author: str,
        tool: str,
        arguments: dict[str, Any],
        access: Access,
        seen: dict[str, str],
        copy: str = "",
        unsandboxed: bool = False,
    ) -> Outcome:
        try:
            wanted = _validated(tool, arguments)
            folder = await self._ready(copy) if copy else self.folder
            if isinstance(wanted, ReadFile):
                return await read_file(folder, wanted)
            if isinstance(wanted, Glob):
                return _outcome(await search.glob(folder, wanted))
            if isinstance(wanted, Grep):
                return _outcome(await search.grep(folder, wanted))
            if access not in ("READ_WRITE", "FULL"):
                access = "READ_ONLY"
            call = self._call(author, key)
            if isinstance(wanted, Shell):
                if access != "FULL" and not unsandboxed and not sandbox.is_available():
                    raise WorkspaceError("This machine has no sandbox, so a command needs approval.")
                return await self._shell(call, folder, wanted, access)
            if access == "READ_ONLY":
                raise WorkspaceError("You may only read. Describe the change in your answer instead.")
            assert isinstance(wanted, WriteFile | EditFile)
            return await self._locked(lambda store: self._write(store, call, folder, wanted, seen))
        except (WorkspaceError, *FAULTS) as error:
            return _outcome(self._explain(error, arguments), failed=True)

    async def settle(self, *, key: str, author: str, copy: str = "") -> Outcome:
        def close(store: Store) -> Outcome:
            if call.marker.exists() and os.path.isdir(self._place(copy).path):
                tracking.scan(store, self._snapshot(copy))
            call.close()
            return _recall(store, call) or _conclude(store, call, CUT_SHORT, failed=True)

        try:
            call = self._call(author, key)
            if call.is_alive():
                call.ask_to_stop()
            deadline = time.monotonic() + SETTLE_SECONDS
            while call.is_alive() and time.monotonic() < deadline:
                await asyncio.sleep(0.02)
            return await self._locked(close)
        except WorkspaceError as error:
            return _outcome(f"{CUT_SHORT} {error}", failed=True)

    async def preview(self, *, tool: str, arguments: dict[str, Any], copy: str = "") -> str:
        wanted = _validated(tool, arguments)
        if not isinstance(wanted, WriteFile | EditFile):
            return ""
        folder = await self._ready(copy)
        return await self._locked(lambda store: writing.draft(store, folder, wanted).diff())

    async def isolate(self, *, copy: str) -> None:
        folder = self._place(_checked(copy))
        await self._locked(lambda store: copies.make(store, self._snapshot(""), folder))

    async def merge(self, *, key: str, author: str, copy: str) -> Merge:
        _checked(copy)
        return await self._locked(
            lambda store: copies.merge(store, self._snapshot(""), self._snapshot(copy), _checked(author), key)
        )

    async def shelve(self, *, author: str, copy: str) -> str:
        _checked(copy)
        return await self._locked(lambda store: copies.shelve(store, self.folder, self._snapshot(copy)))

    async def undo(self, *, authors: list[str], path: str | None = None) -> list[Change]:
        def take_back(store: Store) -> list[Change]:
            tracking.scan_if_busy(store, self._snapshot(""))
            return undo.undo(store, self.folder, authors, path)

        return await self._locked(take_back)

    async def patch(self, *, authors: list[str]) -> str:
        """In base64, as files need not be UTF-8."""

        def write(store: Store) -> str:
            edits = ledger.select(
                store, "copy = '' AND author IN (SELECT value FROM json_each(?))", json.dumps(authors)
            )
            return base64.b64encode(patches.patch(store, edits)).decode()

        return await self._locked(write)

    async def forget(self, *, authors: list[str]) -> None:
        def drop(store: Store) -> None:
            for author in map(_checked, authors):
                for copy in {edit.copy for edit in ledger.select(store, "author = ? AND copy != ''", author)}:
                    copies.remove(store, self._place(copy))
                copies.remove(store, self._place(author))
                store.sql("DELETE FROM edits WHERE author = ?", [author])
                store.sql("DELETE FROM facts WHERE instr(name, ?) = 1", [f"merge {author} "])
                copies.remove_tree(self.home / "results" / author)
            store.collect()

        if self.home.exists():
            await self._locked(drop)

    async def discard(self) -> None:
        async with self._turn:
            await asyncio.get_running_loop().run_in_executor(threads, copies.remove_tree, self.home)

    def _write(
        self, store: Store, call: Call, folder: Folder, wanted: WriteFile | EditFile, seen: dict[str, str]
    ) -> Outcome:
        if earlier := _recall(store, call):
            return earlier
        tracking.scan_if_busy(store, self._snapshot(folder.copy))
        draft = writing.draft(store, folder, wanted)
        name, known = shown(draft.path), draft.is_known(seen)
        if isinstance(wanted, WriteFile) and not known:
            cause = "has changed since you read it" if name in seen else "exists, and you have not read it"
            raise WorkspaceError(f"{name} {cause}. Read it first, or use edit_file.")
        plan = draft.plan(store, folder)
        plan.credit(call.author, call.key)
        plans.carry_out(store, folder, plan)
        return _conclude(store, call, draft.summary, seen={name: digest(draft.new)} if known else {})

    async def _shell(self, call: Call, folder: Folder, wanted: Shell, access: Access) -> Outcome:
        tracked = access != "READ_ONLY" or not sandbox.is_available()

        def begin(store: Store) -> Outcome | None:
            if call.marker.exists() and call.marker.stat().st_size:  # it was begun before a crash
                self._scan(store, folder.copy, asked)
                _conclude(store, call, CUT_SHORT, failed=True)
            if earlier := _recall(store, call):
                call.close()
                return earlier
            if tracked:
                self._scan(store, folder.copy, asked)
            call.begin(folder.copy if tracked else None, wanted.command)
            return None

        def end(store: Store) -> Outcome:
            note = ""
            if tracked:
                try:
                    self._scan(store, folder.copy, ended)
                except (WorkspaceError, OSError) as error:
                    note = f"\n[Its changes could not be tracked: {error}]"
            outcome = _conclude(store, call, text + note, failed=failed)
            call.close()
            return outcome

        asked = time.monotonic()
        with call.alive():
            if earlier := await self._locked(begin):
                return earlier
            try:
                text, failed = await shell.run(folder, wanted, access, call.beat)
            finally:
                call.extend(0)
            ended = time.monotonic()
            return await self._locked(end)

    def _scan(self, store: Store, copy: str, since: float) -> None:
        """Commands that queue for the lock together share one scan."""
        if self._scans.get(copy, 0) <= since:
            began = time.monotonic()
            tracking.scan(store, self._snapshot(copy))
            self._scans[copy] = began

    async def _locked(self, action: Callable[[Store], T]) -> T:
        def run() -> T:
            with open_store(self.home) as store:
                if plan := plans.interrupted(store):
                    with suppress(WorkspaceError, OSError):  # then it has been rolled back
                        plans.resume(store, self._place(plan.copy), plan)
                return action(store)

        try:
            async with self._turn:
                return await asyncio.get_running_loop().run_in_executor(threads, run)
        except FAULTS as error:
            raise WorkspaceError(self._explain(error, {})) from error

    def _call(self, author: str, key: str) -> Call:
        return Call(self.home, _checked(author), _checked(key))

    def _place(self, copy: str) -> Folder:
        if not copy:
            return self.folder
        return Folder(f"{self.home}/copies/{_checked(copy)}", self.folder.root, self.folder.hidden, copy)

    async def _ready(self, copy: str) -> Folder:
        folder = self._place(copy)
        if copy and not copies.is_ready(folder):
            await self.isolate(copy=copy)
        return folder

    def _snapshot(self, copy: str) -> Snapshot:
        snapshot = self._snapshots.pop(copy, None) or Snapshot(self._place(copy))
        self._snapshots[copy] = snapshot
        if len(self._snapshots) > SNAPSHOTS_CACHED:
            oldest = next(iter(self._snapshots))
            del self._snapshots[oldest]
            self._scans.pop(oldest, None)
        return snapshot

    def _explain(self, error: Exception, arguments: Any) -> str:
        if not isinstance(error, OSError):
            return printable(str(error))
        if not os.path.isdir(self.folder.root):
            return f"The workspace {shown(self.folder.root)} is not a folder any more."
        name = arguments.get("path") or error.filename
        advice = " Find it with glob." if isinstance(error, FileNotFoundError) and "path" in arguments else ""
        return printable(f"{f'{name}: ' if name else ''}{error.strerror or error}.{advice}")


def _checked(name: str) -> str:
    if not SAFE_NAME.fullmatch(name):
        raise WorkspaceError(f"{name!r} cannot name a call, an author or a copy.")
    return name


def _validated(tool: str, arguments: dict[str, Any]) -> BaseModel:
    if tool not in TOOLS:
        raise WorkspaceError(f"There is no tool called {tool}. Use one of {', '.join(TOOLS)}.")
    try:
        return TOOLS[tool].model_validate(arguments)
    except ValidationError as error:
        problems = "; ".join(
            f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors()
        )
        raise WorkspaceError(f"Bad arguments for {tool}: {problems}.") from None


def _outcome(text: str, *, failed: bool = False, seen: dict[str, str] | None = None) -> Outcome:
    return {"text": text, "failed": failed, "changes": [], "seen": seen or {}}


def _conclude(
    store: Store, call: Call, text: str, *, failed: bool = False, seen: dict[str, str] | None = None
) -> Outcome:
    outcome = _outcome(text, failed=failed, seen=seen)
    call.save(outcome)
    outcome["changes"] = ledger.changes_of(store, call.key)
    return outcome


def _recall(store: Store, call: Call) -> Outcome | None:
    if outcome := call.result():
        outcome["changes"] = ledger.changes_of(store, call.key)
    return outcome
