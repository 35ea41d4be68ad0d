"""`retinue backup`. It does not load Django or migrate, so it can come before an upgrade."""

import contextlib
import json
import os
import re
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

from config import environment
from config.backends import SQLITE_FILE
from config.environment import SetupError
from config.processes.locks import try_lock
from config.processes.supervisor import raise_open_file_limit
from sessions_app.archives.packing import gzipped_tar, tar_bytes, tar_file, tar_tree
from sessions_app.workspace.files.trees import temporary_tree
from sessions_app.workspace.files.versions import digest

MANIFEST = "retinue-backup.json"
SECRET_KEY_FILE = "secret-key"
LOCK_WAIT_SECONDS = 3  # for all workspaces together, as those already locked wait meanwhile
# Sandboxes' temporary files, package caches and overlays' scratch files, all of which are made again.
NOT_SAVED = re.compile(r"tracking/[^/]+/(sandboxes|caches|private/[^/]+/work/[^/]+)")
SHOWN_PATH_CHARACTERS = 200


def require_sqlite() -> None:
    if environment.text("RETINUE_DATABASE_URL"):
        raise SetupError("This is for the embedded database: with PostgreSQL, use pg_dump and pg_restore.")


def tracking_name(workspace: Path | str) -> str:
    """The name of the folder under `tracking/` that holds this workspace's state."""
    return digest(os.fsencode(workspace))


def backup(file: Path) -> None:
    require_sqlite()
    home, target = environment.home_path(), file.expanduser().resolve()
    if not (home / SQLITE_FILE).exists():
        raise SetupError(f"There is no database in {home}: check RETINUE_HOME.")
    if target.exists():
        raise SetupError(f"{file} exists already: choose a new name.")
    if not target.parent.is_dir() or target.is_relative_to(home):
        raise SetupError(f"{file} must be in a folder that exists, outside the data folder.")
    raise_open_file_limit()
    with tempfile.NamedTemporaryFile(dir=target.parent, prefix=f".{target.name}-", delete=False) as draft:
        try:
            with contextlib.ExitStack() as stack:
                draft.writelines(gzipped_tar(_members(home, stack)))
            draft.flush()
            os.fsync(draft.fileno())
            os.replace(draft.name, target)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    print(f"Saved {home} in {target}, which holds the secret key: keep it private.")


def _members(home: Path, stack: contextlib.ExitStack) -> Iterator[bytes]:
    """Pack the data folder as a power cut would leave it. Retinue recovers from both in the same way."""

    def tree(top: Path) -> Iterator[bytes]:
        name = str(top.relative_to(home))
        return tar_tree(
            top,
            name,
            excludes=lambda path: bool(NOT_SAVED.fullmatch(f"{name}/{path}")),
            on_left_out=_report_left_out,
            unlock=True,
            exact=True,
        )

    managed = {tracking_name(folder): folder for folder in home.glob("workspaces/*")}
    manifest = {"home": str(home), "workspaces": [folder.name for folder in managed.values()]}
    yield tar_bytes(MANIFEST, json.dumps(manifest).encode())
    yield tar_bytes(SECRET_KEY_FILE, environment.secret_key().encode())
    yield from tree(home / "agents")
    # No file tool runs in a workspace from the database's snapshot until that workspace is packed.
    locks = _lock_workspaces(home.glob("tracking/*/"), stack)
    snapshot = stack.enter_context(temporary_tree(home)) / SQLITE_FILE
    _snapshot(home / SQLITE_FILE, snapshot)
    for state, lock in locks.items():
        yield from tree(state)
        if folder := managed.pop(state.name, None):
            yield from tree(folder)
        lock.close()
    for folder in managed.values():
        yield from tree(folder)
    snapshot.chmod(0o600)
    with snapshot.open("rb") as database:
        yield from tar_file(SQLITE_FILE, database.fileno(), {})


def _lock_workspaces(states: Iterable[Path], stack: contextlib.ExitStack) -> dict[Path, IO[str]]:
    """Lock each workspace's state, and list those used last first, so that they are held up least.

    A workspace that stays locked is packed regardless, or one user could keep everyone from a backup.
    """
    found = []
    for state in states:
        with contextlib.suppress(FileNotFoundError):  # its session was deleted just now
            found.append((state.stat().st_mtime, state, stack.enter_context((state / "lock").open("a"))))
    locks: dict[Path, IO[str]] = {state: lock for _, state, lock in sorted(found, reverse=True)}
    busy, deadline = list(locks), time.monotonic() + LOCK_WAIT_SECONDS
    while (busy := [state for state in busy if not try_lock(locks[state])]) and time.monotonic() < deadline:
        time.sleep(0.01)
    for state in busy:
        print(f"{state} stayed locked, so its workspace is saved in the middle of a change.", file=sys.stderr)
    return locks


def _report_left_out(name: str, why: str) -> None:
    print(f"Left out {name[:SHOWN_PATH_CHARACTERS]!r}: {why}.", file=sys.stderr)


def _snapshot(database: Path, copy: Path) -> None:
    try:
        with contextlib.closing(sqlite3.connect(database, timeout=30)) as source:
            source.execute("VACUUM INTO ?", [str(copy)])
    except sqlite3.Error as error:
        raise SetupError(f"The database {database} could not be copied ({error}).") from None
