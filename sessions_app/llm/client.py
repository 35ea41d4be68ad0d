"""One attempt at a model call. Retries are the caller's."""

import asyncio
import math
import os
from collections.abc import Awaitable, Callable
from dataclasses import replace

import aiohttp

from sessions_app.llm import errors, ollama, prices
from sessions_app.llm.anthropic_stream import AnthropicReader
from sessions_app.llm.chat_stream import ChatReader
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.route import Route
from sessions_app.llm.stream import Listener, Reader
from sessions_app.llm.types import Endpoint, ProviderError, Refused, Reply, Transient, Turn, Usage, text_parts
from sessions_app.llm.watchdog import Watchdog

CHECK_SECONDS = 60.0
_LONGEST_ERROR = 64 << 10
_END_OF_BODY_SECONDS = 0.1  # worth waiting after the last event, to keep the connection
_WINDOW_SECONDS = 60.0  # how long an answer from Ollama is trusted
# No `sock_read`: it sets a timer for every chunk.
_TIMEOUT = aiohttp.ClientTimeout(total=None, sock_connect=30)


class Client:
    """One for each process, made inside its running loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._stall_seconds = _stall_seconds()
        self._pooled = _session(aiohttp.TCPConnector(limit=0, keepalive_timeout=30))
        self._fresh = _session(aiohttp.TCPConnector(limit=0, force_close=True))
        self._routes: dict[tuple[str, ...], Route] = {}
        self._listed: dict[Route, asyncio.Future[int | None]] = {}
        self._asked: dict[Route, tuple[float, asyncio.Future[int | None]]] = {}

    async def close(self) -> None:
        for route in self._routes.values():
            route.limiter.close()
        for _, asking in self._asked.values():
            asking.cancel()
        await self._pooled.close()
        await self._fresh.close()

    async def complete(
        self,
        conversation: Conversation,
        *,
        on_text: Listener = None,
        on_reasoning: Listener = None,
        urgent: bool = False,
        tool_choice: str = "auto",
        before_send: Callable[[], Awaitable[None]] | None = None,
        on_unfinished: Callable[[Usage], None] | None = None,
    ) -> Reply:
        """Get the next reply, or raise Transient, Overflow or Refused.

        `tool_choice` is "auto", "none" or the name of a tool to force. `before_send` is awaited only if
        the call had to queue for the rate limit, in which `urgent` calls go first. `on_unfinished` is called
        once, with what to charge, if the provider accepted the request and no reply comes of it.
        """
        route = self._route(conversation.endpoint)
        limiter = route.limiter
        if queued := not limiter.try_acquire():
            await limiter.acquire(urgent)
        reply = None
        try:
            if queued and before_send:
                await before_send()
            sent_at = self._loop.time()
            try:
                reply = await self._attempt(
                    route, conversation, tool_choice, on_text, on_reasoning, on_unfinished
                )
            except Transient as error:
                if error.rate_limited:
                    limiter.refused(conversation.request.fingerprint, sent_at, error.retry_after)
                raise
            return reply
        finally:
            limiter.release(succeeded=reply is not None)

    async def check(self, endpoint: Endpoint) -> None:
        """Ask for a few tokens, past any queue. Raises ProviderError unless the model answers."""
        conversation = Conversation(replace(endpoint, max_output_tokens=16), "", [])
        conversation.append(Turn("user", text_parts("Say OK.")))
        try:
            async with asyncio.timeout(CHECK_SECONDS):
                await self._attempt(self._route(endpoint), conversation, "auto", None, None)
        except TimeoutError:
            raise Transient(f"The provider did not answer within {CHECK_SECONDS:g} seconds.") from None

    async def window(self, endpoint: Endpoint) -> int | None:
        """The context window in tokens: the endpoint's own, else the table's, else Ollama's word."""
        if endpoint.context_window:
            return endpoint.context_window
        try:
            route = self._route(endpoint)
        except Refused:
            return None
        if route.is_ollama:
            expires, answer = self._asked.get(route, (0.0, None))
            if answer is None or (answer.done() and self._loop.time() > expires):
                answer = self._loop.create_task(ollama.ask_window(self._pooled, route, endpoint.name))
                self._asked[route] = (self._loop.time() + _WINDOW_SECONDS, answer)
        elif route.base.scheme != "https":
            return None
        elif not (answer := self._listed.get(route)):  # loading the table would hold up every stream
            answer = self._listed[route] = self._loop.run_in_executor(None, prices.context_window, endpoint)
        return answer.result() if answer.done() else await asyncio.shield(answer)

    def _route(self, endpoint: Endpoint) -> Route:
        key = (endpoint.provider, endpoint.base_url, endpoint.name, endpoint.api_key)
        if not (route := self._routes.get(key)):
            route = self._routes[key] = Route(endpoint)
        return route

    async def _attempt(
        self,
        route: Route,
        conversation: Conversation,
        tool_choice: str,
        on_text: Listener,
        on_reasoning: Listener,
        on_unfinished: Callable[[Usage], None] | None = None,
    ) -> Reply:
        kind = AnthropicReader if conversation.endpoint.provider == "anthropic" else ChatReader
        reader = kind(conversation, on_text, on_reasoning)
        try:
            await self._exchange(route, reader, tool_choice)
            route.is_ollama |= reader.from_ollama
            return reader.finish()
        except BaseException as error:
            if reader.accepted and on_unfinished:
                on_unfinished(reader.usage_so_far())
            if isinstance(error, ProviderError):
                route.make_fit_to_show(error)
            raise

    async def _exchange(self, route: Route, reader: Reader, tool_choice: str) -> None:
        """Feed the reader. A fault after the stop reason costs at most the usage, so it is let pass."""
        deadline = asyncio.timeout(None)
        watchdog = Watchdog(reader, deadline, self._stall_seconds)
        try:
            async with deadline:
                response = await self._open(route, reader.conversation, tool_choice)
                reader.accepted = True
                try:
                    content = response.content
                    while not reader.done and (data := await content.readany()):
                        reader.feed(data)
                    if not content.is_eof():
                        deadline.reschedule(self._loop.time() + _END_OF_BODY_SECONDS)
                        await content.wait_eof()
                finally:
                    response.close()  # a connection whose body has ended is already back in the pool
        except aiohttp.ClientConnectorCertificateError as error:
            raise Refused(
                f"The certificate of {route.url.host} is not trusted: {error.certificate_error}"
            ) from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError) as error:
            if not reader.stop_reason:
                cause = str(error) or type(error).__name__
                raise Transient(f"The connection to {route.url.host} failed: {cause}") from None
        except TimeoutError:
            if not deadline.expired():
                raise
            if not (reader.stop_reason or reader.done):
                raise Transient(f"The provider sent nothing for {self._stall_seconds:g} seconds.") from None
        finally:
            watchdog.stop()

    async def _open(
        self, route: Route, conversation: Conversation, tool_choice: str
    ) -> aiohttp.ClientResponse:
        omit = route.omit
        if route.is_ollama and tool_choice == "none":  # Ollama ignores `tool_choice`
            omit |= {"tools"}
        while True:
            response = await self._send(route, conversation.request.body(tool_choice, omit))
            if response.status < 300:
                return response
            said = await _read_error(response)
            remedy = next((part for part in errors.remedies(response.status, said) if part not in omit), None)
            if remedy is None:
                raise errors.from_response(response.status, response.headers, said)
            omit |= {remedy}
            if remedy != "all thinking":  # that fault is one conversation's, not the server's
                route.omit |= {remedy}

    async def _send(self, route: Route, body: bytes) -> aiohttp.ClientResponse:
        try:
            return await _post(self._pooled, route, body)
        except aiohttp.ClientConnectorError:
            raise
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientOSError, aiohttp.ClientConnectionResetError):
            # The server had closed an idle connection, and may have closed the rest of the pool too.
            return await _post(self._fresh, route, body)


