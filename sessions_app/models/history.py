from collections.abc import Sequence

from django.db import models
from django.db.models import Q
from django.utils import timezone

from sessions_app.common.strings import Json
from sessions_app.llm.types import Part, ToolCall, ToolSpec

from .fields import JsonText, Text
from .formats import BriefingFacts, PrivateFields
from .rewinds import NotRewound
from .session import Session


class Role(models.TextChoices):
    USER = "USER"
    ASSISTANT = "ASSISTANT"
    TOOL = "TOOL"


class MessageManager(NotRewound["Message"]):
    def shown(self) -> models.QuerySet["Message"]:
        return self.filter(seq__isnull=False).order_by("seq")


class Message(models.Model):
    """Has a place on screen (`seq`), a place in the model's history (`position`), or both.

    A card or a stopped reply has only the first, and a notice only the second.
    Input gets its position when it is read.
    The row is its own stored frame.
    """

    session = models.ForeignKey(Session, models.CASCADE, related_name="messages", db_index=False)
    seq = models.IntegerField(null=True)
    position = models.IntegerField(null=True)
    unread = models.BooleanField(default=False)
    round = models.IntegerField(default=0)  # shared by a reply and the results of its calls
    role = models.CharField(max_length=9, choices=Role)
    content = Text(default="")
    reasoning = Text(default="")
    tool_calls: JsonText[list[ToolCall]] = JsonText(default=list)
    tool_call_id = Text(default="")
    metadata: JsonText[Json] = JsonText(default=dict)
    private: JsonText[PrivateFields] = JsonText(default=dict)  # for the agent loop alone
    event_id = Text(null=True)
    created_at = models.DateTimeField(default=timezone.now)
    rewound_by = models.BigIntegerField(null=True)
    rewound_position = models.IntegerField(null=True)  # its `position` until then

    objects = MessageManager()

    attached: Sequence[Part] = ()  # the parts after its text, once `load_attachments` has read them

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["session", "seq"], name="message_seq"),
            models.UniqueConstraint(fields=["session", "position"], name="message_position"),
            models.UniqueConstraint(
                fields=["session", "event_id"], condition=Q(event_id__isnull=False), name="message_event"
            ),
        ]


class Attachment(models.Model):
    """A picture or a text file in a main session or its children. Messages name it by its digest."""

    main = models.ForeignKey(Session, models.CASCADE, related_name="attachments", db_index=False)
    digest = models.CharField(max_length=32)
    part: JsonText[Part] = JsonText()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["main", "digest"], name="attachment_once")]


class Event(models.Model):
    """A stored frame that is not a message."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="events", db_index=False)
    seq = models.IntegerField()
    type = models.CharField(max_length=40)
    data: JsonText[Json] = JsonText()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["session", "seq"], name="event_seq")]


class Briefing(models.Model):
    """How a session's requests begin. Stored so that it never changes, and shared where it is equal."""

    digest = models.CharField(max_length=32, primary_key=True)
    system = Text()
    tools: JsonText[list[ToolSpec]] = JsonText()
    facts: JsonText[BriefingFacts] = JsonText()


class Compaction(models.Model):
    """From here on the model sees the first message, this summary, and the history from `start`."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="compactions")
    start = models.IntegerField()
    summary = Text()
    note = Text(default="")  # what Retinue itself adds to the summary, such as the list of subagents
    # The latest of the user's messages before `start`, word for word and with their attachments.
    requests: JsonText[list[Part]] = JsonText(default=list)
    # Before position `cut_before`, the model sees each part cut to a limit in characters, if not 0.
    cut_before = models.IntegerField(default=0)
    input_limit = models.IntegerField(default=0)  # for the user's messages and subagents' results
    other_limit = models.IntegerField(default=0)
    seen: JsonText[dict[str, str]] = JsonText(
        default=dict
    )  # fingerprints of the files that the agent had read or written
    window = models.IntegerField(null=True)  # in tokens, if a refusal gave it away
    created_at = models.DateTimeField(default=timezone.now)
    rewound_by = models.BigIntegerField(null=True)

    objects = NotRewound()
