"""`retinue restore`."""

import gzip
import json
import os
import re
import shutil
import tarfile
import tempfile
import zlib
from pathlib import Path
from typing import Any

from config import environment
from config.backends import SQLITE_FILE
from config.environment import SetupError
from config.processes import startup
from config.processes.locks import sole_server

from .backup import MANIFEST, SECRET_KEY_FILE, require_sqlite, tracking_name

# The database comes last, as it marks the end.
PARTS = ("agents", "workspaces", "tracking", SECRET_KEY_FILE, SQLITE_FILE)


def restore(file: Path) -> None:
    require_sqlite()
    home = environment.home()
    with sole_server(home), tempfile.TemporaryDirectory(dir=home) as scratch:
        if any((home / part).exists() for part in PARTS if part != SECRET_KEY_FILE):
            raise SetupError(
                f"{home} holds data already: move it aside, or set RETINUE_HOME to a new folder."
            )
        staging = Path(scratch)
        try:
            move = _unpack(file.expanduser(), staging, home)
        except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError, ValueError, KeyError) as error:
            raise SetupError(f"{file} is not a whole backup of Retinue ({error}).") from None
        if environment.text("RETINUE_SECRET_KEY") not in ("", (staging / SECRET_KEY_FILE).read_text()):
            raise SetupError("The backup was made under another secret key: unset RETINUE_SECRET_KEY.")
        for leftover in home.glob(f"{SQLITE_FILE}-*"):  # another database's journal
            leftover.unlink()
        for part in PARTS:
            if (staging / part).exists():
                (staging / part).replace(home / part)
        _settle_in(move)
    print(f"Restored {file} into {home}.")


class Move:
    """From the data folder that the backup was made of, to this one."""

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
        return path if inside == path else f"{self.new}/{self.relative(inside)}"


def _unpack(file: Path, staging: Path, home: Path) -> Move:
    with gzip.open(file) as stream, tarfile.open(fileobj=stream, mode="r|") as archive:
        move, folders = None, []
        for entry in archive:
            content = archive.extractfile(entry) if entry.isfile() else None
            if not move:
                if entry.name != MANIFEST or not content:
                    raise ValueError("it has no manifest")
                move = Move(json.load(content), home)
                continue
            path = staging / move.relative(entry.name)
            if entry.name.split("/")[0] not in PARTS or path.resolve() != path:
                raise ValueError(f"{entry.name} does not belong in it")
            path.parent.mkdir(parents=True, exist_ok=True)
            if entry.issym():
                path.symlink_to(move.absolute(entry.linkname))
            elif entry.isdir():
                path.mkdir(exist_ok=True)
                folders.append((path, entry))
            elif content:
                with path.open("xb") as copy:
                    if entry.name.endswith(
                        "/objects/info/alternates"
                    ):  # how a private copy finds its history
                        copy.write(os.fsencode(move.absolute(os.fsdecode(content.read()))))
                    shutil.copyfileobj(content, copy)
                _stamp(path, entry)
        stream.read()  # its checksum is at the end
    if not move or not all((staging / name).is_file() for name in (SQLITE_FILE, SECRET_KEY_FILE)):
        raise ValueError("it has no database")
    for path, entry in reversed(folders):  # only now, as some are read-only
        _stamp(path, entry)
    return move


def _stamp(path: Path, entry: tarfile.TarInfo) -> None:
    path.chmod(entry.mode & 0o777)
    if entry.mtime:
        os.utime(path, (entry.mtime, entry.mtime))


def _settle_in(move: Move) -> None:
    startup.load_django()
    startup.prepare_database()
    from django.db.models import Value
    from django.db.models.functions import Concat, Substr

    from sessions_app.actions.claims import retire
    from sessions_app.models import Session, Worker
    from sessions_app.store.tx import transact

    old, new = f"{move.old}/workspaces/", f"{move.new}/workspaces/"
    moved = Session.objects.filter(execution_mode="CLOUD", workspace__startswith=old)
    moved.update(workspace=Concat(Value(new), Substr("workspace", len(old) + 1)))
    for name in Worker.objects.values_list("name", flat=True):
        with transact(send=lambda _: None) as tx:  # there is no Redis yet
            retire(tx, name, crashed=True)
