"""Django's ASGI handler, with one trip to a pool's thread for each request.

The stock one starts a thread, and so opens a database connection, for each request, and goes to it and
back for each middleware. That costs several times what the views do.
"""

import asyncio
import contextlib
import operator
from concurrent.futures import ThreadPoolExecutor
from typing import IO, Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler, get_script_prefix
from django.db import close_old_connections
from django.http import HttpResponseBase, JsonResponse
from django.urls import set_script_prefix

from sessions_app.common.errors import TooMany
from sessions_app.common.time_shares import TimeShares

from .fair_shares import PROBE_PATH, FairShares

THREADS = 64  # some views wait: for a lock, a runner or a provider


class PooledHandler(ASGIHandler):
    def __init__(self) -> None:
        self.load_middleware(is_async=False)
        pool = ThreadPoolExecutor(THREADS, "request")
        self._in_pool = sync_to_async(operator.call, thread_sensitive=False, executor=pool)
        self._shares = FairShares(self._in_pool)
        self._time_shares = TimeShares()

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        try:
            body = await self.read_body(receive)
        except RequestAborted:
            return
        async with contextlib.AsyncExitStack() as slot:
            try:
                user_id = await self._shares.identify(scope["headers"])
                await slot.enter_async_context(self._shares.slot(user_id, scope["path"]))
            except TooMany as error:
                refusal = JsonResponse({"detail": str(error)}, status=429, headers={"Retry-After": "1"})
                await self.send_response(refusal, send)
                return
            time_share = self._time_shares[user_id]
            if scope["path"] != PROBE_PATH:
                await time_share.wait_for_time()
            response = await self._in_pool(time_share.call, self._respond, scope, body)
            # A user's place is held until the answer is sent, which bounds the memory of those unread.
            # Strangers share their places, so one who does not read must not keep one.
            if user_id is None:
                await slot.aclose()
            if response.streaming:
                await self._stream(response, receive, send)
            else:
                await self.send_response(response, send)

    def _respond(self, scope: Any, body: IO[bytes]) -> HttpResponseBase:
        set_script_prefix(get_script_prefix(scope))
        signals.request_started.send(sender=type(self), scope=scope)
        # The body is closed here and not by the caller. daphne cancels the caller some seconds after
        # a client hangs up, and this thread may by then still be waiting for the database, with it unread.
        with body:
            request, refusal = self.create_request(scope, body)
            response: Any = self.get_response(request) if request else refusal
        if response.streaming:
            close_old_connections()  # a slow download must not hold one of the database's pool
        else:
            response.close()
        return response

    async def _stream(self, response: HttpResponseBase, receive: Any, send: Any) -> None:
        """Send a streaming response until it ends or the client hangs up."""
        async with ThreadSensitiveContext():
            sending = asyncio.create_task(self.send_response(response, send))
            hung_up = asyncio.create_task(receive())
            try:
                await asyncio.wait([sending, hung_up], return_when=asyncio.FIRST_COMPLETED)
            finally:
                hung_up.cancel()
                sending.cancel()
                try:
                    with contextlib.suppress(asyncio.CancelledError):
                        await sending
                finally:
                    await sync_to_async(response.close)()
