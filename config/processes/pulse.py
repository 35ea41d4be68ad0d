"""Tells a process's supervisor, through a pipe, that it is ready, alive or has failed."""

import os
import threading
import time

PIPE_VARIABLE = "RETINUE_SUPERVISOR_PIPE"
READY = "ready"
FAILED = "failed: "

# Removed from the environment, as whatever this process starts has no such pipe.
_pipe = int(os.environ.pop(PIPE_VARIABLE, 0))


def tell(line: str) -> bool:
    """Send a line to the supervisor. False if none is listening."""
    try:
        return bool(_pipe and os.write(_pipe, f"{line}\n".encode(errors="replace")))
    except BrokenPipeError:
        return False


def start() -> None:
    """Show every second that this process is not frozen.

    The pulse does not pass through the database, so a process that only waits for it is never blamed.
    """
    if _pipe:
        os.set_inheritable(_pipe, False)
        threading.Thread(target=_beat, name="pulse", daemon=True).start()


def _beat() -> None:
    while tell(""):
        time.sleep(1)
    os._exit(1)  # the supervisor is gone
