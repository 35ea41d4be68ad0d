"""Taking what commands have done into the edit log, and clearing up after those that were cut short."""

import time
from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from sessions_app.workspace.files.folder import Folder
from sessions_app.workspace.files.versions import is_folder, version
from sessions_app.workspace.git import guard
from sessions_app.workspace.git.ignores import Ignores, Surroundings
from sessions_app.workspace.git.repositories import repository_of
from sessions_app.workspace.types.outcomes import outcome

from . import call_records, edit_log, scans, snapshot
from .call_records import LEASE_NS, CallRecord, RecordedCommand, Watch
from .edit_log import Edit
from .formerly_ignored import still_ignored
from .store import Store
from .witness.journal import JournalContent, JournalEntry, is_being_written, read_journal

CUT_SHORT = (
    "This call was cut short by a restart or a cancel, and was not run again. "
    "It may have partly taken effect: check before you repeat it."
)
ALL_READ = -1  # in place of a position in a journal
PROMPT_WRITE_NS = 250_000_000  # a file that changed this soon after a command opened it holds that write


def surroundings_of(folder: Folder) -> Surroundings:
    repository = repository_of(folder)
    return (
        Surroundings(repository.top.root, tuple(repository.rules))
        if repository
        else Surroundings(folder.root, ())
    )


def _ignores(folder: Folder, instead: dict[str, bytes] | None = None) -> Ignores:
    return Ignores(folder, surroundings_of(folder), instead)


def catch_up(store: Store, folder: Folder, *, ending: str = "") -> None:
    """Record what the folder's commands have done so far. Call it before reading the log, or writing a file.

    `ending` is the key of a command that is dead, and whose caller will close its record.
    """
    commands = [command for command in call_records.commands(store.home) if command.copy == folder.copy]
    records = {command.key: CallRecord(store.home, command.author, command.key) for command in commands}
    over = [
        command
        for command in commands
        if command.key == ending or not (command.alive or is_being_written(records[command.key].journal))
    ]
    for command in over:
        guard.recover(folder, records[command.key].guard_journal)
    edits = [
        edit
        for command in commands
        if command.watch == Watch.WITNESS
        for edit in _read_edits(store, folder, command, records[command.key], command in over)
    ]
    if edits:
        edits = sorted(_judged_again(folder, edits), key=lambda edit: edit.ended)
        edit_log.record(store, still_ignored(store, edits, partial(_ignores, folder)))
        if not folder.copy:
            snapshot.note_versions(store, {e.path: e.after for e in edits if not e.is_overflow})
    if scanned := [command for command in commands if command.watch == Watch.SCAN and not command.copy]:
        scanned.sort(key=lambda command: (command.key == ending, command.started), reverse=True)
        found = scans.edits_among(folder, scan(store, folder), scanned)
        edit_log.record(store, still_ignored(store, found, partial(_ignores, folder)))
    store.commit()
    for command in over:
        if command.key != ending:
            records[command.key].save_ending(outcome(CUT_SHORT, failed=True))
            close(store, records[command.key])


def scan(store: Store, folder: Folder) -> list[snapshot.Difference]:
    return snapshot.refresh(store, folder, _ignores(folder))


def close(store: Store, call: CallRecord) -> None:
    """Remove the traces of a command whose changes are recorded."""
    call.close()
    store.set_fact(_journal_name(call), None)
    store.release(_journal_name(call))


def forget(store: Store, folder: Folder, authors: list[str]) -> None:
    """Drop these authors' commands, and the last scan unless another's command still needs it."""
    others = []
    for command in call_records.commands(store.home):
        if command.author in authors:
            call = CallRecord(store.home, command.author, command.key)
            guard.recover(folder, call.guard_journal)
            close(store, call)
        else:
            others.append(command)
    if all(command.watch != Watch.SCAN for command in others):
        snapshot.discard(store)


def _journal_name(call: CallRecord) -> str:
    return f"journal {call.key}"


def _read_edits(
    store: Store, folder: Folder, command: RecordedCommand, call: CallRecord, is_over: bool
) -> list[Edit]:
    """Return the edits in the part of a journal that has not been read, and keep their contents."""
    name = _journal_name(call)
    if not call.journal_size() or (position := store.fact(name) or 0) == ALL_READ:
        return []
    entries = []
    with open(call.journal, "rb") as file:
        file.seek(position)
        for record in read_journal(file):
            if not isinstance(record, JournalContent):
                entries.append(record)
            elif store.has_room_for(record.content):
                store.add_content(*record)
                if not is_over:  # the edit that needs it may come later
                    store.hold(name, [version(0, record.digest)])
        ended = [entry for entry in entries if entry.after is not None]
        if is_over and file.tell():
            file.seek(0)
            ended += _unfinished(
                store, folder, command, read_journal(file, contents=False) if position else entries
            )
            store.set_fact(name, ALL_READ)
        elif file.tell() != position:
            store.set_fact(name, file.tell())
    return _as_edits(store, folder, command, ended)


def _as_edits(
    store: Store, folder: Folder, command: RecordedCommand, entries: list[JournalEntry]
) -> list[Edit]:
    """Make edits. A second writer of an open file can show late, and makes the earlier ones uncertain too."""
    doubted = {(entry.path, entry.open_since) for entry in entries if entry.uncertain and entry.open_since}
    for path, since in doubted:
        edit_log.mark_uncertain(store, folder.copy, command.author, path, since)
    edits = []
    for entry in entries:
        if entry.before != entry.after:
            fields = entry._asdict()
            fields["uncertain"] |= (entry.path, fields.pop("open_since") or entry.began) in doubted
            edits.append(Edit(None, folder.copy, command.author, command.key, **fields))
    return edits


def _unfinished(
    store: Store, folder: Folder, command: RecordedCommand, records: Iterable[JournalContent | JournalEntry]
) -> list[JournalEntry]:
    """End the changes that a killed witness left open. A file may have been edited by anyone since."""
    latest = {record.path: record for record in records if isinstance(record, JournalEntry)}
    ended = []
    for entry in latest.values():
        if entry.after is None:
            with suppress(PermissionError):
                after, when = (
                    store.capture(folder, entry.path, entry.before),
                    scans.changed_at(folder, entry.path),
                )
                is_late = when > max(entry.began + PROMPT_WRITE_NS, command.until - LEASE_NS)
                uncertain = entry.uncertain or (is_late and not is_folder(after))
                ended.append(entry._replace(after=after, ended=time.time_ns(), uncertain=uncertain))
    return ended


def _judged_again(folder: Folder, edits: list[Edit]) -> list[Edit]:
    """Judge new files by the latest ignore rules, which a command may have written after the files."""
    if not any(edit.path.endswith(".gitignore") for edit in edits):
        return edits
    ignores, verdicts = _ignores(folder), {}
    for path, (first, *_) in edit_log.by_path(edits).items():
        if not (first.before or first.moved or first.is_overflow):
            verdicts[path] = ignores.outermost(path, is_folder(first.after))
    return [edit._replace(ignored=verdicts.get(edit.path, edit.ignored)) for edit in edits]
