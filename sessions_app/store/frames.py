"""Stored frames, in the one form that they have both live and in a replay."""

from collections.abc import Iterable
from itertools import islice
from typing import Any, NamedTuple

from django.conf import settings

from sessions_app.common.strings import Json, to_json
from sessions_app.models import Event, Message, Session

from .rows import execute, table
from .sizes import batches, size_sql

FOR_ALL_SOCKETS = frozenset(
    {
        "session_status",
        "subagent_session_created",
        "side_task_created",
        "assistant_message_saved",
        "approval_requested",
        "approval_resolved",
    }
)
KEPT_OF_OVERSIZED = 10_000  # characters of each text, and fewer of one that is nested
MOST_ITEMS = 12  # of each list or object in such a frame
REPLAY_PAGE = 200
BULKY = {Message: ("content", "tool_calls", "metadata", "private"), Event: ("data",)}


class Frame(NamedTuple):
    session_id: int
    seq: int
    type: str
    text: str
    ends_reply: bool  # deltas of any reply that began before it are stale


def frame_text(kind: str, session_id: int | None, data: Json) -> str:
    return to_json({"type": kind, "sessionId": session_id, "data": data})


def error_text(session_id: int | None, status: int, detail: str) -> str:
    return frame_text("error", session_id, {"status": status, "detail": detail})


def frame_of(row: Message | Event) -> Frame:
    if isinstance(row, Event):
        kind, data = row.type, row.data
        ends_reply = kind == "session_status" and (data["phase"] != "RUNNING" or bool(data["waitingFor"]))
    elif "status" in row.private:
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


def _shortened(value: Any, depth: int = 0) -> Any:
    """Keeps the shape that clients rely on, such as the ids and names of tool calls."""
    most = MOST_ITEMS if depth < 3 else 0
    if isinstance(value, list):
        return [_shortened(item, depth + 1) for item in value[:most]]
    if isinstance(value, dict):
        return {name[:100]: _shortened(item, depth + 1) for name, item in islice(value.items(), most)}
    return value[: KEPT_OF_OVERSIZED // depth] if isinstance(value, str) else value


def frames_between(session_id: int, after: int, last: int) -> list[Frame]:
    span = f"AND seq > {after:d} AND seq <= {last:d}"
    rows = table(Message).select("session_id", [session_id], span, without=("reasoning",))
    return sorted(map(frame_of, rows + table(Event).select("session_id", [session_id], span)))


def replay_steps(session_id: int, after: int, last: int) -> list[int]:
    """The next few `seq`s to read up to, on the way to `last`, so that each read fits in memory."""
    last = min(last, after + REPLAY_PAGE)
    sql = " UNION ALL ".join(
        f"SELECT seq, {size_sql(columns)} FROM {table(model).name}"
        " WHERE session_id = %s AND seq > %s AND seq <= %s"
        for model, columns in BULKY.items()
    )
    sizes = sorted(execute(sql, [session_id, after, last] * 2))
    return [*(batch[-1] for batch in batches(sizes)[:-1]), last]


def last_seqs(session_ids: Iterable[int], user_id: int | None = None) -> dict[int, int]:
    """Of those that exist and, if a user is given, are theirs."""
    sessions = table(Session)
    rows = sessions.select("id", session_ids, without={*sessions.columns} - {"id", "seq", "user_id"})
    return {row.pk: row.seq for row in rows if user_id in (None, row.user_id)}
