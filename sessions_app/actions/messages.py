"""A session's inbox and history. Every function that takes a `Tx` needs the session's lock."""

from collections.abc import Sequence

from sessions_app.actions import hooks
from sessions_app.common.strings import Json, storable, to_json
from sessions_app.models import Message, Role, Session
from sessions_app.models.formats import (
    PrivateFields,
)
from sessions_app.store.rows import in_pages, table
from sessions_app.store.tx import Tx

from .attachments import NamedPart, attach, load_attachments
from .commands import take_process_notices


def new_message(tx: Tx, session: Session, role: Role, content: str, **fields: object) -> Message:
    return table(Message).new(
        session_id=session.pk,
        role=role.value,
        content=storable(content),
        round=session.rounds,
        created_at=tx.now,
        **fields,
    )


def place(session: Session, message: Message) -> Message:
    """Fix the message's place in the model's history, for good."""
    message.position, message.unread = session.history_length, False
    session.history_length += 1
    session.answered = False
    return message


def receive(
    tx: Tx,
    session: Session,
    content: str,
    event_id: str | None = None,
    shown: bool = True,
    attached: Sequence[NamedPart] = (),
) -> None:
    """Put input in the inbox. A notice, which is for the model alone, is not `shown`."""
    message = new_message(tx, session, Role.USER, content, event_id=event_id, unread=True)
    attach(session, message, attached)
    if session.history_length == 0 and shown:  # a history begins with a request, which compactions keep
        place(session, message)
    else:
        session.unread_messages += 1
    _store(tx, session, message, shown)
    if message.position == 0:
        session.checkpoint = message.seq or 0


def take_unread(tx: Tx, session: Session) -> list[Message]:
    taken = hooks.plugin.take_results(tx, session) if session.unread_results else []
    taken += [new_message(tx, session, Role.USER, text) for text in take_process_notices(session)]
    for notice in taken:
        tx.add(place(session, notice))
    if session.unread_messages:
        tx.flush(Message)
        unread = "AND position IS NULL AND unread AND rewound_by IS NULL ORDER BY id"
        inbox = tx.track(table(Message).select("session_id", [session.pk], unread))
        load_attachments(session, inbox)
        taken += [place(session, message) for message in inbox]
        session.unread_messages = 0
        session.checkpoint = max(session.checkpoint, *(message.seq or 0 for message in inbox))
    return taken


def answer_call(
    tx: Tx,
    session: Session,
    call_id: str,
    text: str,
    failed: bool = False,
    private: PrivateFields | None = None,
    shown: bool = True,
) -> Message:
    """Close an open call. Results keep the order of the calls, whichever ends first."""
    call = session.open_calls.pop(call_id)
    metadata: Json = {"tool": call["tool"], "failed": True} if failed else {"tool": call["tool"]}
    if call.get("approved") is False:
        metadata["denied"] = True
    content = to_json({"error": storable(text)}) if failed else text
    message = new_message(tx, session, Role.TOOL, content, metadata=metadata, private=private or {})
    message.tool_call_id, message.position = call_id, call["position"]
    _store(tx, session, message, shown)
    session.active_at, session.workers_lost = tx.now, 0
    return message


def notify(tx: Tx, session: Session, text: str) -> list[Message]:
    """Put a notice straight into the model's history, if there is any text. No call may be open."""
    if not text:
        return []
    notice = place(session, new_message(tx, session, Role.USER, text))
    tx.add(notice)
    return [notice]


def last_output(session_id: int) -> str:
    """The model's last reply, with the earlier parts of it that the output limit cut off."""
    replies = Message.objects.filter(session_id=session_id, role=Role.ASSISTANT, position__isnull=False)
    parts = []
    for content, metadata in in_pages(replies.order_by("-position").values_list("content", "metadata"), 8):
        parts.append(content)
        if not metadata.get("continues"):
            break
    return "".join(reversed(parts))


def _store(tx: Tx, session: Session, message: Message, shown: bool) -> None:
    if shown:
        tx.show(session, message)
    else:
        tx.add(message)
