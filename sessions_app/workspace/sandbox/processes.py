"""Running a program so that nothing it starts outlives it."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from typing import IO, Any

from sessions_app.common.low_priority import LowPriorityProgram
from sessions_app.common.user_threads import finish_on_user_thread

from .bubblewrap import Sandbox
from .limits import UsageMeter

REAPER = os.path.join(os.path.dirname(__file__), "reaper.py")
TICK = 0.25


class Program(LowPriorityProgram):
    """A program with a thread that starts it and waits for it, as bubblewrap dies with that thread."""

    def __init__(self, *arguments: Any, on_thread: Callable[[], None] = lambda: None, **options: Any) -> None:
        """Takes the arguments of Popen. `on_thread` is called on that thread first."""
        started: Future[None] = Future()
        self.exited: Future[int] = Future()
        self.exited.set_running_or_notify_cancel()  # so that a waiter's cancel does not reach it

        def run() -> None:
            try:
                on_thread()
                LowPriorityProgram.__init__(self, *arguments, **options)
            except BaseException as error:
                started.set_exception(error)
                return
            started.set_result(None)
            self.exited.set_result(self.wait())

        threading.Thread(target=run, name="command", daemon=True).start()
        started.result()


Spawn = Callable[..., Program]  # takes the arguments of Popen


class Process:
    """A started program, made through `start_process`. `on_output` may give a reason to stop it."""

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
        spawn: Spawn = Program,
    ) -> None:
        self.on_output = on_output
        self.stopped = ""  # why, if it did not end by itself
        with ExitStack() as ours, ExitStack() as theirs:
            self.output, writer = os.pipe()
            ours.callback(os.close, self.output)
            theirs.callback(os.close, writer)
            if sandbox:
                arguments, passed = sandbox.command(*arguments), sandbox.descriptors
            else:
                reader, lifeline = os.pipe()
                ours.callback(os.close, lifeline)
                theirs.callback(os.close, reader)
                arguments, passed = [sys.executable, "-I", "-S", REAPER, str(reader), *arguments], [reader]
            self.child = spawn(
                arguments,
                stdin=stdin,
                stdout=writer,
                stderr=stderr or writer,
                cwd=cwd,
                env=env,
                pass_fds=passed,
            )
            self.pipes = ours.pop_all()
        self._meter = UsageMeter(self.child.pid) if sandbox else None
        # For its process group. A sandbox's first process is in it, and takes the whole namespace along.
        self.stop_signal = signal.SIGKILL if sandbox else signal.SIGTERM

    async def finish(self, timeout: float, on_tick: Callable[[], str | None] = lambda: None) -> int:
        """Wait for the exit code. However this ends, the program and all that it started are dead."""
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
                if self.child.exited.done():  # something out of our reach holds the pipe
                    self._read(drained)
                    break
                late = time.monotonic() > deadline
                self._stop(f"it timed out after {timeout:g} s" if late else on_tick())
                if self._meter:
                    self._stop(await self._meter.exceeded_limit())
        except BaseException:
            self._stop("it was cancelled")
            raise
        finally:
            loop.remove_reader(self.output)
            await self._close()
        return self.child.returncode

    async def abandon(self) -> None:
        self._stop("it was cancelled")
        await self._close()

    async def _close(self) -> None:
        self.pipes.close()
        await asyncio.wrap_future(self.child.exited)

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


async def start_process(make: Callable[[], Process]) -> Process:
    """Call `make` on one of the user's threads. If the caller is cancelled, the process is killed."""
    made: list[Process] = []
    try:
        await finish_on_user_thread(lambda: made.append(make()), may_skip=True)
    except asyncio.CancelledError:
        for process in made:
            await process.abandon()
        raise
    return made[0]
