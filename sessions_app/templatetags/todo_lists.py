"""An agent's plan, on its page."""

from typing import Any

from django import template

from sessions_app.models import Session
from sessions_app.models.todo_lists import current_steps

register = template.Library()


@register.inclusion_tag("session/todo_list.html")
def todo_list(session: Session) -> dict[str, Any]:
    steps = current_steps(session.pk)
    unfinished = [step for step in steps if step["status"] != "done"]
    under_way = [step for step in unfinished if step["status"] == "in_progress"]
    return {
        "steps": steps,
        "done": len(steps) - len(unfinished),
        "now": next(iter(under_way or unfinished), None),
    }
