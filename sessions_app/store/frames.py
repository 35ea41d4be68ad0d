"""Stored frames, in the one form that they have both live and in a replay."""

from typing import NamedTuple

from django.conf import settings

from sessions_app.models import Event, Message
from sessions_app.text import Json, to_json

FOR_ALL_SOCKETS = frozenset(
    {
        "session_status",
        "subagent_session_created",
        "assistant_message_saved",
        "approval_requested",
        "approval_resolved",
    }
)
KEPT_OF_OVERSIZED = 10_000


class Frame(NamedTuple):
    session_id: int
    seq: int
    type: str
    text: str
    ends_reply: bool  # deltas of any reply that began before it are stale


def frame_text(kind: str, session_id: int | None, data: Json) -> str:
    return to_json({"type": kind, "sessionId": session_id, "data": data})


def frame_of(row: Message | Event) -> Frame:
    if isinstance(row, Event):
        kind, data = row.type, row.data
        ends_reply = kind == "session_status" and (data["phase"] != "RUNNING" or bool(data["waitingFor"]))
    elif row.position is None and row.role == "ASSISTANT":
        kind, ends_reply = "assistant_message_saved", False
        data = {"messageId": row.pk, "content": row.content, "metadata": row.metadata}
        data["status"] = row.private["status"]
    else:
        kind, ends_reply = "message_saved", row.role == "ASSISTANT"
        data = {"messageId": row.pk, "role": row.role, "content": row.content, "toolCalls": row.tool_calls}
        data |= {"toolCallId": row.tool_call_id or None, "metadata": row.metadata}
    frame = {"type": kind, "sessionId": row.session_id, "seq": row.seq, "data": data}
    text = to_json(frame)
    if len(text) * 4 > settings.MAX_REQUEST_BYTES and len(text.encode()) > settings.MAX_REQUEST_BYTES:
        text = to_json(frame | {"data": _shortened(data) | {"truncated": True}})
    return Frame(row.session_id, row.seq or 0, kind, text, ends_reply)


def _shortened(data: Json) -> Json:
    def short(value: object) -> object:
        if isinstance(value, str):
            return value[:KEPT_OF_OVERSIZED]
        return value if len(to_json(value)) <= KEPT_OF_OVERSIZED else type(value)()

    return {name: short(value) for name, value in data.items()}


def frames_between(session_id: int, after: int, last: int) -> list[Frame]:
    span = {"session_id": session_id, "seq__gt": after, "seq__lte": last}
    rows: list[Message | Event] = [*Message.objects.filter(**span).defer("reasoning")]
    rows += Event.objects.filter(**span)
    return sorted(map(frame_of, rows))
