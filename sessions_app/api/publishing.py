"""Publishing a session's work, and the git tokens that it needs."""

from datetime import datetime

from django.http import HttpRequest, HttpResponse
from ninja import Body, Query, Router
from pydantic import Field

from sessions_app.actions import git_tokens, publishing
from sessions_app.api.schemas import In, Out, Page, TextOrNull
from sessions_app.forges.remotes import Forge
from sessions_app.models.repositories import GitToken
from sessions_app.workspace.types.publications import PublishedFile

from .common import ERRORS, Paging, answer, own_session, page, user_of
from .sessions import SESSION

router = Router(tags=["publishing"])


class PublishIn(In):
    branch: str = Field(description="A new branch, or one that this session has published to before.")
    title: str | None = Field(None, max_length=250, description="Of the commit and the pull request.")
    body: str | None = Field(None, max_length=60_000)
    pull_request: bool = False
    repository: str | None = Field(None, description="The URL to push to, if not the session's own.")
    base: str | None = Field(None, max_length=200, description="The branch that the pull request goes to.")
    include_uncertain: bool = Field(False, description="Take files that may hold others' changes too.")
    tree: str | None = Field(None, max_length=64, description="From a preview, if the work must not differ.")


class PublicationOut(Out):
    branch: str
    commit: str
    url: TextOrNull = Field(description="Of the pull request.")


class PreviewOut(Out):
    tree: str
    files: list[PublishedFile] = Field(description="The uncommitted work.")
    commits: list[str] = Field(description="Subjects of the unpushed commits that it is on top of.")
    left_out: list[str] = Field(description="Changed files that are ignored, or in a nested repository.")
    origin: str = Field(description="The workspace's remote. An agent may have set it.")


class GitTokenIn(In):
    host: str = Field(max_length=250, description="Such as github.com, or http://gitea.example.com:3000.")
    token: str
    forge: Forge | None = Field(None, description="Without it, github for github.com and gitea elsewhere.")


class GitTokenOut(Out):
    id: int
    origin: str
    forge: Forge
    created_at: datetime


@router.get(f"{SESSION}/publish", response={200: PreviewOut, **ERRORS})
def preview_publication(request: HttpRequest, session_id: int) -> HttpResponse:
    """What publishing would commit and push."""
    return answer(PreviewOut, publishing.preview(own_session(request, session_id)))


@router.post(f"{SESSION}/publish", response={200: PublicationOut, **ERRORS})
def publish(request: HttpRequest, session_id: int, body: Body[PublishIn]) -> HttpResponse:
    """Commits its uncommitted work on top of HEAD and pushes that. The workspace is left as it is."""
    return answer(PublicationOut, publishing.publish(own_session(request, session_id), **body.model_dump()))


@router.get("/git-tokens", response={200: Page[GitTokenOut], **ERRORS})
def list_git_tokens(request: HttpRequest, paging: Query[Paging]) -> HttpResponse:
    return page(GitTokenOut, GitToken.objects.filter(user=user_of(request)).order_by("id"), paging)


@router.post("/git-tokens", response={201: GitTokenOut, **ERRORS})
def save_git_token(request: HttpRequest, body: Body[GitTokenIn]) -> HttpResponse:
    """Stores a token, encrypted, in place of any for that host. It is never shown again."""
    return answer(GitTokenOut, git_tokens.save_token(user_of(request), **body.model_dump()), 201)


@router.delete("/git-tokens/{int:token_id}", response={204: None, **ERRORS})
def remove_git_token(request: HttpRequest, token_id: int) -> HttpResponse:
    git_tokens.remove_token(user_of(request), token_id)
    return HttpResponse(status=204)
