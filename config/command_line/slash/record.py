"""What a slash command is, and what it gives back."""

import re
from collections.abc import Callable
from typing import NamedTuple

from config.command_line.frontend.conversation_state import OpenConversation


class CommandReply(NamedTuple):
    text: str  # plain, and not yet safe for a terminal
    draft: str = ""  # a message to offer for editing
    starts_work: bool = False


class SlashCommand(NamedTuple):
    name: str
    hint: str  # of its argument
    summary: str
    run: Callable[[OpenConversation, str], CommandReply]  # it may be slow, and may raise Rejected


def split_command(text: str) -> tuple[str, str] | None:
    """The name and the argument, if the text looks like a command. A path such as /usr/bin does not."""
    found = re.fullmatch(r"/([a-z]+)(?:\s+(.*))?", text.strip(), re.DOTALL | re.IGNORECASE)
    return (found[1].lower(), found[2] or "") if found else None
