"""Finding the session that a command names, listing sessions, and applying a command's options to one."""

from dataclasses import dataclass, field
from typing import Any

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils.timesince import timesince

from config.command_line.commands.accounts import first_admin
from sessions_app.actions.settings import change_settings
from sessions_app.common.errors import Conflict, NotFound
from sessions_app.common.terminal_text import one_line
from sessions_app.models import Mode, Session, SessionType
from sessions_app.search import finding


@dataclass
class SessionOptions:
    """What the command line sets. None leaves a session's own setting, or the default."""

    model: str | None = None
    effort: str | None = None
    permission_level: str | None = None
    token_budget: int | None = None
    allowed_hosts: list[str] = field(default_factory=list)

    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value}

    def apply_to(self, user: User, session: Session) -> Session:
        changes = self.given()
        if self.allowed_hosts:
            changes["allowed_hosts"] = [*session.allowed_hosts, *self.allowed_hosts]
        return change_settings(user, session, **changes) if changes else session


def acting_admin(username: str | None) -> User:
    if username is None:
        return first_admin()
    if not (user := User.objects.filter(username=username, is_staff=True, is_active=True).first()):
        raise NotFound(f"There is no admin named {username[:150]}. `retinue link NAME --admin` makes one.")
    return user


def recent_sessions(user: User, words: str = "", folder: str | None = None) -> QuerySet[Session]:
    """The user's sessions in which anything was said, the latest active first."""
    sessions = finding.find(user, words).exclude(title="").order_by("-active_at", "-id")
    return sessions.filter(workspace=folder, execution_mode=Mode.CLOUD) if folder else sessions


def session_numbered(number: str) -> Session:
    """Any admin's session. Whoever can use the data folder can act as any of them."""
    of_admins = Session.objects.filter(user__is_staff=True, user__is_active=True)
    if not (
        number.isdecimal() and len(number) < 19 and (session := of_admins.filter(pk=int(number)).first())
    ):
        raise NotFound(f"No admin has a session {number[:40]}. `retinue sessions` lists yours.")
    if session.type == SessionType.SUBAGENT:
        raise Conflict(f"Session {number} is a subagent. Resume its parent, session {session.parent_id}.")
    return session


def chosen_session(user: User, folder: str | None, latest: bool, number: str | None) -> Session | None:
    """The session that `--continue` or `--resume` names. `folder` is None if the user named none."""
    if latest:
        if not (session := recent_sessions(user, folder=folder).first()):
            raise NotFound(f"There is no session in {folder} to continue.")
        return session
    if number is None:
        return None
    session = session_numbered(number)
    if folder and folder != session.workspace:
        raise Conflict(f"Session {number} works in {session.workspace}, and cannot move to {folder}.")
    return session


def session_lines(sessions: list[Session], words: str) -> list[str]:
    excerpts, lines = finding.excerpts(sessions, words), []
    width = max((len(str(session.pk)) for session in sessions), default=0)
    for session in sessions:
        age = one_line(timesince(session.active_at, depth=1))
        start = f"{session.pk:>{width}}  {age:>10} ago  {session.public_phase.lower():<9}"
        lines.append(f"{start}  {one_line(session.title, 80)}  ({one_line(session.workspace)})")
        if (excerpt := excerpts.get(session.pk)) and excerpt.match:
            lines.append(f"{'':{width}}  {one_line(''.join(excerpt))}")
    return lines
