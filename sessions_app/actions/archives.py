"""Getting code into and out of a workspace on the server."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from django.conf import settings
from django.contrib.auth.models import User

from sessions_app.archives.packing import gzipped_tar, tar_tree
from sessions_app.archives.unpacking import unpack
from sessions_app.common.errors import Conflict, Rejected, TooLarge
from sessions_app.models import Mode, Session
from sessions_app.resources.disk_quota import record_size, recorded_usage
from sessions_app.resources.scratch import scratch_folder
from sessions_app.workspace.files.folder import STAGING_NAME, Folder

from .requests import create_session


def create_from_archive(user: User, archive: IO[bytes], **fields: Any) -> Session:
    """Start a session whose new folder has the archive's files. `fields` are those of `create_session`."""
    if fields.get("workspace") or fields.get("execution_mode") == Mode.LOCAL:
        raise Rejected("An archive fills a new folder on the server, so leave out workspace and LOCAL mode.")
    if (usage := recorded_usage(user.pk)).used > usage.quota:
        raise TooLarge(usage.refusal())

    def fill(folder: Path) -> None:
        with scratch_folder() as scratch:
            unpack(archive, scratch).rename(folder)

    session = create_session(user, make_folder=fill, **fields)
    record_size(session.pk, session.workspace)
    return session


def download(session: Session, top: str) -> Iterator[bytes]:
    """Pack the workspace as tar.gz, in a folder named `top`."""
    if session.execution_mode == Mode.LOCAL:
        raise Conflict("A LOCAL session's files are on your own computer, not on the server.")
    if not os.path.isdir(session.workspace):
        raise Conflict("The session's folder is no longer there.")
    folder = Folder(session.workspace, session.workspace, hidden=(str(settings.HOME),))

    def excludes(path: str) -> bool:
        return folder.hides(path) or os.path.basename(path) == STAGING_NAME

    return gzipped_tar(tar_tree(folder.path, top, excludes=excludes, unlock=session.owns_workspace))
