"""What the model has seen, kept in memory between rounds and built only from saved messages."""

from collections import Counter

from sessions_app import hooks
from sessions_app.actions.claims import Claim
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.types import Endpoint, ToolCall, Turn
from sessions_app.models import Briefing, Message
from sessions_app.text import to_json

BYTES_PER_TOKEN = 4
SUMMARY_HEADING = (
    "[Retinue] The conversation since the first message was too long to keep. This summarises it:\n\n"
)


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
        content = hooks.plugin.shorten(message, limit) or cut(content, limit)
        calls = [
            call
            if len(call["arguments"]) <= limit
            else call | {"arguments": to_json({"left_out": "too long"})}
            for call in calls
        ]
    if message.role == "TOOL":
        return Turn("tool", content, tool_call_id=message.tool_call_id, is_error="failed" in message.metadata)
    if message.role == "USER":
        return Turn("user", content)
    return Turn(
        "assistant", content, calls, reasoning=message.reasoning, opaque=message.private.get("opaque", {})
    )


class History:
    def __init__(self, endpoint: Endpoint, briefing: Briefing, claim: Claim) -> None:
        self.conversation = Conversation(endpoint, briefing.system, briefing.tools)
        self.compaction = compaction = claim.compaction
        self.call_ids: set[str] = set()
        self.last_calls: dict[str, ToolCall] = {}
        self.seen: dict[str, str] = {}  # the files that the model knows, with their fingerprints
        self.cut_off = 0  # how many replies in a row the output limit has cut
        self.repeats = 0  # how often the latest failing call has failed since anything went well
        self._failures: Counter[tuple[str, str]] = Counter()
        self._failed_this_round: set[tuple[str, str]] = set()
        self.reported_tokens = self._size_when_reported = 0
        self._next = 0
        self._early: dict[int, Message] = {}
        messages = claim.messages
        if compaction:
            self.add(messages[:1])
            if compaction.summary:
                self.conversation.append(Turn("user", SUMMARY_HEADING + compaction.summary))
            self._next, messages = compaction.start, messages[1:]
        self.add(messages)
        self.repeats = 0  # whoever saved those has acted on them

    def add(self, messages: list[Message]) -> None:
        """Results may come in any order, and wait here for those before them."""
        self._early.update((message.position or 0, message) for message in messages)
        while message := self._early.pop(self._next, None):
            old = self.compaction is not None and 0 < self._next < self.compaction.cut_before
            self.conversation.append(
                turn_of(message, self.compaction.cut_to if self.compaction and old else 0)
            )
            self._next += 1
            if message.role == "ASSISTANT":
                self._note_reply(message, old)
            elif message.role == "TOOL":
                self._note_result(message)
            elif message.seq:
                self._failures.clear()
                self.cut_off = 0

    @property
    def tokens(self) -> int:
        """About how large the next request is."""
        return self.reported_tokens + (self.conversation.size - self._size_when_reported) // BYTES_PER_TOKEN

    def _note_reply(self, message: Message, before_compaction: bool) -> None:
        self.last_calls = {call["id"]: call for call in message.tool_calls}
        self.call_ids.update(self.last_calls)
        self.cut_off = self.cut_off + 1 if "truncated" in message.metadata and not message.tool_calls else 0
        self._failed_this_round.clear()
        if not before_compaction:
            self.reported_tokens, self._size_when_reported = message.private["tokens"], self.conversation.size

    def _note_result(self, message: Message) -> None:
        self.seen.update(message.private.get("seen", ()))
        call = self.last_calls[message.tool_call_id]
        if "failed" in message.metadata:
            attempt = call["name"], call["arguments"]
        elif message.metadata.get("exit_code"):  # a command whose output changes is getting somewhere
            attempt = call["arguments"], message.content
        else:
            self._failures.clear()
            return
        if attempt not in self._failed_this_round:
            self._failed_this_round.add(attempt)
            self._failures[attempt] += 1
            self.repeats = max(self.repeats, self._failures[attempt])
