"""Turning a plan that was made at READ_ONLY into work."""

from django.contrib.auth.models import User
from django.utils.translation import gettext

from sessions_app.common.errors import Conflict
from sessions_app.models import Permission, Phase, Session, SessionType

from .requests import send_message
from .settings import change_settings


def has_plan_to_carry_out(session: Session) -> bool:
    is_planned = session.permission_level == Permission.READ_ONLY and session.phase == Phase.COMPLETED
    return is_planned and session.type != SessionType.SUBAGENT


def carry_out_plan(user: User, session: Session, level: str = Permission.READ_WRITE) -> Session:
    """Raise the permission level, and tell the agent to go ahead."""
    if not has_plan_to_carry_out(session):
        raise Conflict("Only a read-only session that has finished has a plan to carry out.")
    # Two requests can both pass the check above. They share this id, so only one message is sent.
    event_id = f"carry-out-{session.seq}"
    session = change_settings(user, session, permission_level=level)
    return send_message(session, gettext("Carry out the plan."), event_id)
