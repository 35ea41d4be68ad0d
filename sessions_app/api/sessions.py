import base64

from django.http import HttpRequest, HttpResponse, HttpResponseBase
from ninja import Body, Query, Router

from sessions_app.actions import approvals, cloning, requests
from sessions_app.actions.settings import change_settings
from sessions_app.api.schemas import (
    FileChangeOut,
    FoundSessionOut,
    MessageIn,
    MessageOut,
    Page,
    RetryIn,
    SessionChanges,
    SessionOrCloneIn,
    SessionOut,
    SideTaskIn,
)
from sessions_app.common.errors import NotFound
from sessions_app.common.strings import storable
from sessions_app.models import Attachment, FileChange, SessionType
from sessions_app.search import finding

from .approvals import router as approvals_router
from .common import ERRORS, Paging, answer, count_of, own_session, page, user_of
from .exports import router as exports_router
from .paging import bulky_page

router = Router(tags=["sessions"])
router.add_router("", approvals_router)
router.add_router("", exports_router)
SESSION = "/sessions/{int:session_id}"


@router.post("/sessions", response={201: SessionOut, **ERRORS})
def create_session(request: HttpRequest, body: Body[SessionOrCloneIn] = SessionOrCloneIn()) -> HttpResponse:  # noqa: B008
    return answer(SessionOut, cloning.start_session(user_of(request), **body.model_dump(mode="json")), 201)


@router.get("/sessions", response={200: Page[FoundSessionOut], **ERRORS})
def list_sessions(request: HttpRequest, paging: Query[Paging], q: str = "") -> HttpResponse:
    """With `q`, those in whose title or messages, children's included, all its words occur."""
    found = finding.find(user_of(request), q).order_by("id")
    sessions = list(found[paging.offset : paging.offset + paging.limit])
    excerpts = finding.excerpts(sessions, q)
    for session in sessions:
        vars(session)["excerpt"] = "".join(excerpts.get(session.pk, ()))
    return answer(Page[FoundSessionOut], {"items": sessions, "count": count_of(found, paging, len(sessions))})


@router.get(SESSION, response={200: SessionOut, **ERRORS})
def get_session(request: HttpRequest, session_id: int) -> HttpResponse:
    return answer(SessionOut, own_session(request, session_id))


@router.patch(SESSION, response={200: SessionOut, **ERRORS})
def change_session(request: HttpRequest, session_id: int, body: Body[SessionChanges]) -> HttpResponse:
    """It holds from the next call on. Lower rights reach its running subagents too."""
    changes = body.model_dump(mode="json", exclude_unset=True)
    return answer(SessionOut, change_settings(user_of(request), own_session(request, session_id), **changes))


@router.delete(SESSION, response={204: None, **ERRORS})
def delete_session(request: HttpRequest, session_id: int) -> HttpResponse:
    """Stops and removes it with its children. A folder that the user named is left alone."""
    requests.delete(own_session(request, session_id))
    return HttpResponse(status=204)


@router.post(f"{SESSION}/messages", response={202: SessionOut, **ERRORS})
def send_message(request: HttpRequest, session_id: int, body: Body[MessageIn]) -> HttpResponse:
    session = requests.send_message(
        own_session(request, session_id), **body.model_dump(exclude={"deny_approval"})
    )
    if body.deny_approval:
        approvals.deny_with_message(user_of(request), body.deny_approval, body.content)
    return answer(SessionOut, session, 202)


@router.get(f"{SESSION}/messages", response={200: Page[MessageOut], **ERRORS})
def list_messages(request: HttpRequest, session_id: int, paging: Query[Paging]) -> HttpResponseBase:
    return bulky_page(MessageOut, own_session(request, session_id).messages.shown().defer("private"), paging)


@router.get(f"{SESSION}/attachments/{{digest}}", response={200: None, **ERRORS})
def get_attachment(request: HttpRequest, session_id: int, digest: str) -> HttpResponse:
    """The picture or text that a message names in `metadata.attachments`, as the model is sent it."""
    stored = Attachment.objects.filter(
        main_id=own_session(request, session_id).main_id, digest=storable(digest)
    )
    if not (part := stored.values_list("part", flat=True).first()):
        raise NotFound("No such attachment.")
    headers = {"Cache-Control": "private, max-age=86400"}
    if part["type"] == "picture":
        return HttpResponse(base64.b64decode(part["data"]), part["media_type"], headers=headers)
    return HttpResponse(part["text"], "text/plain; charset=utf-8", headers=headers)


@router.post(f"{SESSION}/cancel", response={202: SessionOut, **ERRORS})
def cancel(request: HttpRequest, session_id: int) -> HttpResponse:
    """Stops it, its subagents and its background processes."""
    return answer(SessionOut, requests.cancel(own_session(request, session_id)), 202)


@router.post(f"{SESSION}/retry", response={202: SessionOut, **ERRORS})
def retry(request: HttpRequest, session_id: int, body: Body[RetryIn] = RetryIn()) -> HttpResponse:  # noqa: B008
    """A failed or cancelled session goes on from its last saved step."""
    return answer(SessionOut, requests.retry(own_session(request, session_id), body.token_budget), 202)


@router.get(f"{SESSION}/file-changes", response={200: Page[FileChangeOut], **ERRORS})
def list_file_changes(request: HttpRequest, session_id: int, paging: Query[Paging]) -> HttpResponseBase:
    return bulky_page(FileChangeOut, FileChange.objects.of_family(own_session(request, session_id)), paging)


@router.post(f"{SESSION}/side-tasks", response={201: SessionOut, **ERRORS})
def create_side_task(request: HttpRequest, session_id: int, body: Body[SideTaskIn]) -> HttpResponse:
    return answer(
        SessionOut, requests.create_side_task(own_session(request, session_id), **body.model_dump()), 201
    )


@router.get(f"{SESSION}/side-tasks", response={200: Page[SessionOut], **ERRORS})
def list_side_tasks(request: HttpRequest, session_id: int, paging: Query[Paging]) -> HttpResponse:
    side_tasks = own_session(request, session_id).children.filter(type=SessionType.SIDE_TASK)
    return page(SessionOut, side_tasks.order_by("id"), paging)
