"""Keeps child processes running, and stops them in order."""

import contextlib
import os
import resource
import select
import signal
import time
from collections.abc import Sequence

from config import environment

from .child import Child, OwnCommand, stop
from .embedded_redis import EmbeddedRedis

HANDOVER_SECONDS = 2.5  # what a worker gets after its drain
TICK = 1.0


class Supervisor:
    """Runs the children. Use it from the main thread, as they die with the thread that started them."""

    def __init__(self, commands: Sequence[OwnCommand]) -> None:
        self.commands = commands
        self.redis = [EmbeddedRedis(environment.home())] if environment.embeds_redis() else []
        self.children: list[Child] = [*self.redis, *commands]
        self.patience = environment.drain_seconds() + HANDOVER_SECONDS
        self.stop_signal = 0
        self._tended_at = time.monotonic()

    def __enter__(self) -> "Supervisor":
        self._alarm, bell = os.pipe()
        os.set_blocking(bell, False)
        signal.set_wakeup_fd(bell, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in stop_signals():
            signal.signal(number, self._note_signal)
        return self

    def __exit__(self, *_: object) -> None:
        stop(self.commands, self.patience)  # first, as workers hand their runs over through Redis
        stop(self.redis, 0.5)

    def tend(self) -> None:
        now = time.monotonic()
        # Time for which this process was itself stopped is not held against its children.
        elapsed, self._tended_at = min(now - self._tended_at, 2 * TICK), now
        for child in self.children:
            child.tend(elapsed)

    def pause(self, seconds: float = TICK) -> None:
        """Sleep for `seconds`, or until a signal arrives."""
        if not all(child.process for child in self.children):
            seconds = min(seconds, 0.1)
        if select.select([self._alarm], [], [], seconds)[0]:
            os.read(self._alarm, 4096)

    def _note_signal(self, number: int, _frame: object) -> None:
        self.stop_signal = number


def stop_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    return [signal.SIGTERM, signal.SIGINT, *([] if under_nohup else [signal.SIGHUP])]


def raise_open_file_limit() -> None:
    """Raise the limit on open files, usually 1,024, as each running agent and each client holds a socket."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS has a ceiling that it does not report
        for wanted in (10_240, 65_536):
            if soft < wanted:
                limit = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
                resource.setrlimit(resource.RLIMIT_NOFILE, (limit, hard))
