"""Names this computer and this process, and tells whether another runner here is alive."""

import fcntl
import os
import re
import secrets
from pathlib import Path

NAME = re.compile(r"[0-9a-f]{14}")


def new_name() -> str:
    return secrets.token_hex(7)


class Presence:
    """This runner's names. While it lives it locks one byte of a shared file, which its name numbers."""

    def __init__(self, home: Path) -> None:
        self._file = os.open(home / "computer", os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.lockf(self._file, fcntl.LOCK_EX, 1)
        self.computer = os.read(self._file, 14).decode(errors="replace")
        if not NAME.fullmatch(self.computer):
            self.computer = new_name()
            os.pwrite(self._file, self.computer.encode(), 0)
            os.fsync(self._file)
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1)
        self.name = new_name()
        fcntl.lockf(self._file, fcntl.LOCK_EX, 1, int(self.name, 16))

    def is_another(self, name: str) -> bool:
        """Whether that is a living runner other than this one."""
        if name == self.name or not NAME.fullmatch(name):
            return False
        try:
            fcntl.lockf(self._file, fcntl.LOCK_SH | fcntl.LOCK_NB, 1, int(name, 16))
        except (BlockingIOError, PermissionError):
            return True
        fcntl.lockf(self._file, fcntl.LOCK_UN, 1, int(name, 16))
        return False
