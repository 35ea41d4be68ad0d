"""The connection to the server, made again whenever it drops."""

import asyncio
import random
import time
from contextlib import suppress

import aiohttp
from yarl import URL

from sessions_app.common.outbound import BadCertificates, proxy_for, tls_context
from sessions_app.common.release import VERSION

from .protocol import CREDENTIAL_ENDED, PATH, SUBPROTOCOL, Inbox, Malformed, Version, checked
from .reporting import say
from .work import Work

HEARTBEAT_SECONDS = 15  # a link that has been silent for this long is pinged
FIRST_TRY_SECONDS = 10  # the server may be starting too
VERSION_SECONDS = 2
SHORTEST_PAUSE, LONGEST_PAUSE = 0.2, 3


class CannotServe(Exception):
    """The message is one sentence for the user."""


async def stay_connected(server: URL, token: str, work: Work) -> None:
    address = server.with_path(PATH).with_query(computer=work.presence.computer, runner=work.presence.name)
    proxy = None if server.scheme == "http" else proxy_for("https", str(server.host), server.port or 443)
    try:
        tls = tls_context()
    except BadCertificates as error:
        raise CannotServe(str(error)) from None
    give_up_at: float | None = time.monotonic() + FIRST_TRY_SECONDS
    pause = SHORTEST_PAUSE
    timeout = aiohttp.ClientTimeout(total=FIRST_TRY_SECONDS)  # of the handshake
    async with aiohttp.ClientSession(headers={"Authorization": f"Bearer {token}"}, timeout=timeout) as http:
        while True:
            try:
                async with http.ws_connect(
                    address, protocols=[SUBPROTOCOL], heartbeat=HEARTBEAT_SECONDS, proxy=proxy, ssl=tls
                ) as socket:
                    if socket.protocol != SUBPROTOCOL:
                        theirs = await _version_of_server(socket)
                        raise CannotServe(
                            f"{server} runs Retinue {theirs}, and this is {VERSION}. Install {theirs} here, "
                            "or have the server upgraded, and connect again."
                        )
                    say(f"Connected to {server}, serving {work.served.top}. Ctrl-C stops it.")
                    give_up_at, opened = None, time.monotonic()
                    await work.serve(socket)
                if time.monotonic() - opened > LONGEST_PAUSE:  # else the server may be turning it away
                    pause = SHORTEST_PAUSE
                if socket.close_code == CREDENTIAL_ENDED:
                    raise CannotServe("The token in RETINUE_TOKEN has been revoked.")
                say("The connection dropped. Trying again.")
            except Malformed as error:
                raise CannotServe(f"The server cannot be understood, as {error}.") from None
            except (aiohttp.ClientError, OSError) as error:
                _give_up_if_hopeless(server, error, give_up_at)
            await asyncio.sleep(pause * random.uniform(0.5, 1))
            pause = min(2 * pause, LONGEST_PAUSE)


async def _version_of_server(socket: aiohttp.ClientWebSocketResponse) -> str:
    with suppress(TimeoutError):
        frame = await socket.receive(VERSION_SECONDS)
        message = frame.type == aiohttp.WSMsgType.BINARY and Inbox().add(frame.data)
        if message and message.get("type") == "version":
            return checked(message.get("version"), Version)
    return "0.1.0"  # the one release that does not say


def _give_up_if_hopeless(server: URL, error: Exception, give_up_at: float | None) -> None:
    status = error.status if isinstance(error, aiohttp.ClientResponseError) else None
    if status in (401, 403):
        raise CannotServe(f"{server} refused the token in RETINUE_TOKEN.")
    if give_up_at is None:  # the address has worked
        return
    if status and status < 500:
        raise CannotServe(f"{server} is no Retinue server, or a proxy blocks its WebSocket (HTTP {status}).")
    if isinstance(error, aiohttp.ClientSSLError) or time.monotonic() > give_up_at:
        cause = f"HTTP {status}" if status else str(error) or "it does not answer"
        raise CannotServe(f"{server} cannot be reached: {cause}.")
