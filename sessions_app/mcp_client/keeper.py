"""Runs a stdio server, and ends its process group when it exits or the worker is gone.

A worker that is killed cannot clean up, and a server that hangs never sees its input close.
This is a script, run in a new session as: keeper.py WORKER_PID VARIABLE_NAMES COMMAND...
"""

import os
import signal
import subprocess
import sys
import threading
import time

LAST_WORD = "retinue-keeper: "


def keep(worker: int, names: list[str], command: list[str]) -> None:
    # The polite signal is meant for the server, and this process must outlast it.
    signal.signal(signal.SIGTERM, lambda *_: None)
    threading.Thread(target=_watch, args=(worker,), daemon=True).start()
    # Python adds a locale variable to its own environment.
    environment = {name: value for name, value in os.environ.items() if name in names}
    try:
        cause = f"it exited with status {subprocess.call(command, env=environment)}"
    except OSError as error:
        cause = f"{command[0]} cannot be run: {error.strerror}"
    try:
        print(f"\n{LAST_WORD}{cause}", file=sys.stderr, flush=True)
    finally:
        _end_group()


def _watch(worker: int) -> None:
    while os.getppid() == worker:
        time.sleep(0.25)
    # `docker run`, for one, passes this signal on to what it started elsewhere.
    os.killpg(os.getpid(), signal.SIGTERM)
    time.sleep(1)
    _end_group()


def _end_group() -> None:
    os.killpg(os.getpid(), signal.SIGKILL)


if __name__ == "__main__":
    keep(int(sys.argv[1]), sys.argv[2].split("="), sys.argv[3:])
