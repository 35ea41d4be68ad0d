"""Showing, committing and pushing a session's work, and opening a pull request for it."""

import base64
from dataclasses import replace
from typing import Any

from asgiref.sync import async_to_sync
from django.contrib.auth.models import User

from sessions_app.common.errors import Conflict, Rejected
from sessions_app.forges.lfs_uploads import upload_large_files
from sessions_app.forges.pull_requests import open_pull_request, pulls_url
from sessions_app.forges.remotes import Remote, check_branch
from sessions_app.forges.transfers import Push
from sessions_app.models import Mode, Session, SessionType
from sessions_app.models.repositories import Publication, SessionRepository
from sessions_app.resources.disk_quota import recorded_usage
from sessions_app.resources.scratch import scratch_folder
from sessions_app.workspace.types.publications import PackedWork, WorkPreview

from .changes import ask_workspace, members
from .cloning import remember_repository
from .commands import caller_of
from .git_tokens import remote_for, secret_of, transfer_slot

MOST_NAMED = 10


def preview(session: Session) -> WorkPreview:
    """What publishing would commit and push. It changes nothing, and reaches no other server."""
    return _ask(session, "preview_publication")


def publish(
    session: Session,
    *,
    branch: str,
    title: str | None = None,
    body: str | None = None,
    pull_request: bool = False,
    repository: str | None = None,
    base: str | None = None,
    include_uncertain: bool = False,
    tree: str | None = None,
) -> Publication:
    """Commit the session's uncommitted work on top of HEAD, and push that to `branch`.

    The branch must be new, or end in a commit that this session pushed. `tree` is that of a preview, and the
    work must still be the same.
    """
    check_branch(branch)
    title = " ".join((title or "").split()) or session.title or f"Session {session.pk}"
    shown = preview(session)
    known = SessionRepository.objects.filter(session=session).first()
    remote = _remote_of(session.user, known, repository)
    if pull_request:
        pulls_url(remote)  # refuse before anything is pushed
    _check_work(shown, tree, include_uncertain)
    earlier = Publication.objects.filter(session=session, repository=remote.url, branch=branch)
    with transfer_slot(session.user), scratch_folder() as scratch:
        # The whole quota, as a user with no room left must still be able to save their work.
        room = recorded_usage(session.user_id).quota
        push = Push(remote, scratch, room, "sha256" if len(shown["tree"]) == 64 else "sha1")
        tip = push.branches.get(branch)
        if tip and not earlier.filter(commit=tip).exists():
            raise Conflict(
                f"The branch {branch} has commits that this session did not push. Name a new branch."
            )
        usual_base = known.branch if known and known.branch else shown["branch"]
        base = base or (usual_base if usual_base in push.branches.keys() - {branch} else push.default_branch)
        if pull_request and (base not in push.branches or base == branch):
            raise Rejected(
                f"The repository has no other branch {base[:200]!r} for the pull request to go to."
            )
        message = f"{title}\n\n{body.strip()}\n" if body and body.strip() else f"{title}\n"
        work: PackedWork = _ask(session, "pack_publication", message=message, known=push.fetch())
        if work["tree"] != shown["tree"]:
            raise Conflict("The work changed while it was being published. Try again.")
        if not tip and not work["is_new"]:
            raise Conflict("There is nothing to publish: the repository has all of the session's work.")
        push.add(base64.b64decode(work["pack"]))
        commit = push.on_top_of(tip, work["commit"], work["head"]) if tip else work["commit"]
        if large_files := {oid: base64.b64decode(text) for oid, text in work["large_files"].items()}:
            async_to_sync(upload_large_files)(remote, large_files)
        # Saved first, so that the branch is known as this session's even if the push's answer is lost.
        opened = earlier.exclude(url="").values_list("url", flat=True).last() if tip else None
        publication = Publication.objects.create(
            session=session, repository=remote.url, branch=branch, commit=commit, url=opened or ""
        )
        push.send(commit, branch)
    publication.is_pushed = True
    publication.save()
    if repository:
        remember_repository(session, session.user, repository)
    if pull_request and not publication.url:
        try:
            opening = async_to_sync(open_pull_request)
            publication.url = opening(remote, head=branch, base=base, title=title, body=body or "")
        except Rejected as error:
            raise Conflict(
                f"The branch {branch} was pushed, but no pull request was opened. {error}"
            ) from None
        publication.save()
    return publication


def _remote_of(user: User, known: SessionRepository | None, given: str | None) -> Remote:
    """Only a URL from the user counts, as an agent can change the workspace's remotes."""
    if not (url := given or (known and known.url)):
        raise Rejected(
            "The session did not start from a repository. Give the URL to push to as `repository`."
        )
    remote = remote_for(user, url)
    if known and known.sealed and known.url == remote.url and not remote.login:
        return replace(remote, login=secret_of(known))
    return remote


def _check_work(shown: WorkPreview, tree: str | None, include_uncertain: bool) -> None:
    if tree and tree != shown["tree"]:
        raise Conflict("The work has changed since it was shown. Look at it again.")
    mixed = [file["path"] for file in shown["files"] if file["uncertain"]]
    if mixed and not include_uncertain:
        listed = ", ".join(mixed[:MOST_NAMED]) + ", ..." * (len(mixed) > MOST_NAMED)
        raise Conflict(
            f"In these files, the session's changes cannot be told from others': {listed}. "
            "Publish with include_uncertain to take them as they are."
        )


def _ask(session: Session, operation: str, **arguments: Any) -> Any:
    if session.type == SessionType.SUBAGENT:
        raise Conflict("A subagent's work is published with its parent's.")
    family = list(members(session).only("uid", "phase"))
    if any(member.is_active for member in family):
        raise Conflict("It is still at work. Stop it, or let it finish, and then publish.")
    if session.execution_mode == Mode.LOCAL and not session.computer:
        raise Conflict("There is nothing to publish: the session has not worked on any files.")
    authors = [member.uid for member in family]
    return ask_workspace(session, operation, {"authors": authors, "caller": caller_of(session), **arguments})
