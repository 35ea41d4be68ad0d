"""`retinue connect`, which needs neither Django nor a database."""

import argparse
import asyncio
import ctypes
import os
import signal
from contextlib import suppress
from pathlib import Path

import platformdirs
from yarl import URL

from sessions_app.workspace.files.folder import within

from .link import CannotServe, stay_connected
from .presence import Presence
from .reporting import say
from .served_folder import ServedFolder
from .work import Work

TOKEN = "RETINUE_TOKEN"


def main(argv: list[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="retinue connect",
        description="Let a server's agents work in a folder on this computer.",
        epilog=f"It reads your API token from {TOKEN}.",
    )
    parser.add_argument("url", metavar="URL", help="the server's address")
    parser.add_argument("--workspace", required=True, metavar="DIR", help="the one folder to serve")
    parser.add_argument("--allow-full", action="store_true", help="let FULL sessions run with no sandbox")
    options = parser.parse_args(argv)
    try:
        server, token, home = _server(options.url), _take_token(), _home()
        served = ServedFolder(_folder(options.workspace, home), home, options.allow_full)
        if server.scheme == "http" and server.host not in ("localhost", "127.0.0.1", "::1"):
            say("This is plain HTTP, so others on the network can read the token and your files.")
        return asyncio.run(_serve(server, token, Work(served, Presence(home))))
    except CannotServe as error:
        say(str(error))
        return 1


async def _serve(server: URL, token: str, work: Work) -> int:
    link = asyncio.create_task(stay_connected(server, token, work))
    stopped_by = 0

    def stop(number: int) -> None:
        nonlocal stopped_by
        stopped_by = number
        link.cancel()

    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stop, number)
    try:
        with suppress(asyncio.CancelledError):
            await link
    finally:
        await work.stop()
    return 130 if stopped_by == signal.SIGINT else 0


def _server(text: str) -> URL:
    with suppress(ValueError):
        url = URL(text.strip())
        if url.scheme in ("http", "https") and url.host and not (url.user or url.password):
            return url.origin()
    raise CannotServe("The URL must be the server's address, such as https://retinue.example.com.")


def _take_token() -> str:
    token = os.environ.get(TOKEN, "").strip()
    if not token or not token.isascii() or not token.isprintable():
        raise CannotServe(f"Set {TOKEN} to your API token.")
    # `ps` and /proc show the environment that a process started with, so it is wiped in place.
    getenv = ctypes.CDLL(None).getenv
    getenv.restype = ctypes.c_void_p
    ctypes.memset(getenv(TOKEN.encode()), 0, len(os.environb[TOKEN.encode()]))
    del os.environ[TOKEN]
    return token


def _home() -> Path:
    named = os.environ.get("RETINUE_HOME", "").strip()
    home = Path(named or platformdirs.user_data_dir("retinue")).expanduser().resolve()
    home.mkdir(mode=0o700, parents=True, exist_ok=True)
    return home


def _folder(name: str, home: Path) -> str:
    folder = os.path.realpath(os.path.expanduser(name))
    if not name or not os.path.isdir(folder):
        raise CannotServe(f"The workspace {name!r} is not a folder.")
    if within(folder, str(home)):
        raise CannotServe("Retinue's data folder cannot be a workspace.")
    return folder
