"""A session's background processes."""

from datetime import datetime

from django.http import HttpRequest, HttpResponse
from ninja import Query, Router
from pydantic import Field

from sessions_app.actions import commands
from sessions_app.common.errors import NotFound
from sessions_app.models.commands import Command
from sessions_app.store.tx import changing

from .common import ERRORS, Paging, own_session, page
from .schemas import Out, Page

router = Router(tags=["sessions"])
PROCESSES = "/sessions/{int:session_id}/processes"


class ProcessOut(Out):
    process_id: str
    session_id: int
    command: str = Field(validation_alias="text")
    started_at: datetime
    last_output: str


@router.get(PROCESSES, response={200: Page[ProcessOut], **ERRORS})
def list_processes(request: HttpRequest, session_id: int, paging: Query[Paging]) -> HttpResponse:
    """Those that are running, its subagents' included."""
    return page(ProcessOut, commands.running_processes().of_family(own_session(request, session_id)), paging)


@router.post(f"{PROCESSES}/{{process_id}}/stop", response={204: None, **ERRORS})
def stop_process(request: HttpRequest, session_id: int, process_id: str) -> HttpResponse:
    """It is killed within about a second, and its agent is told."""
    family = Command.objects.filter(in_background=True).of_family(own_session(request, session_id))
    if not (process := next((each for each in family if each.process_id == process_id), None)):
        raise NotFound("No such process.")
    with changing(process.session) as (tx, owner):
        commands.stop_processes(tx, owner, "the user asked for that", pk=process.pk)
    return HttpResponse(status=204)
