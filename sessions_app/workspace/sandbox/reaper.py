"""Runs a command with no sandbox, and kills all that it started when it ends or its worker lets go.

A script of its own: reaper.py LIFELINE PROGRAM ARGUMENT... The worker holds the other end of the pipe
LIFELINE, so its death closes it too.
"""

import os
import select
import signal
import sys

PR_SET_CHILD_SUBREAPER = 36


def kill_group(group: int) -> None:
    try:  # noqa: SIM105 (importing contextlib would slow every command)
        os.killpg(group, signal.SIGKILL)
    except OSError:
        pass


def kill_orphans() -> None:
    """Kill every child. Each one's own children come to us as it dies, so go on until none is left."""
    while True:
        with open(f"/proc/self/task/{os.getpid()}/children") as listing:
            children = [int(child) for child in listing.read().split()]
        killed = []
        for child in children:
            try:
                os.kill(child, signal.SIGKILL)
            except PermissionError:  # started through sudo
                continue
            killed.append(child)
        if not killed:
            return
        for child in killed:
            os.waitpid(child, 0)


def main(lifeline: int, command: list[str]) -> int:
    if sys.platform == "linux":
        import ctypes

        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(lifeline, False)
    signals, writer = os.pipe()
    os.set_blocking(writer, False)
    signal.set_wakeup_fd(writer)
    for number in (signal.SIGCHLD, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    shell = os.posix_spawn(
        command[0], command, os.environ, setpgroup=0, setsigdef=[signal.SIGPIPE, signal.SIGXFSZ]
    )
    code = None
    try:
        while code is None and lifeline not in select.select([lifeline, signals], [], [])[0]:
            if signal.SIGTERM in os.read(signals, 4096):
                break
            while code is None and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                if ended[0] == shell:
                    code = os.waitstatus_to_exitcode(ended[1])
    finally:
        kill_group(shell)
        if sys.platform == "linux":
            kill_orphans()
    return 128 + signal.SIGKILL if code is None else code if code >= 0 else 128 - code


if __name__ == "__main__":
    os._exit(main(int(sys.argv[1]), sys.argv[2:]))
