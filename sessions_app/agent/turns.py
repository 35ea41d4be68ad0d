"""A saved message as the model sees it, whole or cut."""

from sessions_app.actions import hooks
from sessions_app.common.strings import to_json
from sessions_app.llm.types import Turn, text_parts
from sessions_app.models import Message

from .registry import built_in_tools

SHORTEST_SUMMARY = 2000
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
    if message.role == "TOOL":
        return Turn(
            "tool",
            text_parts(content),
            tool_call_id=message.tool_call_id,
            is_error="failed" in message.metadata,
        )
    if message.role == "USER":
        return Turn("user", text_parts(content))
    return Turn(
        "assistant",
        text_parts(content),
        calls,
        reasoning=message.reasoning,
        opaque=message.private.get("opaque", {}),
    )


def summary_turn(summary: str, limit: int = 0) -> Turn:
    return Turn(
        "user",
        text_parts(SUMMARY_HEADING + (cut(summary, max(limit, SHORTEST_SUMMARY)) if limit else summary)),
    )
