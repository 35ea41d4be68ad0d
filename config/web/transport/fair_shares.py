"""Limits how many requests of one user are in progress at once.

All users share a process's request threads and database connections, and some views wait for a lock or
a runner. A user's further requests wait on the event loop instead, where they hold neither.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Hashable, Iterable
from contextlib import asynccontextmanager
from importlib import import_module
from weakref import WeakValueDictionary

from django import db
from django.conf import settings
from django.contrib.auth import SESSION_KEY
from django.http import parse_cookie

from sessions_app.common.errors import TooMany

PROBE_PATH = "/healthz"  # which must not wait behind strangers who are guessing passwords
LONGEST_WAIT_SECONDS = 60
REMEMBERED_CREDENTIALS = 20_000
_NUMBER = re.compile(r"\d+")


class FairShares:
    """Hands out places to requests. `in_thread` runs a function that uses the database."""

    def __init__(self, in_thread: Callable[..., Awaitable[int | None]]) -> None:
        self._in_thread = in_thread
        self._user_ids: dict[tuple[str, str], int] = {}
        self._slots: WeakValueDictionary[Hashable, asyncio.Semaphore] = WeakValueDictionary()

    async def identify(self, raw_headers: Iterable[tuple[bytes, bytes]]) -> int | None:
        """Find whose share a request uses. This grants nothing: the view checks the credential itself."""
        headers = dict(raw_headers)
        token = headers.get(b"authorization", b"").decode("latin-1").partition(" ")[2].strip()
        cookies = parse_cookie(headers.get(b"cookie", b"").decode("latin-1"))
        credential = token, "" if token else cookies.get(settings.SESSION_COOKIE_NAME, "")
        if any(credential) and credential not in self._user_ids:
            async with self.slot(None, "identify"):
                if credential not in self._user_ids and (found := await self._in_thread(_owner, *credential)):
                    if len(self._user_ids) >= REMEMBERED_CREDENTIALS:
                        self._user_ids.clear()
                    self._user_ids[credential] = found
        return self._user_ids.get(credential)

    @asynccontextmanager
    async def slot(self, user_id: int | None, path: str) -> AsyncIterator[None]:
        """Wait for a place. One route gets only part of a share, so that its user can still cancel."""
        share = settings.REQUESTS_AT_ONCE
        of_route = self._semaphore((user_id, _NUMBER.sub("", path)), share // 2 + 1)
        of_user = self._semaphore(path if path == PROBE_PATH else user_id, share)
        async with _acquired(of_route), _acquired(of_user):
            yield

    def _semaphore(self, key: Hashable, size: int) -> asyncio.Semaphore:
        return self._slots.get(key) or self._slots.setdefault(key, asyncio.Semaphore(size))


@asynccontextmanager
async def _acquired(semaphore: asyncio.Semaphore) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(LONGEST_WAIT_SECONDS if semaphore.locked() else None):
            await semaphore.acquire()
    except TimeoutError:
        raise TooMany("Too many of your requests are still in progress. Try again when they end.") from None
    try:
        yield
    finally:
        semaphore.release()


def _owner(token: str, cookie: str) -> int | None:
    from sessions_app.actions.accounts import find_token  # this module is imported before Django is set up

    try:
        if token:
            found = find_token(token)
            return found.user_id if found else None
        return int(import_module(settings.SESSION_ENGINE).SessionStore(cookie).get(SESSION_KEY, 0)) or None
    except db.Error:  # the view will meet the same error, and report it
        return None
    finally:
        db.close_old_connections()
