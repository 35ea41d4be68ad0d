"""What `retinue run` reads before it starts: piped text, a schema, and a workflow's arguments."""

import json
import os
import select
import stat
import sys
import time
from pathlib import Path
from typing import Any, NoReturn

from config.environment import SetupError

PIPE_SECONDS = 3
SILENT_PIPE = (
    f"Warning: nothing came on stdin within {PIPE_SECONDS} seconds, so the task goes on without it. "
    "Add --stdin to wait for it, or < /dev/null to start at once."
)


class PipedText:
    """Text on stdin. A pipe that a parent process merely left open looks like a slow one, so waiting ends."""

    def __init__(self) -> None:
        self._deadline = time.monotonic() + PIPE_SECONDS

    def read(self, *, required: bool) -> str:
        if sys.stdin is None or (os.isatty(0) and not required):
            return ""
        if not required and not _has_input(self._deadline - time.monotonic()):
            print(SILENT_PIPE, file=sys.stderr, flush=True)
            return ""
        pieces: list[bytes] = []
        has_warned = os.isatty(0)
        while True:
            if not has_warned and not _has_input(PIPE_SECONDS):
                has_warned = True
                print("Waiting for the end of stdin.", file=sys.stderr, flush=True)
            _has_input(None)  # the pipe may have been made non-blocking by whoever shares it
            try:
                piece = os.read(0, 1 << 20)
            except OSError:  # nohup opens it for writing only
                if required or pieces:
                    raise
                return ""
            if not piece:
                return _decoded(b"".join(pieces))
            pieces.append(piece)


def is_pipe(fd: int) -> bool:
    """Whether it is a pipe or a socket, which some parent processes give in place of one."""
    return stat.S_IFMT(os.fstat(fd).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)


def _has_input(seconds: float | None) -> bool:
    return bool(select.select([0], [], [], seconds and max(0, seconds))[0])


def _decoded(content: bytes) -> str:
    is_utf_16 = content[:2] in (b"\xff\xfe", b"\xfe\xff")
    return content.decode("utf-16" if is_utf_16 else "utf-8-sig", errors="replace")


def read_schema(path: Path) -> str:
    """The JSON Schema in a file, as compact text."""
    from sessions_app.common.json_schemas import schema_fault

    schema = json.dumps(parse_json(str(path), _decoded(path.read_bytes())), ensure_ascii=False)
    if fault := schema_fault(schema):
        raise SetupError(f"{path} is not a usable JSON Schema: {fault}")
    return schema


def parse_json(source: str, text: str) -> Any:
    def refuse(constant: str) -> NoReturn:
        raise ValueError(f"{constant} is no number")

    try:
        return json.loads(text, parse_constant=refuse)
    except (ValueError, RecursionError) as error:
        raise SetupError(f"{source} is not JSON: {error}.") from None