async def check_endpoint(endpoint: Endpoint) -> None:
    """`Client.check`, for a process that keeps no client."""
    client = Client()
    try:
        await client.check(endpoint)
    finally:
        await client.close()


def _session(connector: aiohttp.TCPConnector) -> aiohttp.ClientSession:
    return aiohttp.ClientSession(connector=connector, timeout=_TIMEOUT, cookie_jar=aiohttp.DummyCookieJar())


def _post(http: aiohttp.ClientSession, route: Route, body: bytes) -> Awaitable[aiohttp.ClientResponse]:
    return http.post(
        route.url, data=body, headers=route.headers, proxy=route.proxy, ssl=route.tls, allow_redirects=False
    )


async def _read_error(response: aiohttp.ClientResponse) -> bytes:
    try:
        return await response.content.readexactly(_LONGEST_ERROR)
    except asyncio.IncompleteReadError as shorter:
        return shorter.partial
    except aiohttp.ClientError:  # the status is enough to go on
        return b""
    finally:
        response.close()


def _stall_seconds() -> float:
    setting = os.environ.get("RETINUE_STALL_SECONDS") or "300"
    try:
        if 0 < float(setting) < math.inf:
            return float(setting)
    except ValueError:
        pass
    raise ValueError(f"RETINUE_STALL_SECONDS must be a number of seconds above 0, not {setting!r}.")
