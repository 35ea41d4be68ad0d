"""The `retinue` command. Each subcommand imports only what it needs, and only once it is chosen."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from config.environment import SetupError
from config.logs import without_secrets
from config.processes import pulse
from sessions_app.common.release import VERSION
from sessions_app.common.terminal_text import inert

INTERRUPTED = 130
LEVELS = ("READ_ONLY", "ASK", "READ_WRITE", "FULL")
USER_HELP = "the admin to act as (default: the oldest)"


def main() -> None:
    try:
        sys.exit(_dispatch(sys.argv[1:]))
    except (SetupError, OSError) as error:
        sentence = inert(without_secrets(str(error)))
        sys.exit(1 if pulse.tell(f"{pulse.FAILED}{sentence}") else sentence)
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)


def _dispatch(argv: list[str]) -> int | None:
    parser, commands = _parser()
    name = argv[0] if argv else "--help"
    if name == "connect":
        return import_module("sessions_app.runner.cli").main(argv[1:])
    if name in commands or name.startswith("-"):
        options = vars(parser.parse_args(argv or [name]))
        module, function = options.pop("handler").split(":")
        return getattr(import_module(f"config.command_line.commands.{module}"), function)(**options)
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    import_module("django.core.management").execute_from_command_line(["retinue", *argv])
    return 0


def _between(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} to {most}")
        return int(text)

    return parse


def _effort(text: str) -> str:
    if not re.fullmatch(r"[\w-]{1,40}", text, re.ASCII):
        raise argparse.ArgumentTypeError("must be one word, such as low, medium or high")
    return text


def _level(text: str) -> str:
    return text.upper().replace("-", "_")


def _session_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("--user", metavar="NAME", help=USER_HELP)
    option("--model", help="openai:NAME, anthropic:NAME or an alias (default: RETINUE_MODEL)")
    option(
        "--effort", type=_effort, help="how hard the model thinks: low, medium, high, or what else it takes"
    )
    option("--permission-level", type=_level, choices=LEVELS, help="(default: READ_WRITE)")
    option(
        "--allow-host",
        dest="allowed_hosts",
        action="append",
        default=[],
        metavar="HOST",
        help="let commands and web_fetch reach this host unasked (may be repeated)",
    )
    option("--token-budget", type=_between(1, 2**62), metavar="N", help="fail once this many tokens are used")


def _choice_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--workspace", metavar="DIR", help="the folder to work in (default: this one)")
    option = parser.add_mutually_exclusive_group().add_argument
    option(
        "-c", "--continue", dest="latest", action="store_true", help="go on with the folder's latest session"
    )
    option("-r", "--resume", metavar="ID", help="go on with that session")


def _run_options(parser: argparse.ArgumentParser) -> None:
    option = parser.add_argument
    option("prompt", nargs="?", metavar="PROMPT", help="the task, or - for stdin; piped text is added to it")
    _choice_options(parser)
    _session_options(parser)
    option("--stdin", dest="waits_for_stdin", action="store_true", help="wait for piped text, however slow")
    option("--output-schema", type=Path, metavar="FILE", help="answer with JSON that fits this JSON Schema")
    option("--workflow", metavar="FILE", help="run this script, or a saved one by name, and print its result")
    option("--args", metavar="JSON", help="the workflow's `args`")
    form = partial(parser.add_mutually_exclusive_group().add_argument, dest="output", action="store_const")
    form("--json", const="json", help="print the session, subagents and changes")
    form(
        "--stream-json", const="frames", help="print the frames of the session and its subagents as they come"
    )
    parser.set_defaults(output="text")


def _parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = argparse.ArgumentParser(
        prog="retinue",
        description="A server for coding agents with durable background subagents.",
        epilog="Django's own commands work too: `retinue help` lists them.",
    )
    parser.add_argument("--version", action="version", version=VERSION)
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def subcommand(name: str, handler: str, summary: str | None) -> argparse.ArgumentParser:
        """Add a command. One with no summary is left out of the help."""
        listed: dict[str, Any] = {"help": summary} if summary else {}
        subparser = commands.add_parser(name, description=summary, **listed)
        subparser.set_defaults(handler=handler)
        return subparser

    def command(name: str, handler: str, summary: str | None = None) -> Callable[..., object]:
        return subcommand(name, handler, summary).add_argument

    option = command("serve", "serve:serve", "start the web server, the workers and Redis")
    option("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    option("--port", type=_between(0, 65535), default=8000, help="(default: %(default)s)")
    option("--workers", type=_between(0, 256), default=1, metavar="N", help="(default: %(default)s)")

    _run_options(subcommand("run", "run:run", "carry out one task, and print the answer"))

    chat = subcommand("chat", "chat:chat", "work with an agent in this terminal")
    chat.add_argument("prompt", nargs="?", metavar="PROMPT", help="the first message")
    _choice_options(chat)
    _session_options(chat)

    _session_options(subcommand("acp", "acp:acp", "be an agent in an editor: ACP on stdin and stdout"))

    option = command("sessions", "sessions:sessions", "list your sessions, or search them")
    option("words", nargs="*", metavar="WORD", help="only those in which all these words occur")
    option("--user", metavar="NAME", help=USER_HELP)
    option("--workspace", metavar="DIR", help="only those that work in this folder")
    option("--limit", type=_between(1, 100_000), default=50, metavar="N", help="(default: %(default)s)")
    option("--json", dest="as_json", action="store_true", help="print them as REST does")

    command("worker", "worker:worker", "start one more worker process")
    command("connect", "", "let a server's agents work in a folder on this computer")

    for name, summary in (("token", "print a new API token"), ("link", "print a one-time sign-in link")):
        option = command(name, f"accounts:{name}", f"{summary} for a user, who is created if need be")
        option("username", metavar="USER")
        option("--admin", action="store_true", help="make the user an admin")

    command("doctor", "doctor:doctor", "check all that Retinue depends on, and say how to fix it")
    option = command("backup", "backup:backup", "save the data folder, even while it is being served")
    option("file", type=Path, metavar="FILE", help="a new .tar.gz file")
    option = command("restore", "restore:restore", "fill an empty data folder from a backup")
    option("file", type=Path, metavar="FILE")
    option = command(
        "prune", "prune:prune", "delete old sessions, with the folders that Retinue made for them"
    )
    option(
        "--days", type=_between(0, 36500), required=True, metavar="N", help="unused for at least this long"
    )
    option("--dry-run", action="store_true", help="only count them")

    option = command("web", "web:web")  # what `serve` starts
    option("listener", type=int)
    option("--greet", action="store_true")
    return parser, list(commands.choices)


if __name__ == "__main__":
    main()
