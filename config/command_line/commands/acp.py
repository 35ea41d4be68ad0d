"""`retinue acp`."""

import os
from typing import Any

from config.command_line.frontend.launch import launched
from config.command_line.terminal.task_input import is_pipe
from config.environment import SetupError
from config.processes import startup


def acp(user: str | None, **options: Any) -> None:
    if not all(os.isatty(fd) or is_pipe(fd) for fd in (0, 1)):  # the event loop would abort on a file
        raise SetupError("`retinue acp` is for an editor to start, with pipes for stdin and stdout.")
    with launched(user, prefers_server=True) as runtime:
        with startup.loading():
            from config.command_line.editor.protocol_agent import ProtocolAgent
            from config.command_line.frontend.session_choice import SessionOptions
        runtime.run(ProtocolAgent(runtime, SessionOptions(**options)).serve)
