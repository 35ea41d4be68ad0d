"""Locks that hold across processes, and small records that are replaced whole."""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(file: Path) -> Iterator[None]:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    with open(file, "a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def save_json(file: Path, value: object) -> None:
    """Replace the file in one step. The caller holds the lock that covers it."""
    staged = file.with_suffix(".new")
    staged.write_text(json.dumps(value))
    os.replace(staged, file)
