"""One process that a supervisor keeps running."""

import ctypes
import logging
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterable
from typing import Any

from config.environment import SetupError

from . import pulse

logger = logging.getLogger("config.supervisor")
FROZEN_AFTER = 6  # seconds with no pulse
STEADY_AFTER = 10  # seconds of life, after which a death is not part of a crash loop
RESTART_DELAYS = (0, 0.25, 0.5, 1, 2, 5)
PR_SET_PDEATHSIG = 1
_libc = ctypes.CDLL(None)


class Child:
    slowest_start = 0  # how much longer its first sign of life may take

    def __init__(self, name: str) -> None:
        self.name = name
        self.process: subprocess.Popen[bytes] | None = None
        self.was_ready = False
        self.failure = ""
        self._deaths = 0
        self._started_at = self._due_at = self._silence = 0.0

    def launch(self) -> None:
        """Call `spawn`, unless it is not yet this child's turn to run."""
        raise NotImplementedError

    def responds(self) -> bool:
        """Whether it has given a sign of life since it was last asked."""
        raise NotImplementedError

    def spawn(self, command: list[str], **options: Any) -> None:
        # In a session of its own, so that Ctrl-C reaches only the supervisor, which stops all in order.
        self.process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, start_new_session=True, preexec_fn=_die_with_parent, **options
        )
        self._started_at, self._silence, self.failure = time.monotonic(), -self.slowest_start, ""

    def tend(self, elapsed: float) -> None:
        """Start it if it is due, schedule a restart if it has died, and kill it if it is frozen."""
        if self.process:
            code = self.process.poll()
            self._silence = 0 if self.responds() else self._silence + elapsed
            if code is not None:
                self._schedule_restart(code)
            elif self._silence > FROZEN_AFTER:
                logger.error("The %s (pid %d) is frozen, and is being killed.", self.name, self.process.pid)
                self.process.kill()
                self._silence = 0
        if not self.process and time.monotonic() >= self._due_at:
            self.launch()

    def _schedule_restart(self, code: int) -> None:
        self.process, now = None, time.monotonic()
        cause = self.failure or (f"exit code {code}" if code >= 0 else f"signal {-code}")
        if code > 0 and not self.was_ready:
            raise SetupError(self.failure or f"The {self.name} could not start ({cause}).")
        self._deaths = 0 if now - self._started_at > STEADY_AFTER else self._deaths + 1
        self._due_at = now + RESTART_DELAYS[min(self._deaths, len(RESTART_DELAYS) - 1)]
        logger.warning("The %s ended (%s), and will be started again.", self.name, cause.rstrip("."))


class OwnCommand(Child):
    """One of Retinue's own commands, which reports through `pulse`."""

    slowest_start = 30

    def __init__(self, name: str, *args: str, fds: Iterable[int] = (), **variables: str) -> None:
        super().__init__(name)
        self.args, self.fds, self.variables = args, tuple(fds), variables
        self.first_args: tuple[str, ...] = ()  # left out on a restart
        self.reader, self._writer = os.pipe()
        os.set_blocking(self.reader, False)

    def launch(self) -> None:
        args = self.args if self.was_ready else self.args + self.first_args
        # -P, or a folder named `config` in the current one would be imported in place of Retinue's.
        command = [sys.executable, "-P", "-m", "config.command_line.main", *args]
        variables = {**os.environ, **self.variables, pulse.PIPE_VARIABLE: str(self._writer)}
        self.spawn(command, env=variables, pass_fds=(self._writer, *self.fds))

    def responds(self) -> bool:
        try:
            lines = os.read(self.reader, 1 << 16).decode(errors="replace").splitlines()
        except BlockingIOError:
            return False
        for line in lines:
            self.was_ready |= line == pulse.READY
            if line.startswith(pulse.FAILED):
                self.failure = line.removeprefix(pulse.FAILED)
        return True


def stop(children: Iterable[Child], seconds: float) -> None:
    """Ask them all to end, and kill those that have not in time."""
    processes = [child.process for child in children if child.process]
    deadline = time.monotonic() + seconds
    for process in processes:
        process.terminate()
    for process in processes:
        try:
            process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()


def _die_with_parent() -> None:
    if sys.platform == "linux":
        _libc.prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
