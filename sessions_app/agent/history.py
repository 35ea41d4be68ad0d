"""What the model has seen, kept in memory between rounds and built only from saved messages."""

from collections import Counter

from sessions_app.actions.claims import Claim
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.types import Endpoint, ToolCall, Turn, text_parts
from sessions_app.models import Briefing, Message

from .turns import is_input, summary_turn, turn_of

BYTES_PER_TOKEN = 4


class History:
    def __init__(self, endpoint: Endpoint, briefing: Briefing, claim: Claim) -> None:
        self.conversation = Conversation(endpoint, briefing.system, briefing.tools)
        self.briefing_digest = briefing.digest
        self.compaction = compaction = claim.compaction
        self.call_ids: set[str] = set()
        self.last_calls: dict[str, ToolCall] = {}
        self.seen: dict[str, str] = {}  # the files that the model knows, with their fingerprints
        self.cut_off = 0  # how many replies in a row the output limit has cut
        self.repeats = 0  # how often the latest failing call has failed since anything went well
        self._failures: Counter[tuple[str, str]] = Counter()
        self._failed_this_round: set[tuple[str, str]] = set()
        self.reported_tokens = self._size_when_reported = 0
        # What the model knows of its instructions and lists. A compaction forgets it, so it is told again.
        self.told = dict(briefing.facts.get("told", {}))
        self.new_request = 0  # the `seq` of a user's message that has no reply yet
        self.next_position = 0
        self._early: dict[int, Message] = {}
        messages = claim.messages
        if compaction:
            self.seen.update(compaction.seen)
            self.add(messages[:1])
            if compaction.summary:
                self.conversation.append(
                    summary_turn(
                        compaction.summary, compaction.note, compaction.requests, compaction.other_limit
                    )
                )
            self.next_position, messages = compaction.start, messages[1:]
        self.catch_up(messages)

    def catch_up(self, messages: list[Message]) -> None:
        """Append messages that were saved before this run began."""
        self.add(messages)
        self.repeats = 0  # whoever saved those has acted on them

    def add(self, messages: list[Message]) -> None:
        """Append saved messages. A result that comes before its turn waits here for those before it."""
        self._early.update(
            (message.position, message) for message in messages if message.position is not None
        )
        while message := self._early.pop(self.next_position, None):
            compacted = self.compaction and 0 < self.next_position < self.compaction.cut_before
            self.next_position += 1
            turn = turn_of(message, self._limit_for(message) if compacted else 0)
            if message.role == "ASSISTANT":
                self.conversation.append(turn)
                self._note_reply(message, bool(compacted))
            elif message.role == "USER":
                self.conversation.append(turn)
                self.told.update(message.private.get("told", ()))
                if message.seq:
                    self.new_request = message.seq
                    self._failures.clear()
            elif message.tool_call_id in self.last_calls:
                self.conversation.append(turn)
                self._note_result(message, is_cut=bool(compacted) and turn.text != message.content)
            elif is_input(message):  # its call is in the summary, so it can be no tool's turn
                self.conversation.append(
                    Turn("user", text_parts(f"[Retinue] {message.metadata['tool']} gave: {turn.text}"))
                )

    def _limit_for(self, message: Message) -> int:
        assert self.compaction
        return self.compaction.input_limit if is_input(message) else self.compaction.other_limit

    @property
    def tokens(self) -> int:
        """About how large the next request is."""
        return self.reported_tokens + (self.conversation.size - self._size_when_reported) // BYTES_PER_TOKEN

    def _note_reply(self, message: Message, before_compaction: bool) -> None:
        self.new_request = 0
        self.last_calls = {call["id"]: call for call in message.tool_calls}
        self.call_ids.update(self.last_calls)
        self.cut_off = self.cut_off + 1 if "truncated" in message.metadata and not message.tool_calls else 0
        self._failed_this_round.clear()
        if not before_compaction:
            self.reported_tokens, self._size_when_reported = message.private["tokens"], self.conversation.size

    def _note_result(self, message: Message, is_cut: bool) -> None:
        for name, fingerprint in message.private.get("seen", {}).items():
            if is_cut:  # the model has only a part of what was read, so it must not replace that file
                self.seen.pop(name, None)
            else:
                self.seen[name] = fingerprint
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
