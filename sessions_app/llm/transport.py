"""Sends one request over HTTP, and feeds the response to a reader."""

import asyncio
import math
import os
from collections.abc import Callable
from contextlib import suppress

import aiohttp

from sessions_app.common.strings import Json
from sessions_app.llm import errors
from sessions_app.llm.pieced_body import PiecedBody
from sessions_app.llm.reader import Reader
from sessions_app.llm.route import Route
from sessions_app.llm.stall_timer import StallTimer
from sessions_app.llm.types import ProviderError, Refused, Transient

_LONGEST_ERROR = 64 << 10
_END_OF_BODY_SECONDS = 0.1  # worth waiting after the last event, to keep the connection
# Chunks that nobody watches are left to gather, as reading several costs little more than reading one.
_GATHER_SECONDS, _MOST_GATHERED = 0.25, 16 << 10
# No `sock_read`: it sets a timer for every chunk.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30)


class Transport:
    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._stall_seconds = _stall_seconds()
        self.pooled = _session(aiohttp.TCPConnector(limit=0, keepalive_timeout=30))
        self._fresh = _session(aiohttp.TCPConnector(limit=0, force_close=True))

    async def close(self) -> None:
        await self.pooled.close()
        await self._fresh.close()

    async def exchange(
        self,
        route: Route,
        options: Json,
        body: PiecedBody,
        reader: Reader,
        on_begun: Callable[[], None] | None,
        is_watched: Callable[[], bool],
    ) -> None:
        """Post the body and feed the reader. A fault after the stop reason is ignored."""
        deadline = asyncio.timeout(None)
        timer = StallTimer(reader, deadline, self._stall_seconds)
        try:
            async with deadline:
                try:
                    response = await self._post(route, options, body)
                except asyncio.CancelledError:  # by the caller, or by the deadline
                    reader.abandoned = body.is_sent
                    raise
                try:
                    if response.status >= 300:
                        raise await error_of(response)
                    reader.accepted, content = True, response.content
                    await self._read(content, reader, on_begun, is_watched)
                    if not content.is_eof():
                        deadline.reschedule(self._loop.time() + _END_OF_BODY_SECONDS)
                        await content.wait_eof()
                finally:
                    response.close()  # a connection whose body has ended is already back in the pool
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            if not reader.stop_reason:
                raise connection_error(route, error) from None
        except TimeoutError:
            if not deadline.expired():
                raise
            if not (reader.stop_reason or reader.done):
                raise Transient(f"The provider sent nothing for {self._stall_seconds:g} seconds.") from None
        finally:
            timer.stop()

    async def _read(
        self,
        content: aiohttp.StreamReader,
        reader: Reader,
        on_begun: Callable[[], None] | None,
        is_watched: Callable[[], bool],
    ) -> None:
        gathered, is_time = b"", asyncio.Event()
        content.on_eof(is_time.set)
        while not reader.done and (data := gathered or await content.readany()):
            reader.feed(data)
            if on_begun and reader.has_begun:
                on_begun()
                on_begun = None
            is_midway = reader.has_begun and not (reader.stop_reason or reader.done or content.is_eof())
            may_wait = is_midway and len(data) < _MOST_GATHERED and not is_watched()
            gathered = await self._gather(content, reader, is_time) if may_wait else b""

    async def _gather(self, content: aiohttp.StreamReader, reader: Reader, is_time: asyncio.Event) -> bytes:
        """Return what arrives within a moment, or until `is_time` is set. A cancel feeds it to the reader."""
        is_time.clear()
        timer = self._loop.call_later(min(_GATHER_SECONDS, self._stall_seconds / 8), is_time.set)
        # aiohttp's public reads give up what has arrived once the connection fails, even a whole reply.
        try:
            await is_time.wait()
        except asyncio.CancelledError:
            with suppress(ProviderError):
                reader.feed(content._read_nowait(-1))
            raise
        finally:
            timer.cancel()
        return content._read_nowait(-1)

    async def _post(self, route: Route, options: Json, body: PiecedBody) -> aiohttp.ClientResponse:
        try:
            return await self.pooled.post(route.url, data=body, **options)
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
            # The server had closed an idle connection, and may have closed the rest of the pool too.
            body.is_sent = False
            return await self._fresh.post(route.url, data=body, **options)


def connection_error(route: Route, error: Exception) -> ProviderError:
    if isinstance(error, aiohttp.ClientConnectorCertificateError):
        return Refused(f"The certificate of {route.url.host} is not trusted: {error.certificate_error}")
    return Transient(f"The connection to {route.url.host} failed: {str(error) or type(error).__name__}")


async def error_of(response: aiohttp.ClientResponse) -> ProviderError:
    """The error in a response whose status is not a success."""
    try:
        body = await read_at_most(response, _LONGEST_ERROR)
    except aiohttp.ClientError:  # the status is enough to go on
        body = b""
    return errors.from_response(response.status, response.headers, body)


async def read_at_most(response: aiohttp.ClientResponse, size: int) -> bytes:
    try:
        return await response.content.readexactly(size)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar())


def _stall_seconds() -> float:
    setting = os.environ.get("RETINUE_STALL_SECONDS") or "300"
    try:
        if 0 < float(setting) < math.inf:
            return float(setting)
    except ValueError:
        pass
    raise ValueError(f"RETINUE_STALL_SECONDS must be a number of seconds above 0, not {setting!r}.")
