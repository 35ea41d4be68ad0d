"""One session's calls to its model: within its budget, streamed to whoever watches, and paid for."""

from typing import Any

from sessions_app.actions import rounds
from sessions_app.common.errors import Superseded
from sessions_app.llm import prices
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.types import Endpoint, Reply, Usage
from sessions_app.models import Session

from .journal import Journal
from .services import Services

# A main agent can park with no warning, for `delegate` or for its user. The long cache costs extra only for
# each round's new tokens, while a miss costs the whole history. This is about 32,000 tokens.
SIZE_WORTH_A_LONG_CACHE = 128_000


class ModelCaller:
    def __init__(self, services: Services, session: Session, journal: Journal, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._services, self._session, self._journal = services, session, journal
        self._has_called = session.rounds > 0

    async def window(self) -> int | None:
        """The model's context window in tokens, where it is known."""
        return await self._services.models.window(self.endpoint)

    def cost(self, usage: Usage) -> float | None:
        return prices.cost(self.endpoint, usage)

    async def ask(self, conversation: Conversation) -> Reply:
        """Get a round's reply. The caller saves it, and with it its cost."""
        drafts, session_id = self._services.drafts, self._session.pk
        draft = drafts.begin(session_id, self._journal.seq)
        try:
            return await self._complete(
                conversation,
                on_text=draft.text.pieces.append,
                on_reasoning=draft.reasoning.pieces.append,
                may_park=self._may_park(conversation),
            )
        finally:
            drafts.end(session_id)

    async def ask_aside(self, conversation: Conversation) -> Reply:
        """Get a reply that is paid for but is no round, such as a summary."""
        await self.require_budget()
        reply = await self._complete(conversation)
        self._pay(reply.usage)
        return reply

    async def require_budget(self) -> None:
        """Raise Superseded if a budget is used up, which has then failed the session."""
        if not await self._journal.write(rounds.may_call_model):
            raise Superseded

    def _pay(self, usage: Usage) -> None:
        self._journal.defer(rounds.save_usage, usage, self.cost(usage))

    async def _complete(self, conversation: Conversation, **options: Any) -> Reply:
        urgent = self._session.root_id == self._session.pk
        if not urgent:
            await self._services.pacer.turn(first_call=not self._has_called)
        self._has_called = True
        return await self._services.models.complete(
            conversation, urgent=urgent, before_send=self.require_budget, on_unfinished=self._pay, **options
        )

    def _may_park(self, conversation: Conversation) -> bool:
        """Whether keeping the provider's cache for an hour is likely to pay for itself."""
        if self._session.root_id != self._session.pk:
            return False
        return self._session.running_children > 0 or conversation.size > SIZE_WORTH_A_LONG_CACHE
