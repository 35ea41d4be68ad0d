"""Folders for what a request unpacks, clones or pushes."""

import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from django.conf import settings

from sessions_app.workspace.files.trees import remove_tree, temporary_tree

ABANDONED_AFTER = 3600  # seconds


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """An empty folder that is removed afterwards. It is in the data folder, so it can become a workspace."""
    uploads = settings.HOME / "uploads"
    uploads.mkdir(exist_ok=True)
    for left in uploads.iterdir():  # by a crash
        with suppress(FileNotFoundError):
            if left.stat().st_mtime < time.time() - ABANDONED_AFTER:
                remove_tree(left)
    with temporary_tree(uploads) as scratch:
        yield scratch
