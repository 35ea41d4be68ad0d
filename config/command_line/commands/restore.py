"""`retinue restore`, which fills an empty data folder from a backup."""

import errno
import json
import os
import re
import stat
import sys
from decimal import Decimal
from pathlib import Path
from typing import IO, Any

from config import environment
from config.backends import SQLITE_FILE
from config.environment import SetupError
from config.processes import startup
from config.processes.locks import sole_server
from sessions_app.archives.entries import DAMAGE_ERRORS, HARD_LINK, ArchiveEntry, tar_entries
from sessions_app.archives.packing import OPAQUE_ATTRIBUTE, OPAQUE_FIELD
from sessions_app.common.errors import Rejected
from sessions_app.workspace.files.trees import FolderCursor, temporary_tree

from .backup import MANIFEST, SECRET_KEY_FILE, require_sqlite, tracking_name

# The database comes last, as it marks the end.
PARTS = ("agents", "workspaces", "tracking", SECRET_KEY_FILE, SQLITE_FILE)
PIECE_BYTES = 1 << 20
LONGEST_LINK = 4095
LARGEST_HEADER = 1 << 30  # a sparse file's lists every stretch of its data


def restore(file: Path) -> None:
    require_sqlite()
    home = environment.home()
    with sole_server(home), temporary_tree(home) as staging:
        if any((home / part).exists() for part in PARTS if part != SECRET_KEY_FILE):
            raise SetupError(
                f"{home} holds data already: move it aside, or set RETINUE_HOME to a new folder."
            )
        try:
            with file.expanduser().open("rb") as archive:
                move = _unpack(archive, staging, home)
        except (*DAMAGE_ERRORS, Rejected, KeyError, OSError) as error:
            # gzip raises OSError with no number. The other two mean a path through a file or a link.
            if isinstance(error, OSError) and error.errno not in (None, errno.ENOTDIR, errno.ELOOP):
                raise
            raise SetupError(f"{file} is not a whole backup of Retinue ({error}).") from None
        if environment.text("RETINUE_SECRET_KEY") not in ("", (staging / SECRET_KEY_FILE).read_text()):
            raise SetupError("The backup was made under another secret key: unset RETINUE_SECRET_KEY.")
        for leftover in home.glob(f"{SQLITE_FILE}-*"):  # another database's journal
            leftover.unlink()
        for part in PARTS:
            if (staging / part).exists():
                (staging / part).replace(home / part)
        _update_database(move)
    print(f"Restored {file} into {home}.")


class Relocation:
    """Turns paths in the data folder that the backup was made of into paths in this one."""

    def __init__(self, manifest: dict[str, Any], home: Path) -> None:
        self.old, self.new = Path(manifest["home"]), home
        # A workspace's tracking state is filed under its absolute path.
        self._tracking = {
            tracking_name(self.old / "workspaces" / name): tracking_name(home / "workspaces" / name)
            for name in manifest["workspaces"]
        }

    def relative(self, path: str) -> str:
        return re.sub(r"(?<=^tracking/)\w+", lambda found: self._tracking.get(found[0], found[0]), path)

    def absolute(self, path: str) -> str:
        inside = path.removeprefix(f"{self.old}/")
        moved = f"{self.new}/{self.relative(inside)}"
        return path if inside == path or len(os.fsencode(moved)) > LONGEST_LINK else moved


