"""A command's output: its head and tail for the model, and a log that can be read on."""

import codecs
import os
import re
from contextlib import suppress
from pathlib import Path

from sessions_app.workspace.files.editing import printable

HEAD, TAIL = 10_000, 20_000
LONGEST_LOG = 64 << 20
ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def as_text(output: bytes) -> str:
    return printable(ESCAPES.sub("", output.decode(errors="replace")))


def without_cut_ending(output: bytes) -> bytes:
    """Leave out a last character or escape sequence of which the rest is still to come."""
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    decoder.decode(output[-4:])
    cut = re.search(rb"\x1b(\[[0-9;?]*)?\Z", output[-32:])
    return output[: len(output) - len(cut[0] if cut else decoder.getstate()[0])]


def cut_text(head: bytes, tail: bytes, missing: int, log: str, size: int) -> str:
    """Join the two ends of some output, and say where the `missing` bytes between them can be read."""
    if not missing:
        return as_text(head + tail)
    saved = "All the output is" if size <= LONGEST_LOG else f"The first {LONGEST_LOG >> 20} MB of output are"
    where = f"{saved} in {log}" if log else "They could not be saved"
    return f"{as_text(head)}\n[{missing:,} bytes left out. {where} ]\n{as_text(tail)}"


class CommandOutput:
    """Output goes to the file `log` only once some would be lost, or `start_log` is called."""

    def __init__(self, log: Path) -> None:
        self.head = self.tail = b""
        self.size = 0
        self.is_logged = False
        self._log = log
        self._descriptor: int | None = None

    def add(self, chunk: bytes) -> None:
        if self.size <= HEAD + TAIL < self.size + len(chunk):
            self.start_log()
        self._write(chunk[: max(0, LONGEST_LOG - self.size)])
        self.size += len(chunk)
        room = HEAD - len(self.head)
        self.head += chunk[:room]
        self.tail = (self.tail + chunk[room:])[-TAIL:]

    @property
    def last_bytes(self) -> bytes:
        return (self.head + self.tail)[-TAIL:]

    def start_log(self) -> None:
        if self.is_logged or self.size > HEAD + TAIL:
            return
        with suppress(OSError):  # the disk is full, which must not cost the command its result
            self._log.parent.mkdir(parents=True, exist_ok=True)
            self._descriptor = os.open(self._log, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
            self.is_logged = True
        self._write(self.head + self.tail)

    def close(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def text(self, log_shown_as: str) -> str:
        missing = self.size - len(self.head) - len(self.tail)
        return cut_text(self.head, self.tail, missing, log_shown_as if self.is_logged else "", self.size)

    def whole(self, most: int) -> str | None:
        """The output with nothing left out, unless it has more than `most` bytes or could not be saved."""
        if self.size <= HEAD + TAIL:
            return as_text(self.head + self.tail)
        with suppress(OSError):
            if self.is_logged and self.size <= most:
                return as_text(self._log.read_bytes())
        return None

    def _write(self, chunk: bytes) -> None:
        if self._descriptor is not None and chunk:
            with suppress(OSError):
                if os.write(self._descriptor, chunk) == len(chunk):
                    return
            self.close()
            self.is_logged = False
