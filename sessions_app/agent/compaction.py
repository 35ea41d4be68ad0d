"""Makes room in the model's context, a step at a time. The stored history stays whole.

Older rounds are summarised first. Then the latest round is cut, or summarised too. What the model has yet to
read from its user and its subagents is cut last.
"""

import asyncio
from bisect import bisect_right
from collections.abc import Callable
from typing import TYPE_CHECKING

from sessions_app.actions import rounds
from sessions_app.actions.claims import Claim, histories
from sessions_app.common.errors import Superseded
from sessions_app.common.strings import Json
from sessions_app.llm import prices
from sessions_app.llm.types import Overflow, Refused
from sessions_app.models import Message, Session

from .history import BYTES_PER_TOKEN, History
from .summary import summarise
from .turns import is_input, summary_turn, turn_of

if TYPE_CHECKING:
    from .run import Run

FULL_AT = 0.85  # of the window, which leaves room for the reply
SMALLEST_WINDOW = 4096
# In characters.
SHORTEST_INPUT, SHORTEST_OTHER = 16, 200
WORTH_CUTTING, WORTH_CUTTING_FOR_INPUT, WORTH_SUMMARISING = 4000, 500, 4000
KEPT = ("start", "summary", "cut_before", "input_limit", "other_limit", "window")


async def keep_room(run: "Run") -> None:
    """Compact before the window fills, where it is known.

    An estimate cuts text only against a window that was stated, as such a server may truncate in silence.
    """
    window = stated = await run.services.models.window(run.endpoint)
    if not window and run.history.compaction:
        window = run.history.compaction.window
    if not window and run.history.reported_tokens > SMALLEST_WINDOW * FULL_AT:
        window = await asyncio.to_thread(prices.namesake_window, run.endpoint.name)
    while window and (tokens := run.history.tokens) > window * FULL_AT:
        if not await _step(run, Overflow("", window, tokens), may_cut=bool(stated) and tokens > window):
            return


async def make_room(run: "Run", overflow: Overflow) -> None:
    if not await _step(run, overflow, may_cut=True):
        raise Refused(
            "The first message, the instructions and what is unread leave no room in the model's context. "
            f"The provider said: {overflow}"
        )


async def _step(run: "Run", overflow: Overflow, may_cut: bool) -> bool:
    """False if nothing more can be done."""
    claim = await run.services.reader.run(_load, run.session.pk)
    fields: Json = _carried_over(claim) | {"seen": run.history.seen}
    fields["window"] = overflow.window or fields["window"]
    size = run.history.conversation.size
    share = overflow.window / overflow.used * 0.75 if overflow.window and overflow.used else 0.5
    room = int(size * min(share, 0.75))
    readable = min(room, (fields["window"] or room) * BYTES_PER_TOKEN * 2 // 3)
    first, *rest = claim.messages
    latest = max((n for n, message in enumerate(rest) if message.role == "ASSISTANT"), default=0)
    if latest:
        await summarise(run, first, rest[:latest], rest[latest].position or 0, fields, readable)
    elif not may_cut:
        return False
    elif cuts := _cuts(rest, fields, size - room, exact=bool(overflow.used)):
        await run.journal.write(rounds.save_compaction, fields | cuts)
    elif rest and rest[0].role == "ASSISTANT":
        own = [message for message in rest if not is_input(message)]
        await summarise(run, first, own, (rest[0].position or 0) + 1, fields, readable)
    else:
        return False
    await run.check_budget()
    run.follow(History(run.endpoint, run.briefing, await run.services.reader.run(_load, run.session.pk)))
    return True


def _load(session_id: int) -> Claim:
    if claims := histories(list(Session.objects.filter(pk=session_id))):
        return claims[0]
    raise Superseded


def _carried_over(claim: Claim) -> Json:
    fields: Json = {"start": 1, "summary": "", "cut_before": 0, "window": None}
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
        return _size(others, limit) + len(summary_turn(fields["summary"], limit).text)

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
    turns = [turn_of(message, limit) for message in messages]
    return sum(len(turn.text) + sum(len(call["arguments"]) for call in turn.tool_calls) for turn in turns)


def _lower(size: Callable[[int], int], limit: int, shortest: int, excess: int, worth: int) -> int:
    """The highest limit for every part that saves `excess`, or 0 if none saves even `worth`."""
    now = size(limit)
    if now - size(shortest) < worth:
        return 0
    limits = range(shortest, limit or now)
    return limits[max(0, bisect_right(limits, now - max(excess, worth), key=size) - 1)]
