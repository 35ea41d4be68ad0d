"""The commands that begin with a slash, which `chat` and editors share. Each calls one action."""

from . import file_commands, publish_command, setting_commands
from .record import CommandReply, SlashCommand, split_command

COMMANDS = {
    command.name: command
    for module in (setting_commands, file_commands, publish_command)
    for command in module.COMMANDS
}

__all__ = ["COMMANDS", "CommandReply", "SlashCommand", "split_command"]
