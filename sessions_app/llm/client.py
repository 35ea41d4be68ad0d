"""Calls models. Waiting out a provider's fault and trying again is left to the caller."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from sessions_app.llm import ollama, prices
from sessions_app.llm.adjustments import Adjustments, Remedy, remedies_for
from sessions_app.llm.cache_gate import SMALLEST_CACHED_PREFIX
from sessions_app.llm.conversation import Conversation, add_reminder
from sessions_app.llm.formats.table import FORMATS
from sessions_app.llm.pieced_body import PiecedBody
from sessions_app.llm.reader import Listener
from sessions_app.llm.request import Request
from sessions_app.llm.route import Route
from sessions_app.llm.transport import Transport
from sessions_app.llm.types import EmptyReply, Endpoint, ProviderError, Refused, Reply, Transient, Usage

logger = logging.getLogger(__name__)

# The requests of a call whose replies are all empty: whether each adds a reminder to the one before.
REMIND_AT_ONCE, REMIND_LAST = (False, True, True), (False, False, False, True)
_WINDOW_SECONDS = 60.0  # how long an answer from Ollama is trusted


@dataclass(slots=True)
class _CallOptions:
    on_text: Listener
    on_reasoning: Listener
    is_watched: Callable[[], bool]
    on_unfinished: Callable[[Usage], None] | None
    before_send: Callable[[], Awaitable[None]] | None
    urgent: bool
    long_cache: bool
    on_begun: Callable[[], None] | None = None


class Client:
    """Makes all of a process's model calls. Create it inside the running loop."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._transport = Transport()
        self._routes: dict[tuple[object, ...], Route] = {}
        self._table_windows: dict[Route, asyncio.Future[int | None]] = {}
        self._ollama_windows: dict[Route, tuple[float, asyncio.Future[int | None]]] = {}

    async def close(self) -> None:
        for route in self._routes.values():
            route.limiter.close()
        for _, asking in self._ollama_windows.values():
            asking.cancel()
        await self._transport.close()

    async def complete(
        self,
        conversation: Conversation,
        *,
        on_text: Listener = None,
        on_reasoning: Listener = None,
        is_watched: Callable[[], bool] = lambda: True,
        urgent: bool = False,
        may_park: bool = False,
        before_send: Callable[[], Awaitable[None]] | None = None,
        on_unfinished: Callable[[Usage], None] | None = None,
    ) -> Reply:
        """Get the next reply, or raise Transient, Overflow or Refused.

        - While `is_watched` says no, the listeners get larger pieces, less often.
        - An `urgent` call goes first in the rate limit's queue, and waits for no sibling.
        - `may_park` says that the next call may be many minutes away, so the cache is to be kept for longer.
        - `before_send` is awaited before a request that had to wait, or that follows an empty reply.
        - `on_unfinished` gets what to charge for each request that the provider took and gave no reply to.
        """
        route, request = self._route(conversation.endpoint), conversation.request
        options = _CallOptions(
            on_text, on_reasoning, is_watched, on_unfinished, before_send, urgent, may_park
        )
        waited = False
        if route.has_prefix_cache and not urgent and request.prefix_size >= SMALLEST_CACHED_PREFIX:
            options.on_begun, waited = await route.cache_gate.enter(request.prefix_key)
        try:
            return await self._until_not_empty(route, request, options, waited)
        finally:
            if options.on_begun:
                options.on_begun()

    async def window(self, endpoint: Endpoint) -> int | None:
        """The context window in tokens: the endpoint's own, else the table's, else what Ollama says."""
        if endpoint.context_window:
            return endpoint.context_window
        try:
            route = self._route(endpoint)
        except Refused:
            return None
        if route.is_ollama:
            expires, answer = self._ollama_windows.get(route, (0.0, None))
            if answer is None or (answer.done() and self._loop.time() > expires):
                answer = self._loop.create_task(
                    ollama.ask_window(self._transport.pooled, route, endpoint.name)
                )
                self._ollama_windows[route] = (self._loop.time() + _WINDOW_SECONDS, answer)
        elif route.base.scheme != "https":
            return None
        elif not (answer := self._table_windows.get(route)):  # loading the table would hold up every stream
            answer = self._loop.run_in_executor(None, prices.context_window, endpoint)
            self._table_windows[route] = answer
        return answer.result() if answer.done() else await asyncio.shield(answer)

    def _route(self, endpoint: Endpoint) -> Route:
        key = (endpoint.format, endpoint.base_url, endpoint.name, endpoint.api_key, endpoint.extra_headers)
        if not (route := self._routes.get(key)):
            route = self._routes[key] = Route(endpoint)
        return route

    async def _until_not_empty(
        self, route: Route, request: Request, options: _CallOptions, waited: bool
    ) -> Reply:
        """Ask again, a few times at most, while the replies are empty."""
        plan, reminders = REMIND_AT_ONCE if request.repeats_empty_replies else REMIND_LAST, 0
        for adds_reminder in plan:
            if adds_reminder:
                add_reminder(request := request.copy())
                reminders += 1
            try:
                reply = await self._within_rate_limit(route, request, options, waited)
            except EmptyReply:
                waited = True
                continue
            reply.opaque |= {"reminders": reminders} if reminders else {}
            return reply
        raise Refused(f"The model sent {len(plan)} empty replies in a row. Retry, or send it a message.")

    async def _within_rate_limit(
        self, route: Route, request: Request, options: _CallOptions, waited: bool
    ) -> Reply:
        limiter, reply = route.limiter, None
        if queued := not limiter.try_acquire():
            await limiter.acquire(options.urgent)
        try:
            if (queued or waited) and options.before_send:
                await options.before_send()
            sent_at = self._loop.time()
            try:
                return (reply := await self._with_adjustments(route, request, options))
            except Transient as error:
                if error.rate_limited:
                    limiter.refused(request.fingerprint, sent_at, error.retry_after)
                raise
        finally:
            limiter.release(succeeded=reply is not None)

    async def _with_adjustments(self, route: Route, request: Request, options: _CallOptions) -> Reply:
        """Send the request, and again with each change that a refusal points to. Remember what helped."""
        adjustments = route.adjustments | request.adjustments
        applied: list[Remedy] = []
        before_a_guess: ProviderError | None = None
        while True:
            reader = FORMATS[request.endpoint.format].reader(request, options.on_text, options.on_reasoning)
            body, reply = PiecedBody(request.body_pieces(adjustments, options.long_cache)), None
            try:
                await self._transport.exchange(
                    route, route.options(adjustments), body, reader, options.on_begun, options.is_watched
                )
                reply = reader.finish()
                route.is_ollama |= reader.from_ollama
                route.has_prefix_cache |= bool(reply.usage.cached_tokens or reply.usage.cache_write_tokens)
                return reply
            except ProviderError as error:
                route.make_fit_to_show(error)
                remedy = None if reader.accepted else _remedy(route, request, adjustments, options, error)
                if before_a_guess and _are_alike(error, before_a_guess):
                    error = before_a_guess  # the guess was wrong, so the first error is the one to report
                if not remedy:
                    raise error from None
                before_a_guess = None if remedy.wording else error
                logger.info(
                    "Asking %s again with %s. %s", request.endpoint.name, remedy.adjustment.name, error
                )
                adjustments |= {remedy.adjustment}
                applied.append(remedy)
            finally:
                if reader.accepted:
                    request.adjustments |= {remedy.adjustment for remedy in applied}
                    route.adjustments |= {r.adjustment for r in applied if r.for_all_conversations}
                if reply is None and (reader.accepted or reader.abandoned) and options.on_unfinished:
                    options.on_unfinished(reader.usage_so_far())


def _are_alike(one: ProviderError, other: ProviderError) -> bool:
    return type(one) is type(other) and one.status == other.status


def _remedy(
    route: Route, request: Request, adjustments: Adjustments, options: _CallOptions, error: ProviderError
) -> Remedy | None:
    """The first remedy for the error that makes a difference to this request."""

    def as_sent(adjustments: Adjustments) -> tuple[object, bytes]:
        return route.options(adjustments), request.body(adjustments, options.long_cache)

    for remedy in remedies_for(error):
        if as_sent(adjustments | {remedy.adjustment}) != as_sent(adjustments):
            return remedy
    return None
