"""What the tools for background processes share: finding one, and reading what is new in its output."""

import os
import re
from contextlib import suppress

from sessions_app.common.strings import to_json
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.sandbox.output import HEAD, TAIL, cut_text, without_cut_ending
from sessions_app.workspace.sandbox.process_files import ProcessFiles, ProcessState
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import LOST, Outcome, outcome

from .handling import WorkspaceCall


def find_process(call: WorkspaceCall, process_id: str) -> tuple[ProcessFiles, ProcessState]:
    files = ProcessFiles(call.family_folders, process_id)
    if not (re.fullmatch(r"\w{1,20}", process_id) and (state := files.state())):
        raise WorkspaceError(f"This session has no process {process_id[:40]!r}. Use the id that shell gave.")
    return files, state


def has_news(files: ProcessFiles, reader: str) -> bool:
    """Whether it has ended, or has output that this agent has not been given."""
    if not files.is_alive() or not (state := files.state()):
        return True
    read = files.read_so_far(reader)[0]
    unread = _size(files, state) - read
    # The start of a character is held back until its end comes, so it is no news by itself.
    return unread > 32 or (unread > 0 and bool(without_cut_ending(_logged(files, read, unread) or b".")))


def read_news(call: WorkspaceCall, process_id: str) -> Outcome:
    # Its worker saves the ending before it unlocks the marker, so they are read in the other order.
    running = find_process(call, process_id)[0].is_alive()
    files, state = find_process(call, process_id)
    (read, notes_read), size = files.read_so_far(call.author), _size(files, state)
    head = _logged(files, read, min(HEAD, size - read))
    tail_start = max(read + len(head), size - TAIL)
    tail = _logged(files, tail_start, size - tail_start)
    if len(tail) < size - tail_start:  # the log is full, or has been removed
        tail = state["tail"].encode("latin-1")[tail_start - size :]
    missing = size - read - len(head) - len(tail)
    if not missing:
        head, tail = b"", head + tail
    ready = without_cut_ending(tail) if running else tail
    log = files.log_shown_as(sandboxed=call.access != "FULL" and bubblewrap.is_available())
    text = cut_text(head, ready, missing, log if files.log.exists() else "", size)
    files.mark_read(call.author, size - len(tail) + len(ready), len(state["notes"]))
    answer = {"running": running, "exit_code": None if running else state.get("exit_code"), "output": text}
    notes = state["notes"][notes_read:]
    if not running and "exit_code" not in state:
        notes.append(f"It {state.get('ending', LOST)}.")
    result = outcome(to_json(answer | {"note": "\n".join(notes)} if notes else answer))
    return result if running else result | {"ended_process": process_id}


def _size(files: ProcessFiles, state: ProcessState) -> int:
    with suppress(FileNotFoundError):
        return max(state["size"], files.log.stat().st_size)
    return state["size"]


def _logged(files: ProcessFiles, start: int, length: int) -> bytes:
    with suppress(FileNotFoundError), open(files.log, "rb") as log:
        return os.pread(log.fileno(), max(length, 0), start)
    return b""
