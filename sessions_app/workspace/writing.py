"""What write_file and edit_file would make of a file as it is now."""

import stat
from typing import NamedTuple

from . import ledger, text
from .folder import Folder, shown
from .plans import NEW_FILE, Plan
from .store import Store
from .tools import EditFile, WriteFile
from .types import WorkspaceError
from .versions import ABSENT, LARGEST_KEPT, digest, mode_of

TOO_LARGE = f"is over {LARGEST_KEPT >> 20} MB or unreadable, so file tools cannot change it. Use shell."


class Draft(NamedTuple):
    path: str
    version: str  # of the old content
    old: bytes
    new: bytes
    summary: str

    def diff(self) -> str:
        lines = ledger.diff_lines(self.old, self.new)
        if not lines and self.old != self.new:  # an approval must still show what would be written
            lines = ["Binary content is replaced by:\n", text.printable(self.new.decode(errors="replace"))]
        return ledger.with_header(self.path, lines, created=not self.version)

    def is_known(self, seen: dict[str, str]) -> bool:
        return not self.version or seen.get(shown(self.path)) == digest(self.old)

    def plan(self, store: Store, folder: Folder) -> Plan:
        after = store.keep(mode_of(self.version) or NEW_FILE, self.new)
        plan = Plan(folder.copy, {self.path: (self.version, after)} if after != self.version else {})
        plan.add_missing_folders(folder)
        return plan


def draft(store: Store, folder: Folder, wanted: WriteFile | EditFile) -> Draft:
    path = folder.resolve(wanted.path)
    name = shown(path)
    if ".git" in path.lower().split("/"):
        raise WorkspaceError("File tools may not write inside .git, as git runs what it finds there.")
    status = folder.stat(path)
    if wanted.path.endswith("/") or (status and not stat.S_ISREG(status.st_mode)):
        raise WorkspaceError(f"{wanted.path} is not a regular file. Name a file.")
    version = store.capture(folder, path) if status else ABSENT
    old = folder.read(path, LARGEST_KEPT) if store.content(version) is None else store.content(version)
    if old is None or (version and not version.endswith(digest(old))):
        raise WorkspaceError(f"{name} {TOO_LARGE}")
    if isinstance(wanted, WriteFile):
        new, summary = text.rewrite(old, wanted.content), f"{'Replaced' if version else 'Created'} {name}."
    elif version:
        new, places = text.edit(old, wanted.old_string, wanted.new_string, wanted.replace_all)
        summary = f"Edited {name}." if places == 1 else f"Edited {name} in {places} places."
    else:
        raise WorkspaceError(f"{name} does not exist. Create it with write_file.")
    if len(new) > LARGEST_KEPT:
        raise WorkspaceError(f"The new content of {name} {TOO_LARGE}")
    if version:
        store.keep(mode_of(version), old)  # even if the store is full
    return Draft(path, version, old, new, summary if new != old or not version else f"{name} is unchanged.")
