"""A folder that many agents, in many processes, work in at once."""

import asyncio
import base64
import os
import platform
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.git.repositories import repository_of
from sessions_app.workspace.sandbox.programs import MissingProgram
from sessions_app.workspace.tools.arguments import TOOLS, EditFile, Glob, Grep, ReadFile, Shell, WriteFile
from sessions_app.workspace.tools.read_file import read_file
from sessions_app.workspace.tracking.call_records import Call, outcome
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.tracking.workspace import FAULTS, Premises, checked

from .conventions import gathering
from .copies import lifecycle
from .git import plumbing
from .sandbox import bubblewrap
from .tools import search, shell, writing
from .tracking import commands, edit_log, patches, scans, undo
from .types import Access, Change, Merge, Outcome, Survey, WorkspaceError


def warm_up() -> None:
    """Find or fetch the programs and probe the sandbox, so that no agent waits for that."""
    bubblewrap.is_available()
    for find in (search.ripgrep, plumbing.program):
        try:
            find()
        except MissingProgram as error:
            print(error, file=sys.stderr)


class Workspace:
    """`state` is shared by all processes. `hidden` folders are kept from commands and file tools."""

    def __init__(self, root: Path, state: Path, hidden: Sequence[Path] = ()) -> None:
        self.premises = Premises(root, state, hidden)

    async def survey(self) -> Survey:
        root = self.premises.folder.root
        if not os.path.isdir(root):
            raise WorkspaceError(f"The workspace {shown(root)} is not a folder.")
        return {
            "root": shown(root),
            "platform": f"{platform.system()} {platform.machine()}",
            "shell": shell.shell_program(),
            "is_git": repository_of(self.premises.folder) is not None,
            "has_sandbox": bubblewrap.is_available(),
            "conventions": gathering.gather(Path(root)),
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
        """A call with effects happens once for its key; a repeat gives the first one's outcome."""
        premises, wanted = self.premises, None
        try:
            wanted = _validated(tool, arguments)
            folder = await self._ready(copy, author) if copy else premises.folder
            if isinstance(wanted, ReadFile):
                return await read_file(folder, wanted)
            if isinstance(wanted, Glob):
                return outcome(await search.glob(folder, wanted))
            if isinstance(wanted, Grep):
                return outcome(await search.grep(folder, wanted))
            if access not in ("READ_WRITE", "FULL"):
                access = "READ_ONLY"
            call = Call(premises.home, checked(author), checked(key))
            if isinstance(wanted, Shell):
                if access != "FULL" and not unsandboxed and not bubblewrap.is_available():
                    raise WorkspaceError("This machine has no sandbox, so a command needs approval.")
                return await commands.Run(premises, call, folder, wanted, access).finish()
            if access == "READ_ONLY" or not isinstance(change := wanted, WriteFile | EditFile):
                raise WorkspaceError("You may only read. Describe the change in your answer instead.")
            return await premises.locked(
                lambda store: writing.write(store, premises.snapshot(copy), call, change, seen)
            )
        except (WorkspaceError, *FAULTS) as error:
            return outcome(premises.explain(error, getattr(wanted, "path", None)), failed=True)

    async def settle(self, *, key: str, author: str, copy: str = "") -> Outcome:
        """The outcome and changes of a call that a crash or a cancel may have cut short."""
        return await commands.settle(
            self.premises, Call(self.premises.home, checked(author), checked(key)), copy
        )

    async def preview(self, *, tool: str, arguments: dict[str, Any], copy: str = "") -> str:
        wanted = _validated(tool, arguments)
        if not isinstance(wanted, WriteFile | EditFile):
            return ""
        folder = await self._ready(copy)
        return await self.premises.locked(lambda store: writing.draft(store, folder, wanted).diff())

    async def isolate(self, *, copy: str) -> None:
        premises = self.premises
        await premises.locked(
            lambda store: lifecycle.make(store, premises.snapshot(), premises.place(checked(copy)))
        )

    async def merge(self, *, key: str, author: str, copy: str) -> Merge:
        premises = self.premises
        return await premises.locked(
            lambda store: lifecycle.merge(
                store, premises.snapshot(), premises.snapshot(checked(copy)), checked(author), key
            )
        )

    async def shelve(self, *, author: str, copy: str) -> str:
        """The branch that holds the copy's work, or "" if there was none."""
        premises = self.premises
        return await premises.locked(
            lambda store: lifecycle.shelve(store, premises.folder, premises.snapshot(checked(copy)))
        )

    async def undo(self, *, authors: list[str], path: str | None = None) -> list[Change]:
        def take_back(store: Store) -> list[Change]:
            scans.scan_if_busy(store, self.premises.snapshot())
            return undo.undo(store, self.premises.folder, authors, path)

        return await self.premises.locked(take_back)

    async def patch(self, *, authors: list[str]) -> str:
        """In base64, as files need not be UTF-8."""
        repository = repository_of(self.premises.folder)
        prefix = repository.prefix if repository else ""
        return await self.premises.locked(
            lambda store: base64.b64encode(patches.patch(store, authors, prefix)).decode()
        )

    async def forget(self, *, authors: list[str]) -> None:
        premises = self.premises

        def drop(store: Store) -> None:
            for author in map(checked, authors):
                for copy in {author, *(claim.name for claim in (premises.home / "users" / author).glob("*"))}:
                    lifecycle.forget(store, premises.place(copy), author)
                edit_log.forget(store, author)
                for records in ("results", "users"):
                    lifecycle.remove_tree(premises.home / records / author)
            store.collect()

        if premises.home.exists():
            await premises.locked(drop)

    async def discard(self) -> None:
        await asyncio.to_thread(lifecycle.remove_tree, self.premises.home)

    async def _ready(self, copy: str, author: str = "") -> Folder:
        folder = self.premises.place(copy)
        if copy and not lifecycle.is_ready(folder):
            await self.isolate(copy=copy)
        if author and not (claim := self.premises.home / "users" / checked(author) / copy).exists():
            claim.mkdir(parents=True, exist_ok=True)  # so that `forget` finds the copy
        return folder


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
