"""Putting each change that a scan finds down to the command that made it, or to nobody."""

import re
import time
from contextlib import suppress
from posixpath import basename

from sessions_app.workspace.files.folder import Folder, parents
from sessions_app.workspace.files.versions import digest_of
from sessions_app.workspace.git import settings_guard

from . import call_records, edit_log
from .call_records import CallRecord, Command
from .edit_log import Edit, Step
from .snapshot import Snapshot, is_older
from .store import Store


def scan(store: Store, snapshot: Snapshot) -> None:
    folder = snapshot.folder
    commands = call_records.commands(store.home, folder.copy)
    steps = snapshot.refresh(store)
    if commands and snapshot.lost_ignored:
        steps = _without_revealed(folder, steps, min(command.started for command in commands))
    words = {command.key: _words(command.text) for command in commands} if steps else {}
    now = time.time_ns()
    edits = []
    for path, step in sorted(steps.items()) if commands else []:
        when = _changed_at(folder, path)
        suspects = [command for command in commands if command.alive or when <= command.until]
        if suspects:
            chosen = max(
                suspects, key=lambda command: _likelihood(command, words[command.key], path, when, now)
            )
            uncertain = any(command.author != chosen.author for command in suspects)
            edits.append(Edit(None, folder.copy, chosen.author, chosen.key, path, *step, uncertain))
    edit_log.record(store, edits)
    store.commit()
    for command in commands:
        if not command.alive:
            if command.git_settings is not None:
                settings_guard.disarm(folder, snapshot.repositories(), command.git_settings)
            CallRecord(store.home, command.author, command.key).close()


def scan_if_busy(store: Store, snapshot: Snapshot) -> None:
    """Before Retinue writes, running commands are credited with what they have done so far."""
    if call_records.commands(store.home, snapshot.folder.copy):
        scan(store, snapshot)


def _without_revealed(folder: Folder, steps: dict[str, Step], started: int) -> dict[str, Step]:
    """Old contents that turn up as an ignored path goes were moved from it. An undo must not delete them."""
    known = {digest_of(before) for before, _ in steps.values()} | {""}

    def is_revealed(path: str, before: str, after: str) -> bool:
        status = None if before or digest_of(after) in known else folder.stat(path)
        return status is not None and is_older(status.st_mtime_ns, started)

    return {path: step for path, step in steps.items() if not is_revealed(path, *step)}


def _words(command: str) -> set[str]:
    return set(re.findall(r"[^\s/'\"<>|&;()=,]+", command))


def _likelihood(command: Command, words: set[str], path: str, when: int, now: int) -> tuple[int, ...]:
    names_file = words.issuperset(_words(basename(path)))
    folders_named = len(words.intersection(path.split("/")[:-1]))
    return when <= command.until, names_file, folders_named, command.until <= now, command.started


def _changed_at(folder: Folder, path: str) -> int:
    """For a deleted path, that is when the nearest folder above it changed."""
    for nearest in (path, *reversed(parents(path)), ""):
        with suppress(PermissionError):
            if status := folder.stat(nearest):
                return status.st_ctime_ns
    return 0
