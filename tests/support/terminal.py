"""Runs a command in a real pseudo-terminal."""

import contextlib
import fcntl
import os
import pty
import struct
import subprocess
import termios

import pyte

from tests.support.product import COMMAND, eventually


class Terminal:
    def __init__(self, server, *args):
        self.fd, far_end = pty.openpty()
        fcntl.ioctl(self.fd, termios.TIOCSWINSZ, struct.pack("4H", 24, 120, 0, 0))
        os.set_blocking(self.fd, False)
        self.process = subprocess.Popen(
            [*COMMAND, *args],
            env=server.env | {"TERM": "xterm"},
            stdin=far_end,
            stdout=far_end,
            stderr=far_end,
            start_new_session=True,
            preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),  # so that Ctrl-C signals it
        )
        os.close(far_end)
        server.processes.append(self.process)
        self._received = b""
        self._screen = pyte.HistoryScreen(120, 24, history=10_000)
        self._stream = pyte.ByteStream(self._screen)

    @property
    def text(self):
        with contextlib.suppress(OSError):
            while more := os.read(self.fd, 1 << 16):
                self._received += more
                self._stream.feed(more)
        return self._received.decode(errors="replace")

    @property
    def screen(self):
        """What a person sees, with the lines that have scrolled away."""
        assert self.text is not None
        earlier = ("".join(line[x].data for x in range(120)) for line in self._screen.history.top)
        return "\n".join(line.rstrip() for line in (*earlier, *self._screen.display)).rstrip()

    async def displays(self, text, times=1):
        try:
            await eventually(lambda: self.screen.count(text) >= times, 60)
        except AssertionError:
            raise AssertionError(f"{text!r} is not on the screen:\n{self.screen}") from None

    async def enter(self, line, answer):
        """Type a line, and wait for one more `answer` on the screen."""
        before = self.screen.count(answer)
        self.type(f"{line}\r")
        await self.displays(answer, before + 1)

    def type(self, keys):
        os.write(self.fd, keys.encode())

    async def shows(self, text, times=1):
        try:
            await eventually(lambda: self.text.count(text) >= times, 40)
        except AssertionError:
            raise AssertionError(f"{text!r} is not in {self.text[-3000:]!r}") from None

    async def exit_code(self):
        await eventually(lambda: self.text is not None and self.process.poll() is not None, 40)
        return self.process.returncode
