"""Running a program from the event loop, with no thread, so that nothing it starts outlives it."""

import asyncio
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import IO

from .bubblewrap import Sandbox

REAPER = os.path.join(os.path.dirname(__file__), "reaper.py")
TICK = 0.25
PAGE = os.sysconf("SC_PAGE_SIZE")

Spawn = Callable[..., subprocess.Popen[bytes]]  # takes the arguments of Popen


def most_processes() -> int:
    return int(os.environ.get("RETINUE_SANDBOX_PROCESSES") or 2048)


def most_megabytes() -> int:
    half_of_memory = os.sysconf("SC_PHYS_PAGES") * PAGE >> 21
    return int(os.environ.get("RETINUE_SANDBOX_MEMORY_MB") or half_of_memory)


class Process:
    """`on_output` gets each piece of output, and may return a reason to stop the program."""

    def __init__(
        self,
        arguments: list[str],
        *,
        sandbox: Sandbox | None,
        cwd: str,
        env: dict[str, str],
        on_output: Callable[[bytes], str | None],
        stdin: IO[bytes] | int = subprocess.DEVNULL,
        stderr: IO[bytes] | None = None,
        network: bool = False,
        spawn: Spawn = subprocess.Popen,
    ) -> None:
        self.on_output = on_output
        self.stopped = ""  # why, if it did not end by itself
        self.lifeline: int | None = None
        with ExitStack() as ours, ExitStack() as theirs:
            self.output, writer = os.pipe()
            ours.callback(os.close, self.output)
            theirs.callback(os.close, writer)
            if sandbox:
                arguments, passed = sandbox.command(*arguments, network=network), sandbox.descriptors
            else:
                reader, self.lifeline = os.pipe()
                ours.callback(os.close, self.lifeline)
                theirs.callback(os.close, reader)
                arguments, passed = [sys.executable, "-I", "-S", REAPER, str(reader), *arguments], [reader]
            # Popen uses vfork where uvloop would fork, which is slow in a large worker. It must run on
            # the loop's thread, as bubblewrap dies with the thread that started it.
            self.child = spawn(
                arguments,
                stdin=stdin,
                stdout=writer,
                stderr=stderr or writer,
                cwd=cwd,
                env=env,
                pass_fds=passed,
                start_new_session=True,
            )
            self.pipes = ours.pop_all()
        # For its process group. A sandbox's first process is in it, and takes the whole namespace along.
        self.stop_signal = signal.SIGKILL if sandbox else signal.SIGTERM

    async def finish(self, timeout: float, on_tick: Callable[[], str | None] = lambda: None) -> int:
        """The exit code. However this ends, the program and all that it started are dead."""
        loop = asyncio.get_running_loop()
        drained = loop.create_future()
        os.set_blocking(self.output, False)
        loop.add_reader(self.output, self._read, drained)
        deadline = time.monotonic() + timeout
        try:
            while True:
                left = deadline - time.monotonic()
                if (await asyncio.wait([drained], timeout=left if 0 < left < TICK else TICK))[0]:
                    break
                if self.child.poll() is not None:  # something out of our reach holds the pipe
                    self._read(drained)
                    break
                late = time.monotonic() > deadline
                self._stop(f"it timed out after {timeout:g} s" if late else on_tick() or self._excess())
        except BaseException:
            self._stop("it was cancelled")
            raise
        finally:
            loop.remove_reader(self.output)
            self.pipes.close()
            pause = 0.001
            while self.child.poll() is None:
                await asyncio.sleep(pause := min(pause * 1.5, TICK))
        return self.child.returncode

    def _read(self, drained: asyncio.Future[None]) -> None:
        with suppress(BlockingIOError):
            if not (chunk := os.read(self.output, 1 << 16)):
                asyncio.get_running_loop().remove_reader(self.output)
                if not drained.done():
                    drained.set_result(None)
            else:
                self._stop(self.on_output(chunk))

    def _stop(self, reason: str | None) -> None:
        if reason and not self.stopped and self.child.returncode is None:
            self.stopped = reason
            with suppress(ProcessLookupError):
                os.killpg(self.child.pid, self.stop_signal)

    def _excess(self) -> str | None:
        """Measures real use: a limit on address space would break the JVM, Go, Node and sanitizers."""
        if self.lifeline is not None:
            return None
        pages, pid = 0, self.child.pid
        try:
            with open(f"/proc/{pid}/task/{pid}/children") as children:
                inside = f"/proc/{int(children.read())}/root/proc"
            if os.stat(inside).st_dev == os.stat("/proc").st_dev:
                return None  # still being set up
            members = [name for name in os.listdir(inside) if name.isdigit()]
        except (OSError, ValueError):
            return None
        if len(members) > most_processes():
            return f"it ran more than {most_processes():,} processes"
        for member in members:
            with suppress(OSError, ValueError), open(f"{inside}/{member}/statm", "rb", buffering=0) as memory:
                _, resident, shared, *_ = memory.read().split()
                pages += int(resident) - int(shared)
        return (
            f"it used more than {most_megabytes():,} MB of memory"
            if pages * PAGE >> 20 > most_megabytes()
            else None
        )
