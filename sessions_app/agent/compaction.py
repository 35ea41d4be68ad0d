"""Makes room in the model's context, a step at a time. The stored history stays whole.

Older rounds are summarised first. Then the latest round is cut, or summarised too. What the model has yet to
read from its user and its subagents is cut after that, and last the request that it is working on.
"""

import asyncio
from bisect import bisect_right
from collections.abc import Callable
from functools import partial

from sessions_app.actions import hooks, rounds
from sessions_app.actions.attachments import load_attachments
from sessions_app.actions.claims import Claim, histories
from sessions_app.common.errors import Superseded
from sessions_app.common.strings import Json, to_json
from sessions_app.llm import prices
from sessions_app.llm.types import Overflow, Part, Refused, Turn, text_parts
from sessions_app.models import Briefing, Message, Session
from sessions_app.models.todo_lists import plan_note
from sessions_app.store.database import Database

from .history import BYTES_PER_TOKEN, History
from .journal import Journal
from .model_calls import ModelCaller
from .start import Start
from .summary import summarise
from .turns import cut, is_input, parts_within, size_of, summary_turn, turn_of

FULL_AT = 0.85  # of the window, which leaves room for the reply
SMALLEST_WINDOW = 4096
MOST_REQUESTS_KEPT = 10
REQUEST_SHARE = 0.8  # the most that the request in hand may take of the room beside the prompt
# In characters.
SHORTEST_INPUT, SHORTEST_OTHER = 16, 200
WORTH_CUTTING, WORTH_CUTTING_FOR_INPUT, WORTH_SUMMARISING = 4000, 500, 4000
KEPT = ("start", "summary", "note", "requests", "cut_before", "input_limit", "other_limit", "window")


