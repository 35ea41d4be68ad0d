"""The route that completes the name of a workspace file."""

from django.http import HttpRequest, HttpResponse
from ninja import Router

from sessions_app.actions.path_completion import complete_path
from sessions_app.api.schemas import Out

from .common import ERRORS, answer, own_session
from .sessions import SESSION

router = Router(tags=["workspaces"])


class PathsOut(Out):
    paths: list[str]


@router.get(f"{SESSION}/paths", response={200: PathsOut, **ERRORS})
def list_paths(request: HttpRequest, session_id: int, q: str = "") -> HttpResponse:
    """The few workspace files whose paths best match `q`, to complete a name as it is typed."""
    return answer(PathsOut, {"paths": complete_path(own_session(request, session_id), q)})
