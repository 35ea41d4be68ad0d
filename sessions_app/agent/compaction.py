"""Makes room in the model's context. The stored history stays whole.

Older rounds are summarised first. Only if the last reply and what follows it still do not fit are they cut.
"""

import asyncio
from bisect import bisect_right
from typing import TYPE_CHECKING

from sessions_app import hooks
from sessions_app.actions import rounds
from sessions_app.actions.claims import Claim, histories
from sessions_app.llm import prices
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.types import Overflow, Refused, Turn
from sessions_app.models import Message, Session
from sessions_app.text import Json

from .history import BYTES_PER_TOKEN, History, cut, turn_of

if TYPE_CHECKING:
    from .run import Run

FULL_AT = 0.85  # of the window, which leaves room for the reply
SMALLEST_WINDOW = 4096
SHORTEST_CUT = 40
SHORTEST_TRANSCRIPT = 1000
SUMMARISER = """\
You write the notes that a coding agent will work from once the transcript below is gone. Keep: every \
request and constraint from the user, in their words; decisions and their reasons; files read and \
changed; results from commands and subagents that still matter; errors and what was tried; and what \
remains to be done. Be exact about names, paths, ids and numbers. Do not go on with the task. Reply with \
the notes alone, in under 1,000 words."""
NOTE_MARK = "\n\n[Retinue] "


async def keep_room(run: "Run") -> None:
    """Compact before the window fills, where it is known.

    An estimate cuts results only against a window that was stated, as such a server may truncate in silence.
    """
    history = run.history
    window = stated = await run.services.models.window(run.endpoint)
    if not window and history.compaction:
        window = history.compaction.window
    if not window and history.reported_tokens > SMALLEST_WINDOW * FULL_AT:
        window = await asyncio.to_thread(prices.namesake_window, run.endpoint.name)
    if window and history.tokens > window * FULL_AT:
        await make_room(run, Overflow("", window, history.tokens), bool(stated) and history.tokens > window)


async def make_room(run: "Run", overflow: Overflow, must: bool = True) -> None:
    claim = await run.services.reader.run(_load, run.session.pk)
    fits = overflow.window / overflow.used * 0.75 if overflow.window and overflow.used else 0.5
    room = int(run.history.conversation.size * min(fits, 0.75))
    previous = claim.compaction
    fields: Json = {"start": 1, "summary": "", "cut_before": claim.session.history_length, "cut_to": 0}
    fields["window"] = overflow.window or (previous and previous.window)
    if previous:
        fields |= {"start": previous.start, "summary": previous.summary}
    first, *rest = claim.messages
    last_reply = max((n for n, message in enumerate(rest) if message.role == "ASSISTANT"), default=0)
    if last_reply:
        await _summarise(run, first, rest[: last_reply + 1], fields, room)
    elif must:
        before = previous.cut_to if previous and previous.cut_before == fields["cut_before"] else 0
        fields["cut_to"] = _fair_limit(rest, before, run.history.conversation.size - room, overflow)
        await run.journal.write(rounds.save_compaction, fields)
    else:
        return
    await run.check_budget()
    run.follow(History(run.endpoint, run.briefing, await run.services.reader.run(_load, run.session.pk)))


def _load(session_id: int) -> Claim:
    return histories(list(Session.objects.filter(pk=session_id)) or [Session(pk=session_id)])[0]


async def _summarise(run: "Run", first: Message, messages: list[Message], fields: Json, room: int) -> None:
    """Fold all but the last of `messages` into the summary, as many rounds at a time as fit in `room`."""
    note = await run.services.reader.run(hooks.plugin.summary_note, run.session)
    if fields["window"]:
        room = min(room, fields["window"] * BYTES_PER_TOKEN * 2 // 3)
    while len(messages) > 1:
        notes = fields["summary"].rsplit(NOTE_MARK, 1)[0]
        preface = f"# The first request\n{cut(first.content, room // 8)}\n\n"
        preface += f"# Notes so far\n{cut(notes, room // 3)}\n\n" if notes else ""
        transcript, taken = _transcript(messages, room - len(preface))
        request = Conversation(run.endpoint, SUMMARISER, [])
        request.append(Turn("user", f"{preface}# Transcript\n{transcript}\n\n# Now write the notes."))
        try:
            reply = await run.ask_aside(request)
        except Overflow:
            room //= 2
            if room < SHORTEST_TRANSCRIPT:
                raise Refused("The model's context window is too small to summarise the history.") from None
            continue
        messages = messages[taken:]
        summary = cut(reply.text or notes, room // 2) + (NOTE_MARK + cut(note, room // 4) if note else "")
        fields = fields | {"start": messages[0].position, "summary": summary}
        await run.journal.write(rounds.save_compaction, fields)


def _transcript(messages: list[Message], room: int) -> tuple[str, int]:
    """The oldest whole rounds that fit, or else the first one cut, and how many messages that is."""
    entries, size, taken = [], 0, 0
    for index, message in enumerate(messages):
        if index and message.role == "ASSISTANT":
            if taken and size > room:
                break
            taken = index
        calls = "".join(f"\n-> {call['name']} {call['arguments']}" for call in message.tool_calls)
        entries.append(f"## {message.role.lower()}\n{message.content}{calls}\n")
        size += len(entries[-1])
    kept = entries[:taken]
    if sum(map(len, kept)) > room:
        limit = bisect_right(range(room), room, key=lambda n: sum(min(len(entry), n + 50) for entry in kept))
        kept = [cut(entry, max(limit, SHORTEST_CUT)) for entry in kept]
    return cut("".join(kept), room), taken


def _fair_limit(messages: list[Message], before: int, excess: int, overflow: Overflow) -> int:
    """The one limit for every result that saves `excess` characters. A mere guess at that saves less."""

    def size(limit: int) -> int:
        turns = [turn_of(message, limit) for message in messages]
        return sum(
            len(turn.content) + sum(len(call["arguments"]) for call in turn.tool_calls) for turn in turns
        )

    now = size(before)
    if size(SHORTEST_CUT) >= now:
        cause = f" The provider said: {overflow}" if str(overflow) else ""
        raise Refused(f"The first message and the instructions leave no room in the model's context.{cause}")
    limits = range(SHORTEST_CUT, before or now)
    wanted = now - excess if overflow.used else max(now - excess, now // 3)
    return limits[max(0, bisect_right(limits, wanted, key=size) - 1)]
