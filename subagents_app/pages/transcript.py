"""A window on a session's conversation, of bounded size however long that is."""

from dataclasses import dataclass, field
from itertools import takewhile

from django.db.models import QuerySet
from django.db.models.functions import Substr

from sessions_app.common.strings import Json
from sessions_app.models import Message, Role, Session
from sessions_app.pages import markdown

from .steps import Step, look_up

MOST_ENTRIES = 40
MOST_CHARACTERS = 30_000
MOST_STEPS = 150
STEPS_OF_A_REPLY = 12
STEPS_ON_DEMAND = 100
USERS_CHARACTERS = 4000
PARTS_LOOKED_BACK = 8


@dataclass
class Entry:
    seq: int
    message: Message | None = None  # none for the mark of a compaction
    text: str = ""
    is_cut: bool = False
    card: Json | None = None
    is_workflow: bool = False  # the card is a workflow's
    steps: list[Step] = field(default_factory=list)

    @property
    def is_queued(self) -> bool:
        """Whether it is a message that the agent has yet to read. A reply under way will come before it."""
        return bool(self.message and self.message.unread)

    @property
    def next_step(self) -> int:
        return self.steps[-1].index + 1

    @property
    def steps_left(self) -> int:
        return len(self.message.tool_calls) - self.next_step if self.message and self.steps else 0


@dataclass
class Window:
    entries: list[Entry]
    after: int
    gap_before: int  # where the messages end that were asked for and did not fit, or 0

    @property
    def read(self) -> list[Entry]:
        return [entry for entry in self.entries if not entry.is_queued]

    @property
    def queued(self) -> list[Entry]:
        return [entry for entry in self.entries if entry.is_queued]


def window(session: Session, after: int, before: int) -> Window:
    """The latest entries whose `seq` lies between the two."""
    between = {"seq__gt": after, "seq__lt": min(before, session.seq + 1)}
    rows = _outlines(session).filter(**between).exclude(role=Role.TOOL)
    rows = rows.annotate(
        start=Substr("content", 1, markdown.LONGEST + 1), thought=Substr("reasoning", 1, 200)
    )
    entries: list[Entry] = []
    characters = steps = gap_before = 0
    for message in rows.order_by("-seq")[: MOST_ENTRIES + 1]:
        if len(entries) == MOST_ENTRIES or characters > MOST_CHARACTERS or steps > MOST_STEPS:
            gap_before = between["seq__gt"] = entries[-1].seq
            break
        entries.append(entry := _entry(message, message.start))
        characters, steps = characters + len(entry.text), steps + len(entry.steps)
    look_up(session, (step for entry in entries for step in entry.steps))
    _reopen_code_blocks(session, entries)
    _mark_workflows(entries)
    if session.history_start:
        marks = session.events.filter(type="history_compacted", **between)
        entries += map(Entry, marks.values_list("seq", flat=True))
    return Window(_in_reading_order(entries), after, gap_before)


def more_steps(session: Session, reply: Message, start: int) -> Entry:
    entry = Entry(reply.seq or 0, reply, steps=_steps(reply, start, STEPS_ON_DEMAND))
    look_up(session, entry.steps)
    return entry


def moved_on(session: Session, stages: dict[tuple[int, int], str]) -> list[Step]:
    """Of the steps that a page shows, by reply and index, those that are no longer at the stage shown."""
    replies = _outlines(session).in_bulk({reply_id for reply_id, _ in stages})
    steps = [
        Step(replies[reply_id], index)
        for reply_id, index in stages
        if reply_id in replies and index < len(replies[reply_id].tool_calls)
    ]
    look_up(session, steps)
    return [step for step in steps if step.stage != stages[step.reply.pk, step.index]]


def _mark_workflows(entries: list[Entry]) -> None:
    children = [(entry, entry.card["child_session_id"]) for entry in entries if entry.card]
    scripts = Session.objects.filter(pk__in=[child for _, child in children], runs_script=True)
    ids = set(scripts.values_list("id", flat=True))
    for entry, child in children:
        entry.is_workflow = child in ids


def _in_reading_order(entries: list[Entry]) -> list[Entry]:
    """Sort by `seq`, but put a message that was sent during a reply after that reply."""
    replies = [each.message for each in entries if each.message and each.message.role == Role.ASSISTANT]

    def place(entry: Entry) -> tuple[int, int]:
        said = entry.message
        if not said or said.role != Role.USER:
            return entry.seq, 0
        return max(
            [entry.seq, *(reply.seq or 0 for reply in replies if _began_before(reply, said))]
        ), entry.seq

    return sorted(entries, key=place)


def _began_before(reply: Message, said: Message) -> bool:
    if reply.metadata.get("stopped"):  # it has no place in the model's history
        return reply.private.get("began_after", reply.seq or 0) < (said.seq or 0)
    return reply.position is not None and said.position is not None and reply.position < said.position


def _reopen_code_blocks(session: Session, entries: list[Entry]) -> None:
    """A reply that goes on from one cut off by the output limit may begin in the middle of its code."""
    continuing = {
        each.message.round: each for each in entries if each.message and "continues" in each.message.metadata
    }
    if not continuing:
        return
    rounds = {number - back for number in continuing for back in range(1, PARTS_LOOKED_BACK + 1)}
    replies = session.messages.shown().filter(role=Role.ASSISTANT, round__in=rounds, position__isnull=False)
    cut = {
        n: text
        for n, text, marks in replies.values_list("round", "content", "metadata")
        if "truncated" in marks
    }
    for number, entry in continuing.items():
        parts = [cut[n] for n in takewhile(cut.__contains__, range(number - 1, 0, -1))]
        entry.text = markdown.open_fence("".join(reversed(parts))) + entry.text


def _outlines(session: Session) -> QuerySet[Message]:
    places = ("session", "seq", "position", "unread", "round")
    return session.messages.shown().only(*places, "role", "tool_calls", "metadata")


def _entry(message: Message, start: str) -> Entry:
    if card := message.metadata.get("backgroundSubagentCompletion"):
        return Entry(message.seq or 0, message, card["summary"], card=card)
    limit = USERS_CHARACTERS if message.role == Role.USER else markdown.LONGEST
    steps = _steps(message, 0, STEPS_OF_A_REPLY)
    return Entry(message.seq or 0, message, start[:limit], len(start) > limit, steps=steps)


def _steps(reply: Message, start: int, count: int) -> list[Step]:
    return [Step(reply, index) for index in range(start, min(start + count, len(reply.tool_calls)))]
