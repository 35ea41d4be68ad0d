"""What the tools that write a file share. Each works on the file as it is now."""

import stat
from abc import abstractmethod
from typing import ClassVar, NamedTuple

from pydantic import Field

from sessions_app.tooling.arguments import PATH, Arguments
from sessions_app.workspace.files import editing
from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.files.versions import ABSENT, LARGEST_KEPT, digest, mode_of
from sessions_app.workspace.tracking import edit_log, plans, scans
from sessions_app.workspace.tracking.call_records import CallRecord
from sessions_app.workspace.tracking.plans import NEW_FILE, Plan
from sessions_app.workspace.tracking.snapshot import Snapshot
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.tracking.workspace import Workspace
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome, outcome

from .handling import WorkspaceCall

TOO_LARGE = f"is over {LARGEST_KEPT >> 20} MB, so file tools cannot change it. Use shell."


class FileWrite(Arguments):
    """The arguments of a tool that gives one file new content."""

    replaces_all_content: ClassVar[bool]  # so its author must have read the file

    path: str = Field(description=PATH)

    @abstractmethod
    def applied_to(self, name: str, old: bytes | None) -> tuple[bytes, str]:
        """The new content, and a line that tells the model of it. `old` is None if there is no such file."""


class PlannedWrite(NamedTuple):
    path: str
    version: str  # of the old content
    old: bytes
    new: bytes
    summary: str

    def diff(self) -> str:
        lines = edit_log.diff_lines(self.old, self.new)
        if not lines and self.old != self.new:  # an approval must still show what would be written
            lines = ["Binary content is replaced by:\n", editing.printable(self.new.decode(errors="replace"))]
        return edit_log.with_header(self.path, lines, created=not self.version)


async def write(call: WorkspaceCall, wanted: FileWrite) -> Outcome:
    if call.access == "READ_ONLY":
        raise WorkspaceError("You may only read. Describe the change in your answer instead.")
    workspace, record = call.workspace, call.record
    return await workspace.locked(
        lambda store: _write(store, workspace.snapshot(call.folder.copy), record, wanted, call.seen)
    )


async def preview(workspace: Workspace, folder: Folder, wanted: FileWrite, key: str = "") -> str:
    return await workspace.locked(lambda store: plan_write(store, folder, wanted).diff())


def _write(
    store: Store, snapshot: Snapshot, call: CallRecord, wanted: FileWrite, seen: dict[str, str]
) -> Outcome:
    if earlier := call.recall(store):
        return earlier
    folder = snapshot.folder
    scans.scan_if_busy(store, snapshot)
    path, before, old, new, summary = plan_write(store, folder, wanted)
    name = shown(path)
    known = not before or seen.get(name) == digest(old)
    if wanted.replaces_all_content and not known:
        cause = "has changed since you read it" if name in seen else "exists, and you have not read it"
        raise WorkspaceError(f"{name} {cause}. Read it first, or use edit_file.")
    after = store.keep(mode_of(before) or NEW_FILE, new)
    plan = Plan(folder.copy, {path: (before, after)} if after != before else {})
    plan.add_missing_folders(folder)
    plan.credit(call.author, call.key)
    plans.carry_out(store, folder, plan)
    return call.conclude(store, outcome(summary, seen={name: digest(new)} if known else {}))


def plan_write(store: Store, folder: Folder, wanted: FileWrite) -> PlannedWrite:
    path = folder.resolve(wanted.path)
    name = shown(path)
    if ".git" in path.lower().split("/"):
        raise WorkspaceError("File tools may not write inside .git, as git runs what it finds there.")
    status = folder.stat(path)
    if wanted.path.endswith("/") or (status and not stat.S_ISREG(status.st_mode)):
        raise WorkspaceError(f"{wanted.path} is not a regular file. Name a file.")
    version = store.capture(folder, path) if status else ABSENT
    if (old := store.content(version)) is None:
        if not status or status.st_size > LARGEST_KEPT:
            raise WorkspaceError(f"{name} {TOO_LARGE}")
        with open(folder.open(path), "rb") as file:  # the store is full, but an edit must be undoable
            version = store.keep(status.st_mode, old := file.read(LARGEST_KEPT))
    new, summary = wanted.applied_to(name, old if version else None)
    if len(new) > LARGEST_KEPT:
        raise WorkspaceError(f"The new content of {name} {TOO_LARGE}")
    return PlannedWrite(
        path, version, old, new, summary if new != old or not version else f"{name} is unchanged."
    )
