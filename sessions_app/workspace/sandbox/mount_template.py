"""A sandbox's mounts, made once and copied for each command that needs the very same ones.

bubblewrap reads the machine's whole table of mounts for each one that it makes, which is most of a short
command's cost. A template is a mount namespace that has them ready below one folder, and no process.
"""

import os
import re
import subprocess
import weakref
from contextlib import suppress
from pathlib import Path

from sessions_app.common.low_priority import LowPriorityProgram

WAIT = ("/bin/sh", "-c", "echo $$; read _")
MACHINES_TABLE = Path("/proc/self/mountinfo")
_ESCAPED = re.compile(rb"\\([0-7]{3})")
_MAKE_NO_MOUNT = ("--file", "--symlink", "--dir")


class MountTemplate:
    """Keep it until the commands that were given its `namespace` have started."""

    def __init__(self, root: Path) -> None:
        """`root` is the place for an empty folder, which bubblewrap makes."""
        self.root = str(root)
        self.namespace = ""  # a path that opens it, unless it could not be made
        self._table, self._table_when_made = -1, b""
        self._machines_when_made = MACHINES_TABLE.read_bytes()

    def make(self, start: list[str], steps: list[list[str]], descriptors: list[int]) -> None:
        """`start` runs bubblewrap. Each step is options of its, which end with a path in the sandbox."""
        steps = [[*words, (self.root + at).rstrip("/")] for *words, at in [["--tmpfs", "/"], *steps]]
        command = [
            *start,
            "--unshare-user",
            "--dev-bind",
            "/",
            "/",
            *(word for step in steps for word in step),
        ]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        # If this fails, so will a sandbox that is made without it, and that one's error is reported.
        with (
            suppress(OSError, ValueError),
            LowPriorityProgram([*command, *WAIT], pass_fds=descriptors, cwd="/", env={}, **pipes) as maker,
        ):
            assert maker.stdout
            process = f"/proc/{int(maker.stdout.readline())}"
            namespace, self._table = self._hold(f"{process}/ns/mnt"), self._hold(f"{process}/mountinfo")
            self._table_when_made = self._read_table()
            wanted = {os.fsencode(step[-1]) for step in steps if step[0] not in _MAKE_NO_MOUNT}
            if wanted <= _mount_points(self._table_when_made):  # or else one has been replaced just now
                self.namespace = f"/proc/{os.getpid()}/fd/{namespace}"

    def is_out_of_date(self) -> bool:
        """Whether anything that it shows or covers has been replaced, or the machine's mounts differ."""
        if MACHINES_TABLE.read_bytes() != self._machines_when_made:  # a private mount does not reach it
            return True
        return bool(self.namespace) and self._read_table() != self._table_when_made

    def _hold(self, path: str) -> int:
        descriptor = os.open(path, os.O_RDONLY)
        weakref.finalize(self, os.close, descriptor)
        return descriptor

    def _read_table(self) -> bytes:
        os.lseek(self._table, 0, os.SEEK_SET)
        with open(self._table, "rb", buffering=0, closefd=False) as table:
            return table.readall()


def _mount_points(table: bytes) -> set[bytes]:
    """Read proc_pid_mountinfo(5)."""
    written = (line.split(b" ")[4] for line in table.split(b"\n")[:-1])
    return {_ESCAPED.sub(lambda digits: bytes([int(digits[1], 8)]), path) for path in written}
