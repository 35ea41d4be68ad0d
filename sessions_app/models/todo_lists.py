from typing import Literal

from django.db import models
from typing_extensions import TypedDict

from .fields import JsonText, Text
from .history import Message
from .session import Session


class TodoStep(TypedDict):
    text: str
    status: Literal["pending", "in_progress", "done"]


class TodoList(models.Model):
    """An agent's plan, as one call of `update_plan` left it."""

    session = models.ForeignKey(Session, models.CASCADE, related_name="+")
    tool_call_id = Text()
    position = models.IntegerField()  # of the call's result in the history
    steps: JsonText[list[TodoStep]] = JsonText()

    def __str__(self) -> str:
        return f"To-do list {self.pk}"


def current_steps(session_id: int) -> list[TodoStep]:
    """The latest list whose call is still in the history, which a rewind can take it out of."""
    result = Message.objects.filter(
        session_id=session_id,
        position=models.OuterRef("position"),
        tool_call_id=models.OuterRef("tool_call_id"),
    )
    lists = TodoList.objects.filter(models.Exists(result), session_id=session_id)
    return lists.order_by("-id").values_list("steps", flat=True).first() or []


def plan_note(session: Session) -> str:
    """The agent's plan, for the summary that replaces its history. Empty if it has none."""
    lines = [f"- [{step['status']}] {step['text']}" for step in current_steps(session.pk)]
    return "\n".join(["Your plan, from update_plan:", *lines]) if lines else ""
