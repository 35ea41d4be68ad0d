"""The file in which a witness writes down a command's changes. It outlasts a crash of either.

Each record is a line of JSON: its kind, then its fields. A content's bytes follow its record. The witness
holds a lock on the file for as long as it may write.
"""

import fcntl
import json
from collections.abc import Iterator
from pathlib import Path
from typing import IO, NamedTuple

from sessions_app.workspace.files.folder import try_lock
from sessions_app.workspace.files.versions import digest, version


class JournalContent(NamedTuple):
    digest: str
    content: bytes


class JournalEntry(NamedTuple):
    """A path's change. It is written once before it happens, with no `after`, and again when it is over."""

    path: str
    before: str
    began: int  # in nanoseconds
    ignored: str = ""  # see `Edit`
    moved: bool = False
    uncertain: bool = False
    after: str | None = None
    ended: int = 0
    open_since: int = 0  # if earlier entries have told what was done so far to a file that stayed open


class JournalWriter:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._digests: set[str] = set()
        self.flush = file.flush

    def keep(self, mode: int, content: bytes) -> str:
        """Save a content, and return its version."""
        if (name := digest(content)) not in self._digests:
            self._digests.add(name)
            self._file.write(b'["content", "%s", %d]\n' % (name.encode(), len(content)))
            self._file.write(content)
        return version(mode, name)

    def add(self, change: JournalEntry) -> None:
        self._file.write(json.dumps(["change", *change]).encode() + b"\n")


def read_journal(file: IO[bytes], *, contents: bool = True) -> Iterator[JournalContent | JournalEntry]:
    """Give the whole records from the file's position on, and leave it just after the last of them."""
    while True:
        start = file.tell()
        try:
            kind, *fields = json.loads(line := file.readline())
        except ValueError:  # it is still being written, or a crash cut it short
            break
        if not line.endswith(b"\n"):
            break
        if kind == "change":
            yield JournalEntry(*fields)
        elif not contents:
            file.seek(fields[1], 1)
        elif len(content := file.read(fields[1])) == fields[1]:
            yield JournalContent(fields[0], content)
        else:
            break
    file.seek(start)


def is_being_written(journal: Path) -> bool:
    try:
        with open(journal, "rb") as file:
            return not try_lock(file, fcntl.LOCK_SH)
    except FileNotFoundError:
        return False