def _unpack(archive: IO[bytes], staging: Path, home: Path) -> Relocation:
    entries = tar_entries(archive, LARGEST_HEADER)
    manifest = next(entries, None)
    if not manifest or manifest.name != MANIFEST or not manifest.content:
        raise ValueError("it has no manifest")
    move, folders = Relocation(json.load(manifest.content), home), []
    with FolderCursor(staging) as cursor, FolderCursor(staging) as originals:
        for entry in entries:
            name = _go_to_parent(cursor, move.relative(entry.name))
            if entry.kind == stat.S_IFDIR:
                cursor.go_to([*cursor.names, name], make=True)
                folders.append(entry)
                if OPAQUE_FIELD in entry.fields:
                    _restore_overlay_mark(cursor, name, entry)
            elif entry.kind == stat.S_IFCHR:
                _restore_overlay_mark(cursor, name, entry)
            elif entry.kind == stat.S_IFLNK:
                os.symlink(move.absolute(entry.target), name, dir_fd=cursor.descriptor)
            elif entry.kind == HARD_LINK:
                original = _go_to_parent(originals, move.relative(entry.target))
                places = {"src_dir_fd": originals.descriptor, "dst_dir_fd": cursor.descriptor}
                os.link(original, name, follow_symlinks=False, **places)
            elif entry.content:
                flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
                with open(os.open(name, flags, 0o600, dir_fd=cursor.descriptor), "wb") as file:
                    _write_content(file, entry, entry.content, move)
                _set_mode_and_time(cursor, name, entry)
        for entry in reversed(folders):  # only now, as some are read-only
            _set_mode_and_time(cursor, _go_to_parent(cursor, move.relative(entry.name)), entry)
    if not all((staging / name).is_file() for name in (SQLITE_FILE, SECRET_KEY_FILE)):
        raise ValueError("it has no database")
    return move


def _go_to_parent(cursor: FolderCursor, path: str) -> str:
    """Open the folder that holds `path`, making it if need be, and return the last name in the path."""
    names = path.split("/")
    if names[0] not in PARTS or {"", ".", ".."} & set(names):
        raise ValueError(f"{path} does not belong in it")
    cursor.go_to(names[:-1], make=True)
    return names[-1]


def _restore_overlay_mark(cursor: FolderCursor, name: str, entry: ArchiveEntry) -> None:
    """Make a whiteout, or mark the open folder as opaque. A system that has neither only gets a warning."""
    try:
        if entry.kind == stat.S_IFCHR:
            os.mknod(name, stat.S_IFCHR, 0, dir_fd=cursor.descriptor)
        else:
            os.setxattr(cursor.descriptor, OPAQUE_ATTRIBUTE, b"y")
    except (OSError, AttributeError) as error:
        print(f"A private copy's deletion of {entry.name[:200]!r} is lost: {error}", file=sys.stderr)


def _write_content(file: IO[bytes], entry: ArchiveEntry, content: IO[bytes], move: Relocation) -> None:
    # This file is how a private copy finds the history of its workspace.
    if entry.name.endswith("/objects/info/alternates") and entry.size < PIECE_BYTES:
        file.write(os.fsencode(move.absolute(os.fsdecode(content.read()))))
        return
    for offset, length in entry.extents or [(0, entry.size)]:
        content.seek(file.seek(offset))
        for start in range(0, length, PIECE_BYTES):
            file.write(content.read(min(PIECE_BYTES, length - start)))
    file.truncate(entry.size)


def _set_mode_and_time(cursor: FolderCursor, name: str, entry: ArchiveEntry) -> None:
    if modified := int(Decimal(entry.fields.get("mtime", entry.modified)).scaleb(9)):
        os.utime(name, ns=(modified, modified), dir_fd=cursor.descriptor)
    os.chmod(name, entry.mode & 0o777, dir_fd=cursor.descriptor)


def _update_database(move: Relocation) -> None:
    """Point sessions at their new folders, and take them from the workers that held them."""
    startup.load_django()
    startup.prepare_database()
    from django.db.models import Value
    from django.db.models.functions import Concat, Substr

    from sessions_app.actions.worker_losses import end_lease
    from sessions_app.models import Session, Worker
    from sessions_app.store.tx import transact

    old, new = f"{move.old}/workspaces/", f"{move.new}/workspaces/"
    moved = Session.objects.filter(execution_mode="CLOUD", workspace__startswith=old)
    moved.update(workspace=Concat(Value(new), Substr("workspace", len(old) + 1)))
    for name in Worker.objects.values_list("name", flat=True):
        with transact(send=lambda _: None) as tx:  # there is no Redis yet
            end_lease(tx, name, crashed=True)
