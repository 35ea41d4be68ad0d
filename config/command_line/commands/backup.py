"""`retinue backup`. It does not load Django or migrate, so it can come before an upgrade."""

import contextlib
import fcntl
import io
import json
import os
import shutil
import sqlite3
import stat
import tarfile
import tempfile
from pathlib import Path
from typing import IO

from config import environment
from config.backends import SQLITE_FILE
from config.environment import SetupError
from config.processes.supervisor import raise_open_file_limit
from sessions_app.workspace.files.versions import digest

MANIFEST = "retinue-backup.json"
SECRET_KEY_FILE = "secret-key"


def require_sqlite() -> None:
    if environment.text("RETINUE_DATABASE_URL"):
        raise SetupError("This is for the embedded database: with PostgreSQL, use pg_dump and pg_restore.")


def tracking_name(workspace: Path | str) -> str:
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
            with tarfile.open(fileobj=draft, mode="w:gz", compresslevel=1) as archive:
                _pack(archive, home)
            draft.flush()
            os.fsync(draft.fileno())
            os.replace(draft.name, target)
        finally:
            Path(draft.name).unlink(missing_ok=True)
    print(f"Saved {home} in {target}, which holds the secret key: keep it private.")


def _pack(archive: tarfile.TarFile, home: Path) -> None:
    """The result is what a power cut would leave, and Retinue recovers from it in the same way."""
    managed = {tracking_name(folder): folder for folder in home.glob("workspaces/*")}
    manifest = {"home": str(home), "workspaces": [folder.name for folder in managed.values()]}
    _add_file(archive, MANIFEST, io.BytesIO(json.dumps(manifest).encode()))
    _add_file(archive, SECRET_KEY_FILE, io.BytesIO(environment.secret_key().encode()))
    _add_tree(archive, home, home / "agents")
    with contextlib.ExitStack() as stack, tempfile.TemporaryDirectory(dir=home) as scratch:
        # No file tool runs in a workspace from the database's snapshot until that workspace is packed.
        locks = {state: stack.enter_context((state / "lock").open("a")) for state in home.glob("tracking/*/")}
        for state in sorted(locks):
            fcntl.flock(locks[state], fcntl.LOCK_EX)
        _snapshot(home / SQLITE_FILE, Path(scratch, SQLITE_FILE))
        for state in sorted(locks, key=os.path.getmtime, reverse=True):  # those in use wait least
            _add_tree(archive, home, state)
            if folder := managed.pop(state.name, None):
                _add_tree(archive, home, folder)
            locks[state].close()
        for folder in managed.values():
            _add_tree(archive, home, folder)
        with open(Path(scratch, SQLITE_FILE), "rb") as database:
            _add_file(archive, SQLITE_FILE, database)


def _snapshot(database: Path, copy: Path) -> None:
    try:
        with contextlib.closing(sqlite3.connect(database, timeout=30)) as source:
            source.execute("VACUUM INTO ?", [str(copy)])
    except sqlite3.Error as error:
        raise SetupError(f"The database {database} could not be copied ({error}).") from None


def _add_tree(archive: tarfile.TarFile, home: Path, top: Path) -> None:
    """Walks by descriptor, as a running command may swap a folder for a link that leads outside."""

    def unless_gone(error: OSError) -> None:
        if not isinstance(error, FileNotFoundError):
            raise error

    with contextlib.suppress(FileNotFoundError):  # there is none, or its session was just deleted
        for path, folders, files, parent in os.fwalk(top, onerror=unless_gone):
            inside = os.path.relpath(path, home)
            archive.addfile(_entry(inside, tarfile.DIRTYPE, os.stat(parent)))
            for name in (*folders, *files):
                with contextlib.suppress(FileNotFoundError):
                    _add_entry(archive, f"{inside}/{name}", name, parent)


def _add_entry(archive: tarfile.TarFile, path: str, name: str, parent: int) -> None:
    status = os.stat(name, dir_fd=parent, follow_symlinks=False)
    if stat.S_ISLNK(status.st_mode):
        link = _entry(path, tarfile.SYMTYPE, status)
        link.linkname = os.readlink(name, dir_fd=parent)
        archive.addfile(link)
    elif stat.S_ISREG(status.st_mode):
        descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=parent)
        # Copied first: tar needs the size in advance, and a command may be changing it.
        with open(descriptor, "rb") as file, tempfile.SpooledTemporaryFile(16 << 20) as copy:
            shutil.copyfileobj(file, copy)
            _add_file(archive, path, copy, status)


def _add_file(
    archive: tarfile.TarFile, path: str, file: IO[bytes], status: os.stat_result | None = None
) -> None:
    entry = _entry(path, tarfile.REGTYPE, status)
    entry.size = file.seek(0, os.SEEK_END)
    file.seek(0)
    archive.addfile(entry, file)


def _entry(path: str, kind: bytes, status: os.stat_result | None) -> tarfile.TarInfo:
    entry = tarfile.TarInfo(path)
    entry.type, entry.mode = kind, status.st_mode & 0o777 if status else 0o600
    if status:
        entry.mtime = status.st_mtime
    return entry
