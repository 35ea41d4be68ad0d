"""What all the runs of one worker process share."""

import asyncio
import time
from collections.abc import Callable
from typing import Any, Protocol, TypeVar

from sessions_app.llm.client import Client
from sessions_app.mcp_client import McpPool
from sessions_app.store.database import Database
from sessions_app.store.outbox import Outbox
from sessions_app.store.tx import Tx

from .command_supervisor import CommandSupervisor
from .drafts import Drafts
from .pacing import Pacer
from .parked_histories import ParkedHistories
from .quick_answers import QuickAnswers

T = TypeVar("T")
FRESH_SECONDS = 0.5


class Submit(Protocol):
    def __call__(
        self, locks: tuple[int, ...], action: Callable[[Tx], T], urgent: bool
    ) -> asyncio.Future[T]: ...


class Services:
    def __init__(self, submit: Submit, send: Callable[[Outbox], None]) -> None:
        self.submit = submit
        self.reader = Database("reader")
        self.models = Client()
        self.mcp = McpPool()
        self.drafts = Drafts(send)
        self.commands = CommandSupervisor(submit, send, self.drafts)
        self.parked = ParkedHistories()
        self.quick_answers = QuickAnswers(self.reader)
        self.pacer = Pacer()
        self._recent: dict[tuple[Any, ...], asyncio.Future[Any]] = {}
        self._recent_until = 0.0

    async def shared(self, read: Callable[..., T], *args: Any) -> T:
        """A read of the database that the runs starting at about the same time make only once."""
        if (now := time.monotonic()) > self._recent_until:
            self._recent, self._recent_until = {}, now + FRESH_SECONDS
        if (answer := self._recent.get((read, *args))) is None:
            answer = self._recent[read, *args] = asyncio.ensure_future(self.reader.run(read, *args))
        return answer.result() if answer.done() else await asyncio.shield(answer)

    async def close(self) -> None:
        await self.models.close()
        await self.mcp.close()
        self.reader.close()
