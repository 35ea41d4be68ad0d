"""The background processes of a session and its subagents, on its page."""

from typing import Any

from django import template

from sessions_app.actions.commands import running_processes
from sessions_app.models import Session

register = template.Library()
MOST_LISTED = 50


@register.inclusion_tag("session/processes.html")
def process_list(session: Session) -> dict[str, Any]:
    if not session.has_processes:
        return {}
    running = running_processes().of_family(session)
    return {"session": session, "count": running.count(), "processes": running[:MOST_LISTED]}
