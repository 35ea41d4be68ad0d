"""A saved message as the model sees it, whole or cut."""

from bisect import bisect_right

from sessions_app.actions import hooks
from sessions_app.common.strings import to_json
from sessions_app.llm.types import Part, Turn, text_parts
from sessions_app.models import Message

from .registry import built_in_tools

SHORTEST_SUMMARY = 2000
PICTURE_CHARACTERS = 8000  # about what a large picture weighs
REQUESTS_HEADING = (
    "\n\n[Retinue] The latest messages that you were sent in that time follow word for word, oldest first. "
    "The newest message is the request in hand.\n\n"
)
SUMMARY_HEADING = (
    "[Retinue] The conversation since the first message was too long to keep. This summarises it:\n\n"
)


def is_input(message: Message) -> bool:
    """Whether it comes from the user or holds subagents' results."""
    return message.role == "USER" or holds_results(message)


def holds_results(message: Message) -> bool:
    """Whether it brings subagents' results, as a notice or as a tool's answer."""
    tool = None if "failed" in message.metadata else built_in_tools().get(message.metadata.get("tool", ""))
    return "result" in message.private or (tool is not None and tool.holds_results)


def cut(text: str, limit: int) -> str:
    """Keep the start and the end."""
    if len(text) <= limit + 100:
        return text
    head, tail = limit - limit // 3, len(text) - limit // 3
    return f"{text[:head]}\n[{tail - head} characters left out to fit the context]\n{text[tail:]}"


def turn_of(message: Message, limit: int = 0) -> Turn:
    """With a `limit`, each long part of the message is cut to about that many characters."""
    content, calls = message.content, message.tool_calls
    if limit:
        content = hooks.plugin.shorten(message, limit) if holds_results(message) else cut(content, limit)
        calls = [
            call
            if len(call["arguments"]) <= limit
            else call | {"arguments": to_json({"left_out": "too long"})}
            for call in calls
        ]
    parts = text_parts(content) + _attached(message, limit) if message.attached else text_parts(content)
    if message.role == "TOOL":
        return Turn(
            "tool",
            parts,
            tool_call_id=message.tool_call_id,
            is_error="failed" in message.metadata,
        )
    if message.role == "USER":
        return Turn("user", parts)
    return Turn(
        "assistant",
        parts,
        calls,
        reasoning=message.reasoning,
        opaque=message.private.get("opaque", {}),
    )


def _attached(message: Message, limit: int) -> list[Part]:
    parts: list[Part] = []
    for link, part in zip(message.metadata["attachments"], message.attached, strict=True):
        if part["type"] == "text":
            text = cut(part["text"], limit) if limit else part["text"]
            parts += text_parts(f"\n\n[Attached file {link['name']}]\n{text}\n[End of {link['name']}]")
        elif 0 < limit < PICTURE_CHARACTERS:
            parts += text_parts("\n[A picture was left out to fit the context]")
        else:
            parts.append(part)
    return parts


def size_of(turn: Turn) -> int:
    """About how many characters' worth of context a turn takes."""
    pictures = sum(part["type"] == "picture" for part in turn.parts)
    return (
        len(turn.text)
        + pictures * PICTURE_CHARACTERS
        + sum(len(call["arguments"]) for call in turn.tool_calls)
    )


def parts_within(message: Message, room: int) -> list[Part]:
    """A message's parts: whole if they fit in `room` characters, or else with the longest ones cut."""
    if size_of(whole := turn_of(message)) <= room:
        return whole.parts
    limits = range(1, max(room, 2))
    fitting = bisect_right(limits, room, key=lambda limit: size_of(turn_of(message, limit)))
    return turn_of(message, limits[max(0, fitting - 1)]).parts


def summary_turn(summary: str, note: str, requests: list[Part], limit: int = 0) -> Turn:
    """The turn that stands in for the summarised history. A `limit` never cuts the user's own words."""
    notes = f"{summary}\n\n[Retinue] {note}" if note else summary
    notes = cut(notes, max(limit, SHORTEST_SUMMARY)) if limit else notes
    return Turn("user", text_parts(SUMMARY_HEADING + notes + REQUESTS_HEADING * bool(requests)) + requests)
