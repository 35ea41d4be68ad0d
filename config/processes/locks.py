"""Which `serve`, if any, has a data folder, and where it can be reached."""

import contextlib
import fcntl
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from config.environment import SetupError

USUAL_ADDRESS = "http://127.0.0.1:8000"


def try_lock(file: IO[str]) -> bool:
    """Lock the file unless another process has. It lasts until the file is closed or the process ends."""
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def sole_server(home: Path) -> Iterator[None]:
    with (home / "serve.lock").open("w") as lock:
        if not try_lock(lock):
            raise SetupError(
                f"Retinue is already serving {home} at {last_address(home)}: stop it, or set RETINUE_HOME."
            )
        yield


def record_address(home: Path, address: str) -> None:
    (home / "address").write_text(address)


def last_address(home: Path) -> str:
    path = home / "address"
    return path.read_text() if path.exists() else USUAL_ADDRESS
