"""Lets the first of a group of sibling agents write their shared prompt to the provider's cache.

A provider can read a cache entry only once the reply that wrote it has begun. Fifty requests sent together
would each pay to write the same prefix.
"""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass

LONGEST_WAIT = 3.0  # from the first request, so one that is slow or stuck holds nobody for longer
CACHE_SECONDS = 270.0  # a little under the shortest life of an entry
SMALLEST_CACHED_PREFIX = 4096  # bytes: providers cache nothing under about 1,000 tokens
_MOST_PREFIXES = 1024


@dataclass(slots=True)
class _Prefix:
    written: asyncio.Future[None]
    wait_until: float
    expires_at: float


class CacheGate:
    """One for each model, in each process."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self._prefixes: dict[str, _Prefix] = {}

    async def enter(self, key: str) -> tuple[Callable[[], None] | None, bool]:
        """Wait while another request is writing this prefix.

        Returns a function if this request is the one to write it, which must be called once its reply has
        begun or failed, and whether there was a wait.
        """
        now = self._loop.time()
        prefix = self._prefixes.get(key)
        if prefix is None or now > prefix.expires_at:
            if len(self._prefixes) >= _MOST_PREFIXES:
                self._prefixes.clear()
            written = self._loop.create_future()
            self._prefixes[key] = _Prefix(written, now + LONGEST_WAIT, now + CACHE_SECONDS)
            return lambda: None if written.done() else written.set_result(None), False
        prefix.expires_at = now + CACHE_SECONDS  # reading an entry renews it
        if prefix.written.done() or now >= prefix.wait_until:
            return None, False
        await asyncio.wait([prefix.written], timeout=prefix.wait_until - now)
        return None, True
