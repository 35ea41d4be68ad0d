"""Has the model summarise part of its history, by requests that offer no tools."""

from bisect import bisect_right

from sessions_app.actions import rounds
from sessions_app.common.strings import Json
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.types import Overflow, Refused, Turn, text_parts
from sessions_app.models import Message

from .journal import Journal
from .model_calls import ModelCaller
from .turns import cut, turn_of

SHORTEST_ENTRY, SHORTEST_TRANSCRIPT = 40, 1000
SUMMARISER = """\
You write the notes that a coding agent will work from once the transcript below is gone. Keep: every \
request and constraint from the user, in their words; decisions and their reasons; files read and \
changed; results from commands and subagents that still matter; errors and what was tried; and what \
remains to be done. Be exact about names, paths, ids and numbers. Do not go on with the task. Reply with \
the notes alone, in under 1,000 words."""


async def summarise(
    model: ModelCaller,
    journal: Journal,
    first: Message,
    messages: list[Message],
    *,
    end: int,
    fields: Json,
    room: int,
) -> None:
    """Fold `messages` into the summary, as many rounds at a time as fit in `room` characters.

    Each part is saved as a compaction like `fields`, and the last leaves the history from position `end`.
    """
    while messages:
        notes = fields["summary"]
        preface = f"# The first request\n{cut(first.content, room // 8)}\n\n"
        preface += f"# Notes so far\n{cut(notes, room // 3)}\n\n" if notes else ""
        transcript, taken = _transcript(messages, room - len(preface))
        request = Conversation(model.endpoint, SUMMARISER, [])
        request.append(
            Turn("user", text_parts(f"{preface}# Transcript\n{transcript}\n\n# Now write the notes."))
        )
        try:
            reply = await model.ask_aside(request)
        except Overflow:
            room //= 2
            if room < SHORTEST_TRANSCRIPT:
                raise Refused("The model's context window is too small to summarise the history.") from None
            continue
        messages = messages[taken:]
        summary = cut(reply.text or notes, room // 2)
        fields = fields | {"start": messages[0].position if messages else end, "summary": summary}
        await journal.write(rounds.save_compaction, fields)


def _transcript(messages: list[Message], room: int) -> tuple[str, int]:
    """The oldest whole rounds that fit, or else the first one cut, and how many messages that is."""
    entries: list[str] = []
    size = taken = 0
    for index, message in enumerate([*messages, None]):
        if index and (message is None or message.role == "ASSISTANT"):
            if taken and size > room:
                break
            taken = index
        if message:
            calls = "".join(f"\n-> {call['name']} {call['arguments']}" for call in message.tool_calls)
            entries.append(f"## {message.role.lower()}\n{turn_of(message).text}{calls}\n")
            size += len(entries[-1])
    kept = entries[:taken]
    if sum(map(len, kept)) > room:
        limit = bisect_right(range(room), room, key=lambda n: sum(min(len(entry), n + 50) for entry in kept))
        kept = [cut(entry, max(limit, SHORTEST_ENTRY)) for entry in kept]
    return cut("".join(kept), room), taken
