"""Getting code into and out of a workspace on the server."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.contrib.auth.models import User

from sessions_app.archives.packing import pack
from sessions_app.archives.unpacking import unpack
from sessions_app.common.errors import Conflict, Rejected
from sessions_app.models import Mode, Session
from sessions_app.resources.server_folders import new_workspace
from sessions_app.workspace.files.trees import remove_tree

from .requests import create_session

ABANDONED_AFTER = 3600  # seconds


def create_from_archive(user: User, archive: IO[bytes], **fields: Any) -> Session:
    """`fields` are those of `create_session`."""
    if fields.get("workspace") or fields.get("execution_mode") == Mode.LOCAL:
        raise Rejected("An archive fills a new folder on the server, so leave out workspace and LOCAL mode.")
    uploads = settings.HOME / "uploads"
    uploads.mkdir(exist_ok=True)
    for scratch in uploads.iterdir():  # what a crash left
        with suppress(FileNotFoundError):
            if scratch.stat().st_mtime < time.time() - ABANDONED_AFTER:
                remove_tree(scratch)

    def fill(folder: Path) -> None:
        with tempfile.TemporaryDirectory(dir=uploads) as scratch:
            unpack(archive, Path(scratch)).rename(folder)

    return create_session(user, make_folder=fill, **fields)


def download(session: Session, top: str) -> Iterator[bytes]:
    """The workspace as tar.gz, in a folder named `top`."""
    if session.execution_mode == Mode.LOCAL:
        raise Conflict("A LOCAL session's files are on your own computer, not on the server.")
    if not os.path.isdir(session.workspace):
        raise Conflict("The session's folder is no longer there.")
    return pack(new_workspace(session.workspace).premises.folder, top)
