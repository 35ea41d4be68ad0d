"""The commands that only the chat has. An editor has its own ways to attach files and choose sessions."""

import base64
import mimetypes
import shlex
from pathlib import Path

from django.conf import settings

from config.command_line.frontend.conversation_state import OpenConversation
from config.command_line.frontend.session_choice import recent_sessions, session_lines, session_numbered
from config.command_line.slash import COMMANDS, CommandReply, SlashCommand
from sessions_app.actions import requests
from sessions_app.actions.attachments import Upload, read_uploads
from sessions_app.common.errors import Rejected, TooLarge

LISTED_SESSIONS = 15
LEAVING = ("quit", "exit")
KEYS = """
Enter sends, also while it works. Alt-Enter, or \\ and Enter, starts a new line. Tab completes / and @.
Ctrl-C clears the input, or else stops the work. Ctrl-D or /quit leaves."""


def attach(conversation: OpenConversation, text: str) -> CommandReply:
    if text == "none":
        conversation.attachments = []
        return CommandReply("Nothing is attached.")
    folder, text = Path(conversation.folder), text.removeprefix("@")
    try:  # a terminal quotes the paths of files that are dropped on it
        names = [text] if (folder / text).is_file() else shlex.split(text)
        uploads = [_upload(folder / Path(name.removeprefix("@")).expanduser()) for name in names]
    except (OSError, ValueError, RuntimeError) as error:
        raise Rejected(f"That cannot be attached: {error}.") from None
    if not uploads:
        raise Rejected("Name a picture or a text file: /attach FILE")
    read_uploads([*conversation.attachments, *uploads])  # so that a bad one is refused now
    conversation.attachments += uploads
    return CommandReply(
        f"The next message has: {', '.join(each['name'] for each in conversation.attachments)}"
    )


def _upload(path: Path) -> Upload:
    if not path.is_file():
        raise Rejected(f"{path} is not a file.")
    if path.stat().st_size > settings.MAX_REQUEST_BYTES:
        raise TooLarge(f"{path} is over {settings.MAX_REQUEST_BYTES >> 20} MB.")
    media_type = mimetypes.guess_type(path)[0] or "text/plain"
    return Upload(name=path.name, media_type=media_type, data=base64.b64encode(path.read_bytes()).decode())


def sessions(conversation: OpenConversation, words: str) -> CommandReply:
    if not (found := list(recent_sessions(conversation.runtime.user, words)[:LISTED_SESSIONS])):
        return CommandReply("No session was found.")
    return CommandReply("\n".join([*session_lines(found, words), "/resume NUMBER opens one."]))


def resume(conversation: OpenConversation, number: str) -> CommandReply:
    if not number.isdecimal():
        return sessions(conversation, number)
    session = session_numbered(number)
    conversation.switch_to(session)
    return CommandReply("")


def new(conversation: OpenConversation, _: str) -> CommandReply:
    conversation.switch_to(None)
    return CommandReply("The next message starts a new session.")


def stop(conversation: OpenConversation, _: str) -> CommandReply:
    session = conversation.session()
    requests.cancel(session)
    return CommandReply(
        "" if session.is_active else "It is not at work. Any background processes are stopped."
    )


def show_help(conversation: OpenConversation, _: str) -> CommandReply:
    lines = [f"{f'/{each.name} {each.hint}':<32} {each.summary}" for each in CHAT_COMMANDS.values()]
    return CommandReply("\n".join([*lines, KEYS]))


CHAT_COMMANDS = COMMANDS | {
    command.name: command
    for command in (
        SlashCommand("attach", "FILE...|none", "Add pictures or text files to the next message", attach),
        SlashCommand("stop", "", "Stop the session, its subagents and its processes", stop),
        SlashCommand("sessions", "[WORDS]", "List your sessions, or search them", sessions),
        SlashCommand("resume", "NUMBER", "Open another session", resume),
        SlashCommand("new", "", "Start a new session", new),
        SlashCommand("help", "", "List the commands and keys", show_help),
    )
}
