"""Starting a session from a git URL."""

from pathlib import Path
from typing import Any

from django.contrib.auth.models import User

from sessions_app.common.errors import Rejected, TooLarge
from sessions_app.forges.remotes import check_branch, parse_remote
from sessions_app.models import Mode, Session
from sessions_app.models.repositories import SessionRepository
from sessions_app.resources.disk_quota import record_size, recorded_usage
from sessions_app.resources.scratch import scratch_folder

from .git_tokens import remote_for, transfer_slot
from .requests import create_session


def start_session(
    user: User, repository: str | None = None, branch: str | None = None, **fields: Any
) -> Session:
    """Make a main session, whose new folder is a clone of `repository` if that is given.

    `fields` are those of `create_session`.
    """
    if not repository:
        if branch:
            raise Rejected("A branch needs a repository to check it out from.")
        return create_session(user, **fields)
    if fields.get("workspace") or fields.get("execution_mode") == Mode.LOCAL:
        raise Rejected(
            "A repository is cloned into a new folder on the server, so leave out workspace and LOCAL mode."
        )
    remote = remote_for(user, repository)
    if branch:
        check_branch(branch)

    def fill(folder: Path) -> None:
        from sessions_app.forges.transfers import clone  # few commands need it

        if (usage := recorded_usage(user.pk)).used > usage.quota:
            raise TooLarge(usage.refusal())
        with transfer_slot(user), scratch_folder() as scratch:
            clone(remote, branch, scratch, usage.quota - usage.used).rename(folder)

    session = create_session(user, make_folder=fill, **fields)
    remember_repository(session, user, repository, branch or "")
    record_size(session.pk, session.workspace)
    return session


def remember_repository(session: Session, user: User, url: str, branch: str = "") -> None:
    """Note where the session publishes to, unless it has such a place already."""
    given = parse_remote(url, is_admin=user.is_staff)
    row = SessionRepository(session=session, url=given.url, branch=branch)
    row.secret = given.login
    SessionRepository.objects.bulk_create([row], ignore_conflicts=True)
