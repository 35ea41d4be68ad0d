"""The pages for publishing a session's work, for git tokens, and for the webhook."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.urls import path
from django.utils.text import slugify

from sessions_app.actions import publishing, webhooks
from sessions_app.common.errors import Rejected
from sessions_app.models.repositories import GitToken, Publication, SessionRepository
from sessions_app.models.webhooks import Webhook

from .common import own_session, signed_in, user_of

MOST_FILES = 300
MOST_OPEN = 10


@signed_in
def publish(request: HttpRequest, session_id: int) -> HttpResponse:
    session = own_session(request, session_id)
    last = Publication.objects.filter(session=session, is_pushed=True).order_by("id").last()
    known = SessionRepository.objects.filter(session=session).first()
    name = slugify(session.title)[:40].strip("-")
    context = {
        "session": session,
        "last": last,
        "repository": last.repository if last else known.url if known else "",
        "branch": last.branch if last else f"retinue-{session.pk}{'-' * bool(name)}{name}",
    }
    try:
        work = publishing.preview(session)
    except Rejected as error:
        return render(request, "session/publish.html", context | {"problem": str(error)})
    shown = {
        "work": work,
        "files": work["files"][:MOST_FILES],
        "unlisted": len(work["files"][MOST_FILES:]),
        "is_open": len(work["files"]) <= MOST_OPEN,
        "has_uncertain": any(file["uncertain"] for file in work["files"]),
    }
    return render(request, "session/publish.html", context | shown)


@signed_in
def git_tokens(request: HttpRequest) -> HttpResponse:
    tokens = GitToken.objects.filter(user=user_of(request)).order_by("origin")
    return render(request, "account/git_tokens.html", {"tokens": tokens})


@signed_in
def webhook(request: HttpRequest) -> HttpResponse:
    user = user_of(request)
    if request.method != "POST":
        return render(request, "account/webhook.html", {"webhook": Webhook.objects.filter(user=user).first()})
    try:
        saved = webhooks.set_webhook(user, request.POST.get("url", ""))
    except Rejected as error:
        return JsonResponse({"detail": str(error)}, status=error.status)
    return render(request, "account/webhook_state.html", {"webhook": saved, "secret": saved.secret})


urlpatterns = [
    path("sessions/<int:session_id>/publish/", publish, name="publish"),
    path("git-tokens/", git_tokens, name="git_tokens"),
    path("webhook/", webhook, name="webhook"),
]
