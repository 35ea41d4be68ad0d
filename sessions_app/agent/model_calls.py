"""One session's calls to its model: within its budget, streamed to whoever watches, and paid for."""

from functools import partial
from itertools import count
from typing import Any

from sessions_app.actions import rounds
from sessions_app.actions.charges import Charge, charge
from sessions_app.common.errors import Superseded
from sessions_app.common.time_shares import current_share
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
        self._has_called, self._rounds = session.rounds > 0, session.rounds
        self._charges = count()
        self._latest: Charge | None = None

    async def window(self) -> int | None:
        """The model's context window in tokens, where it is known."""
        return await self._services.models.window(self.endpoint)

    async def ask(self, conversation: Conversation) -> tuple[Reply, float | None]:
        """Get a round's reply and its cost, for the caller to save. A failed attempt is charged here."""
        self._journal.require_same_settings()
        drafts, session_id = self._services.drafts, self._session.pk
        draft = drafts.begin(session_id, self._journal.seq)
        text, reasoning = draft.text.pieces, draft.reasoning.pieces
        text_kept = reasoning_kept = 0

        def keep_unfinished(usage: Usage) -> None:
            nonlocal text_kept, reasoning_kept
            self._save(self._charge(usage, "".join(text[text_kept:]), "".join(reasoning[reasoning_kept:])))
            text_kept, reasoning_kept = len(text), len(reasoning)

        try:
            reply = await self._complete(
                conversation,
                on_text=text.append,
                on_reasoning=reasoning.append,
                is_watched=partial(drafts.is_watched, session_id),
                on_unfinished=keep_unfinished,
                may_park=self._may_park(conversation),
            )
        finally:
            drafts.end(session_id)
        self._rounds += 1
        self._latest = self._charge(reply.usage, reply.text, reply.reasoning)._replace(
            unless_round=self._rounds
        )
        return reply, self._latest.cost

    async def ask_aside(self, conversation: Conversation) -> Reply:
        """Get a reply that is paid for but is no round, such as a summary."""
        await self.require_budget()
        reply = await self._complete(
            conversation, on_unfinished=lambda usage: self._save(self._charge(usage))
        )
        self._save(self._charge(reply.usage))
        return reply

    async def require_budget(self) -> None:
        """Raise Superseded if a budget is used up, which has then failed the session."""
        if not await self._journal.write(rounds.may_call_model):
            raise Superseded

    def charge_unsaved_reply(self) -> None:
        """Charge for the latest reply, if the run was stopped before it could save that."""
        if self._latest:
            self._save(self._latest)

    def _charge(self, usage: Usage, text: str = "", reasoning: str = "") -> Charge:
        name = f"charge {self._session.epoch} {next(self._charges)}"
        return Charge(name, self._journal.seq, usage, prices.cost(self.endpoint, usage), text, reasoning)

    def _save(self, call: Charge) -> None:
        self._journal.write_without_claim(lambda tx: charge(tx, self._session, call))

    async def _complete(self, conversation: Conversation, **options: Any) -> Reply:
        urgent = self._session.root_id == self._session.pk
        if not urgent:
            await current_share().wait_for_time(urgent=False)
            await self._services.pacer.turn(first_call=not self._has_called)
        self._has_called = True
        return await self._services.models.complete(
            conversation, urgent=urgent, before_send=self.require_budget, **options
        )

    def _may_park(self, conversation: Conversation) -> bool:
        """Whether keeping the provider's cache for an hour is likely to pay for itself."""
        if self._session.root_id != self._session.pk:
            return False
        return self._journal.running_children > 0 or conversation.size > SIZE_WORTH_A_LONG_CACHE
