"""`retinue chat`."""

import contextlib
import os
from typing import Any

from config.command_line.frontend.launch import launched, workspace_folder
from config.environment import SetupError
from config.processes import startup


def chat(
    user: str | None,
    prompt: str | None,
    workspace: str | None,
    latest: bool,
    resume: str | None,
    **options: Any,
) -> None:
    if not (os.isatty(0) and os.isatty(1)):
        raise SetupError("`retinue chat` needs a terminal. In a script or a pipe, use `retinue run`.")
    folder = workspace_folder(workspace)
    with launched(user, prefers_server=True) as runtime:
        with startup.loading():
            from config.command_line.frontend.conversation_state import OpenConversation
            from config.command_line.frontend.session_choice import SessionOptions, chosen_session
            from config.command_line.interactive.chat_loop import Chat
            from sessions_app.models import Session
        conversation = OpenConversation(runtime, folder, SessionOptions(**options))
        if earlier := chosen_session(runtime.user, folder if workspace or latest else None, latest, resume):
            conversation.switch_to(conversation.options.apply_to(runtime.user, earlier))
        runtime.run(Chat(conversation, prompt).run)
        if session := Session.objects.filter(pk=conversation.session_id or 0).first():
            state = "goes on at the server" if session.is_active else f"is {session.phase.lower()}"
            with contextlib.suppress(OSError):  # the terminal may have closed
                print(
                    f"Session {session.pk} {state}. `retinue chat --resume {session.pk}` opens it.",
                    flush=True,
                )
