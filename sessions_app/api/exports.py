"""A session's transcript with its children's, as a file. It is made a part at a time, in bounded memory."""

import re
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Literal

from channels.db import database_sync_to_async
from django.http import HttpRequest, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from ninja import Router

from sessions_app.models import Message, Role, Session
from sessions_app.store.rows import table
from sessions_app.store.sizes import BATCH_BYTES, batches, size_sql

from .common import ERRORS, own_session
from .schemas import MessageOut, SessionOut

router = Router(tags=["sessions"])
Format = Literal["markdown", "json"]
SPEAKERS = {Role.USER.value: "User", Role.ASSISTANT.value: "Agent"}


@router.get("/sessions/{int:session_id}/export", response={200: None, **ERRORS})
def export(request: HttpRequest, session_id: int, format: Format = "markdown") -> HttpResponseBase:
    """The transcript, followed by those of its subagents and side tasks."""
    write, media_type, suffix = FORMATS[format]
    parts = write(own_session(request, session_id))
    disposition = content_disposition_header(True, f"session-{session_id}.{suffix}")
    return StreamingHttpResponse(_streamed(parts), media_type, headers={"Content-Disposition": disposition})


def as_json(session: Session) -> Iterator[str]:
    yield from _json_fields(session)
    yield ',"children":['
    for number, child in enumerate(_children(session)):
        yield "," * bool(number)
        yield from _json_fields(child)
        yield "}"
    yield "]}\n"


def as_markdown(session: Session) -> Iterator[str]:
    yield f"# {_inline(str(session))}\n"
    yield from map(_markdown_of, _messages(session))
    for child in _children(session):
        kind = f"Subagent #{child.task_number}" if child.task_number else "Side task"
        yield f"\n# {kind}: {_inline(str(child))}\n"
        yield from map(_markdown_of, _messages(child))


FORMATS: dict[str, tuple[Callable[[Session], Iterator[str]], str, str]] = {
    "markdown": (as_markdown, "text/markdown; charset=utf-8", "md"),
    "json": (as_json, "application/json", "json"),
}


def _children(session: Session) -> list[Session]:
    return list(session.children.filter(rewound_by=None).order_by("id"))


def _messages(session: Session) -> Iterator[Message]:
    size = size_sql(("content", "reasoning", "tool_calls"))
    sizes = list(session.messages.shown().extra(select={"bytes": size}).values_list("pk", "bytes"))
    for ids in batches(sizes):
        yield from table(Message).select("id", ids, "ORDER BY seq", without=("private",))


def _json_fields(session: Session) -> Iterator[str]:
    yield f'{{"session":{SessionOut.model_validate(session).model_dump_json()},"messages":['
    for number, message in enumerate(_messages(session)):
        yield "," * bool(number) + MessageOut.model_validate(message).model_dump_json()
    yield "]"


def _markdown_of(message: Message) -> str:
    if message.role == Role.TOOL:
        return f"\nResult of {_inline(message.metadata.get('tool', 'the call'))}:\n{_fenced(message.content)}"
    if "backgroundSubagentCompletion" in message.metadata:
        return f"\n> {_inline(message.content)}\n"
    parts = [f"\n## {SPEAKERS[message.role]}{' (stopped)' * ('stopped' in message.metadata)}\n"]
    if message.content:
        parts.append(f"\n{message.content}\n")
    parts += [f"\nAttached: {_inline(file['name'])}\n" for file in message.metadata.get("attachments", ())]
    parts += [
        f"\nCalls {_inline(call['name'])}:\n{_fenced(call['arguments'])}" for call in message.tool_calls
    ]
    return "".join(parts)


def _inline(text: str) -> str:
    """One line, in which nothing is markup. An underscore inside a word never is."""
    return re.sub(r"[\\`*\[\]<>&~]|(?<![^\W_])_", r"\\\g<0>", " ".join(text.split()))


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"\n{fence}\n{text}\n{fence}\n"


async def _streamed(parts: Iterator[str]) -> AsyncIterator[bytes]:
    def next_batch() -> bytes:
        batch = bytearray()
        for part in parts:
            batch += part.encode()
            if len(batch) > BATCH_BYTES:
                break
        return bytes(batch)

    while batch := await database_sync_to_async(next_batch, thread_sensitive=False)():
        yield batch
