from collections.abc import AsyncIterator, Iterator
from operator import not_
from typing import Any

from asgiref.sync import sync_to_async
from django.http import HttpRequest, HttpResponse, StreamingHttpResponse
from ninja import Body, File, Form, Router, UploadedFile
from pydantic import BaseModel, ConfigDict, Field, model_validator

from sessions_app.actions import archives, changes
from sessions_app.api.schemas import Out, RewindIn, SessionIn, SessionOut
from sessions_app.common.strings import storable_json

from .common import ERRORS, answer, own_session, user_of
from .sessions import SESSION

router = Router(tags=["workspaces"])


class UndoIn(BaseModel):
    model_config = ConfigDict(extra="forbid")  # a misspelt `path` must not undo everything

    path: str | None = Field(default=None, description="One file, as file-changes names it. Without it, all.")
    include_uncertain: bool = Field(default=False, description="Also undo what may be someone else's change.")
    dry_run: bool = Field(default=False, description="Only say what would be done.")


class RedoIn(BaseModel):
    model_config = ConfigDict(extra="forbid")


class KeptOut(Out):
    path: str
    reason: str


class ReversalOut(Out):
    kept: list[KeptOut]
    ignored: list[str] = Field(
        [], exclude_if=not_, description="Other ignored paths in which something changes, if there are any."
    )
    refs: list[str] = Field(
        [], exclude_if=not_, description="Git's HEAD, branches, tags and stash that move, if any do."
    )


class UndoOut(ReversalOut):
    undone: list[str]


class RedoOut(ReversalOut):
    redone: list[str]


class SessionForm(SessionIn):
    @model_validator(mode="before")
    @classmethod
    def _filled_in(cls, fields: dict[str, Any]) -> dict[str, Any]:
        """A browser sends a field that was left blank."""
        return {name: storable_json(value) for name, value in fields.items() if value}


def _file(content_type: str) -> dict[str, Any]:
    content = {content_type: {"schema": {"type": "string", "format": "binary"}}}
    return {"responses": {200: {"description": "OK", "content": content}}}


def _named(name: str) -> dict[str, str]:
    return {"Content-Disposition": f'attachment; filename="{name}"'}


@router.post("/sessions/from-archive", response={201: SessionOut, **ERRORS})
def create_from_archive(
    request: HttpRequest, archive: File[UploadedFile], fields: Form[SessionForm]
) -> HttpResponse:
    """A CLOUD session whose new folder has the files of a zip or tar archive."""
    upload: Any = archive.file
    session = archives.create_from_archive(user_of(request), upload, **fields.model_dump(mode="json"))
    return answer(SessionOut, session, 201)


@router.post(f"{SESSION}/undo", response={200: UndoOut, **ERRORS})
def undo(request: HttpRequest, session_id: int, body: Body[UndoIn] = UndoIn()) -> HttpResponse:  # noqa: B008
    """Takes back its changes and its subagents'. It is 409 where that would destroy a later edit."""
    touched = changes.undo(own_session(request, session_id), **body.model_dump())
    return answer(UndoOut, {"undone": touched["paths"], **touched})


@router.post(f"{SESSION}/rewind", response={200: UndoOut, **ERRORS})
def rewind(request: HttpRequest, session_id: int, body: Body[RewindIn]) -> HttpResponse:
    """Takes history and files, subagents' work included, back to before one of the user's messages."""
    touched = changes.rewind(own_session(request, session_id), **body.model_dump())
    return answer(UndoOut, {"undone": touched["paths"], **touched})


@router.post(f"{SESSION}/redo", response={200: RedoOut, **ERRORS})
def redo(request: HttpRequest, session_id: int, body: Body[RedoIn] = RedoIn()) -> HttpResponse:  # noqa: B008
    """Takes back the latest undo or rewind. It is 409 if there is none, or it would destroy later work."""
    touched = changes.redo(own_session(request, session_id))
    return answer(RedoOut, {"redone": touched["paths"], **touched})


@router.get(f"{SESSION}/patch", response={200: None, **ERRORS}, openapi_extra=_file("text/x-diff"))
def get_patch(request: HttpRequest, session_id: int) -> HttpResponse:
    """Its changes and its subagents', for `git apply`."""
    patch = changes.patch(own_session(request, session_id))
    return HttpResponse(patch, "text/x-diff", headers=_named(f"session-{session_id}.patch"))


@router.get(f"{SESSION}/workspace", response={200: None, **ERRORS}, openapi_extra=_file("application/gzip"))
def get_workspace(request: HttpRequest, session_id: int) -> StreamingHttpResponse:
    """A CLOUD session's files, as tar.gz."""
    name = f"session-{session_id}"
    pieces = archives.download(own_session(request, session_id), name)
    return StreamingHttpResponse(_in_turn(pieces), "application/gzip", headers=_named(f"{name}.tar.gz"))


async def _in_turn(pieces: Iterator[bytes]) -> AsyncIterator[bytes]:
    """Under ASGI, Django would read a plain iterator to its end before sending any of it."""
    while piece := await sync_to_async(lambda: next(pieces, b""))():
        yield piece
