"""Starts programs that do users' work, so that the processors go to Retinue's own first."""

import errno
import os
import subprocess
from contextlib import suppress
from functools import cache
from typing import Any

NICER_BY = 10


class LowPriorityProgram(subprocess.Popen[bytes]):
    """Takes the arguments of Popen. The program leads a process group of its own, and has no terminal."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        # Linux shares the processors between sessions first, and heeds priorities only within one.
        # So the program stays in this process's session, unless that would give it a terminal.
        options |= {"start_new_session": True} if _has_terminal() else {"process_group": 0}
        super().__init__(*arguments, **options)
        with suppress(ProcessLookupError, PermissionError):  # it has ended, or has become another user
            os.setpriority(os.PRIO_PGRP, self.pid, os.getpriority(os.PRIO_PROCESS, 0) + NICER_BY)


@cache
def _has_terminal() -> bool:
    try:
        os.close(os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK))
    except OSError as error:
        return error.errno != errno.ENXIO  # only this error says that there is none
    return True