class Compactor:
    """Holds a run's history, and replaces it by a smaller one when the context fills."""

    history: History

    def __init__(
        self, start: Start, briefing: Briefing, model: ModelCaller, journal: Journal, reader: Database
    ) -> None:
        self._session, self._briefing = start.claim.session, briefing
        self._model, self._journal, self._reader = model, journal, reader
        if start.parked:
            start.parked.catch_up(start.claim.messages)
        self._use(start.parked or History(model.endpoint, briefing, start.claim))

    async def keep_room(self) -> None:
        """Compact before the window fills, where it is known.

        An estimate cuts text only against a stated window, as such a server may truncate in silence.
        """
        window = stated = await self._model.window()
        if not window and self.history.compaction:
            window = self.history.compaction.window
        if not window and self.history.reported_tokens > SMALLEST_WINDOW * FULL_AT:
            window = await asyncio.to_thread(prices.namesake_window, self._model.endpoint.name)
        while window and (tokens := self.history.tokens) > window * FULL_AT:
            if not await self._step(Overflow("", window, tokens), may_cut=bool(stated) and tokens > window):
                return

    async def make_room(self, overflow: Overflow) -> None:
        """Compact after the provider has refused a request as too large."""
        if not await self._step(overflow, may_cut=True):
            raise Refused(
                "The first message, the instructions and what is unread leave no room in the model's "
                f"context. The provider said: {overflow}"
            )

    async def _step(self, overflow: Overflow, may_cut: bool) -> bool:
        """Take one step towards a smaller history. False if nothing more can be done."""
        claim = await self._reader.run(_load, self._session.pk)
        fields: Json = _carried_over(claim) | {"seen": self.history.seen}
        fields["window"] = overflow.window or fields["window"]
        size = self.history.conversation.size
        share = overflow.window / overflow.used * 0.75 if overflow.window and overflow.used else 0.5
        room = int(size * min(share, 0.75))
        readable = min(room, (fields["window"] or room) * BYTES_PER_TOKEN * 2 // 3)
        first, *rest = claim.messages
        latest = max((n for n, message in enumerate(rest) if message.role == "ASSISTANT"), default=0)
        is_replaced = any(message.role == "USER" and message.seq for message in rest[latest:])
        for_request = readable // 2 if is_replaced else self._room_for_request(overflow, first)
        summarise_up_to = partial(self._summarise, first, fields, readable, for_request)
        if latest:
            await summarise_up_to(rest[latest].position or 0, rest[:latest])
        elif not may_cut:
            return False
        elif cuts := _cuts(rest, fields, size - room, exact=bool(overflow.used)):
            await self._journal.write(rounds.save_compaction, fields | cuts)
        elif rest and rest[0].role == "ASSISTANT":
            own = [message for message in rest if not is_input(message)]
            await summarise_up_to((rest[0].position or 0) + 1, own)
        elif (kept := _size_of_parts(fields["requests"])) > WORTH_CUTTING:
            halved = await self._reader.run(_latest_requests, self._session, fields["start"], 0, kept // 2)
            if _size_of_parts(halved) >= kept:
                return False
            await self._journal.write(rounds.save_compaction, fields | {"requests": halved})
        else:
            return False
        await self._model.require_budget()
        self._use(
            History(self._model.endpoint, self._briefing, await self._reader.run(_load, self._session.pk))
        )
        return True

    def _room_for_request(self, overflow: Overflow, first: Message) -> int:
        """In characters. Where the window is not known, all that is known is that the history passes it."""
        capacity = self.history.conversation.size
        if overflow.window and overflow.used:
            capacity = capacity * overflow.window // overflow.used
        elif overflow.window:
            capacity = min(capacity, overflow.window * BYTES_PER_TOKEN)
        prompt = len(self._briefing.system) + len(to_json(self._briefing.tools)) + size_of(turn_of(first))
        return max(int((capacity - prompt) * REQUEST_SHARE), WORTH_CUTTING)

    async def _summarise(
        self, first: Message, fields: Json, room: int, for_request: int, end: int, messages: list[Message]
    ) -> None:
        note = await self._reader.run(_note, self._session)
        requests = await self._reader.run(_latest_requests, self._session, end, room, for_request)
        fields = fields | {"note": cut(note, room // 4), "requests": requests}
        await summarise(self._model, self._journal, first, messages, end=end, fields=fields, room=room)

    def _use(self, history: History) -> None:
        self.history, self._journal.on_saved = history, history.add


def _note(session: Session) -> str:
    """What a summary must not lose, from the records and not from the model's memory."""
    return "\n\n".join(filter(None, [plan_note(session), hooks.plugin.summary_note(session)]))


def _load(session_id: int) -> Claim:
    if claims := histories(list(Session.objects.filter(pk=session_id))):
        load_attachments(claims[0].session, claims[0].messages)
        return claims[0]
    raise Superseded


def _latest_requests(session: Session, end: int, room: int, room_for_newest: int) -> list[Part]:
    """What the user, or a subagent's parent, last said before position `end`, apart from the first message.

    The newest is cut only to fit `room_for_newest`. Earlier ones join it within an eighth of `room`.
    """
    said = Message.objects.shown().filter(
        session_id=session.pk, role="USER", position__gt=0, position__lt=end
    )
    if not (newest_first := list(said.order_by("-position")[:MOST_REQUESTS_KEPT])):
        return []
    load_attachments(session, newest_first)
    kept = parts_within(newest_first[0], room_for_newest)
    for message in newest_first[1:]:
        more = turn_of(message).parts + text_parts("\n\n---\n\n") + kept
        if _size_of_parts(more) > room // 8:
            break
        kept = more
    return kept


def _size_of_parts(parts: list[Part]) -> int:
    return size_of(Turn("user", parts))


def _carried_over(claim: Claim) -> Json:
    fields: Json = {"start": 1, "summary": "", "note": "", "requests": [], "cut_before": 0, "window": None}
    if claim.compaction:
        fields = {name: getattr(claim.compaction, name) for name in KEPT}
    if fields["cut_before"] != claim.session.history_length:  # the limits were for other messages
        fields |= {"cut_before": claim.session.history_length, "input_limit": 0, "other_limit": 0}
    return fields


def _cuts(latest: list[Message], fields: Json, excess: int, exact: bool) -> Json | None:
    """The next limit to lower, unless summarising the latest round is the better step."""
    has_reply = bool(latest) and latest[0].role == "ASSISTANT"
    inputs, others = [], []
    for message in latest:
        if is_input(message):
            inputs.append(message)
        elif has_reply:
            others.append(message)

    def input_size(limit: int) -> int:
        return _size(inputs, limit)

    def other_size(limit: int) -> int:
        return _size(others, limit) + len(
            summary_turn(fields["summary"], fields["note"], fields["requests"], limit).text
        )

    worth = WORTH_CUTTING_FOR_INPUT if inputs else WORTH_CUTTING
    if limit := _lower(other_size, fields["other_limit"], SHORTEST_OTHER, excess, worth):
        return {"other_limit": limit}
    if _size(others, fields["other_limit"]) > WORTH_SUMMARISING:
        return None
    # A mere guess at the excess may take two thirds at most.
    excess = excess if exact else min(excess, input_size(fields["input_limit"]) * 2 // 3)
    worth = WORTH_CUTTING if has_reply and not fields["summary"] else 1
    limit = _lower(input_size, fields["input_limit"], SHORTEST_INPUT, excess, worth)
    return {"input_limit": limit} if limit else None


def _size(messages: list[Message], limit: int) -> int:
    return sum(size_of(turn_of(message, limit)) for message in messages)


def _lower(size: Callable[[int], int], limit: int, shortest: int, excess: int, worth: int) -> int:
    """The highest limit for every part that saves `excess`, or 0 if none saves even `worth`."""
    now = size(limit)
    if now - size(shortest) < worth:
        return 0
    limits = range(shortest, limit or now)
    return limits[max(0, bisect_right(limits, now - max(excess, worth), key=size) - 1)]
