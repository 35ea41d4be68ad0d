"""`retinue acp`."""

from typing import Any

from config.command_line.frontend.launch import launched
from config.processes import startup


def acp(user: str | None, **options: Any) -> None:
    with launched(user, prefers_server=True) as runtime:
        with startup.loading():
            from config.command_line.editor.protocol_agent import ProtocolAgent
            from config.command_line.frontend.session_choice import SessionOptions
        runtime.run(ProtocolAgent(runtime, SessionOptions(**options)).serve)
