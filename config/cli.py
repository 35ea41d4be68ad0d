"""The `retinue` command. Each subcommand imports only what it needs, and only once it is chosen."""

import argparse
import os
import sys
from collections.abc import Callable
from importlib import import_module

from config.environment import SetupError
from config.logs import without_secrets
from config.processes import pulse

INTERRUPTED = 130


def main() -> None:
    try:
        sys.exit(_dispatch(sys.argv[1:]))
    except (SetupError, OSError) as error:
        sentence = without_secrets(str(error))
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
        return getattr(import_module(f"config.commands.{module}"), function)(**options)
    os.environ["DJANGO_SETTINGS_MODULE"] = "config.settings"
    import_module("django.core.management").execute_from_command_line(["retinue", *argv])
    return 0


def _between(least: int, most: int) -> Callable[[str], int]:
    def parse(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            raise argparse.ArgumentTypeError(f"must be a whole number from {least} to {most}")
        return int(text)

    return parse


def _parser() -> tuple[argparse.ArgumentParser, list[str]]:
    parser = argparse.ArgumentParser(
        prog="retinue",
        description="A server for coding agents with durable background subagents.",
        epilog="Django's own commands work too: `retinue help` lists them.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, handler: str, summary: str | None = None) -> Callable[..., object]:
        """One with no summary is left out of the help."""
        subparser = commands.add_parser(name, description=summary, **{"help": summary} if summary else {})
        subparser.set_defaults(handler=handler)
        return subparser.add_argument

    option = command("serve", "serve:serve", "start the web server, the workers and Redis")
    option("--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)")
    option("--port", type=_between(0, 65535), default=8000, help="(default: %(default)s)")
    option("--workers", type=_between(0, 256), default=1, metavar="N", help="(default: %(default)s)")

    command("worker", "worker:worker", "start one more worker process")
    command("connect", "", "let a server's agents work in a folder on this computer")

    for name, summary in (("token", "print a new API token"), ("link", "print a one-time sign-in link")):
        option = command(name, f"accounts:{name}", f"{summary} for a user, who is created if need be")
        option("username", metavar="USER")
        option("--admin", action="store_true", help="make the user an admin")

    option = command("web", "web:web")  # what `serve` starts
    option("listener", type=int)
    option("--greet", action="store_true")
    return parser, list(commands.choices)


if __name__ == "__main__":
    main()
