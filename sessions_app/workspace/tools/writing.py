"""What the tools that write a file share. Each works on the file as it is now."""

import stat
from abc import abstractmethod
from contextlib import closing
from typing import ClassVar, NamedTuple

from sessions_app.tooling.arguments import Arguments
from sessions_app.workspace.files import diffs, editing, read_parts
from sessions_app.workspace.files.folder import Folder, shown
from sessions_app.workspace.files.versions import ABSENT, LARGEST_KEPT, digest, mode_of
from sessions_app.workspace.git.write_rules import refuse_writes
from sessions_app.workspace.tracking import collecting, net_changes, plans
from sessions_app.workspace.tracking.call_records import CallRecord
from sessions_app.workspace.tracking.plans import NEW_FILE, Plan
from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.tracking.witness.path_locks import Claims
from sessions_app.workspace.tracking.workspace import Workspace
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome, outcome

from .handling import WorkspaceCall

TOO_LARGE = f"is over {LARGEST_KEPT >> 20} MB, so file tools cannot change it. Use shell."


class FileWrite(Arguments):
    """The arguments of a tool that gives one file new content."""

    replaces_all_content: ClassVar[bool]  # so its author must have read the file

    path: str

    @abstractmethod
    def applied_to(self, name: str, old: bytes | None) -> tuple[bytes, str]:
        """Return the new content, and a line for the model about it. `old` is None if there is no file."""


class PlannedWrite(NamedTuple):
    path: str
    version: str  # of the old content
    old: bytes
    new: bytes
    summary: str

    def diff(self) -> str:
        lines = net_changes.diff_lines(self.old, self.new) or []
        if not lines and self.old != self.new:  # an approval must still show what would be written
            lines = ["Binary content is replaced by:\n", editing.printable(self.new.decode(errors="replace"))]
        return net_changes.with_header(self.path, lines, created=not self.version)

    def fingerprint(self) -> str:
        """Name the lines that it removes and adds, whatever lies around them."""
        old, new = diffs.split(self.old), diffs.split(self.new)
        changed = [(old[h.start : h.end], new[h.new_start : h.new_end]) for h in diffs.hunks(old, new)]
        return digest(repr((self.path, bool(self.version), changed)).encode())


async def write(call: WorkspaceCall, wanted: FileWrite) -> Outcome:
    if call.access == "READ_ONLY":
        raise WorkspaceError("You may only read. Describe the change in your answer instead.")
    folder, record = call.folder, call.record

    def write_in_turn(store: Store) -> Outcome:
        if earlier := record.recall(store):
            return earlier
        with closing(Claims(store.home, folder)) as claims:
            claims.take(folder.resolve(wanted.path))  # a command that has just written it records that first
            collecting.catch_up(store, folder)
            return _write(store, folder, record, wanted, call.seen)

    return await call.workspace.locked(write_in_turn)


async def preview(workspace: Workspace, folder: Folder, wanted: FileWrite, key: str) -> str:
    """Return the diff of the call with this key, which may from now on make no other change."""

    def remember(store: Store) -> str:
        planned = plan_write(store, folder, wanted)
        store.set_fact(_previewed(key), planned.fingerprint())
        return planned.diff()

    return await workspace.locked(remember)


def _previewed(key: str) -> str:
    return f"previewed {key}"


def _write(
    store: Store, folder: Folder, call: CallRecord, wanted: FileWrite, seen: dict[str, str]
) -> Outcome:
    path, before, old, new, summary = planned = plan_write(store, folder, wanted)
    name = shown(path)
    unread = read_parts.why_unknown(seen, name, digest(old)) if before else ""
    if wanted.replaces_all_content and unread:
        raise WorkspaceError(f"{name} {unread}. Read all of it first, or use edit_file.")
    if (previewed := store.fact(_previewed(call.key))) and previewed != planned.fingerprint():
        raise WorkspaceError(
            f"{name} has changed since the user saw this call's preview, and the call would now change other "
            "lines. Nothing was written. Read the file again."
        )
    after = store.keep(mode_of(before) or NEW_FILE, new)
    plan = Plan(
        folder.copy, {path: (before, after)} if after != before else {}, facts={_previewed(call.key): None}
    )
    plan.add_missing_folders(folder)
    plan.credit(call.author, call.key)
    plans.carry_out(store, folder, plan)
    return call.conclude(store, outcome(summary, seen={} if unread else {name: digest(new)}))


def plan_write(store: Store, folder: Folder, wanted: FileWrite) -> PlannedWrite:
    path = folder.resolve(wanted.path)
    name = shown(path)
    refuse_writes(folder, [path])
    status = folder.stat(path)
    if wanted.path.endswith("/") or (status and not stat.S_ISREG(status.st_mode)):
        raise WorkspaceError(f"{wanted.path} is not a regular file. Name a file.")
    version = store.capture(folder, path) if status else ABSENT
    if (old := store.content(version)) is None:
        is_large = status and status.st_size > LARGEST_KEPT
        raise WorkspaceError(f"{name} {TOO_LARGE if is_large else 'cannot be read. Check its permissions.'}")
    new, summary = wanted.applied_to(name, old if version else None)
    if len(new) > LARGEST_KEPT:
        raise WorkspaceError(f"The new content of {name} {TOO_LARGE}")
    return PlannedWrite(
        path, version, old, new, summary if new != old or not version else f"{name} is unchanged."
    )
