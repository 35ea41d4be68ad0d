"""The frames that a client may send, and the actions that they ask for."""

from typing import Annotated, Any, Literal, TypeVar

from django.contrib.auth.models import User
from pydantic import BaseModel, Field, ValidationError

from sessions_app.actions import approvals, requests
from sessions_app.errors import Conflict, Rejected
from sessions_app.inbound import describe
from sessions_app.models import SessionType
from sessions_app.schemas import DecisionIn, EventId, SideTaskIn

Id = Annotated[int, Field(ge=0, lt=2**63)]
Shape = TypeVar("Shape", bound=BaseModel)


class ClientFrame(BaseModel):
    type: Literal[
        "ping",
        "subscribe",
        "unsubscribe",
        "send_message",
        "cancel",
        "create_side_task",
        "cancel_side_task",
        "tool_approval",
    ]
    sessionId: Id | None = None
    data: dict[str, Any] | None = None

    @property
    def session_id(self) -> int:
        if self.sessionId is None:
            raise Rejected(f"{self.type} needs a sessionId.")
        return self.sessionId


class Subscribe(BaseModel):
    afterSeq: Annotated[int, Field(ge=0, lt=2**31)] | None = None


class SendMessage(BaseModel):
    content: str
    eventId: EventId | None = None


class ToolApproval(DecisionIn):
    approvalId: Id


def checked(shape: type[Shape], value: Any) -> Shape:
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise Rejected(f"Bad frame. {describe(error.errors())}.") from None


def carry_out(user_id: int, frame: ClientFrame) -> None:
    data = frame.data or {}
    if frame.type == "tool_approval":
        decision, user = checked(ToolApproval, data), User.objects.get(pk=user_id)
        approvals.decide(approvals.find(user, decision.approvalId), user, decision.approve)
        return
    session = requests.find_session(user_id, frame.session_id)
    if frame.type == "send_message":
        message = checked(SendMessage, data)
        requests.send_message(session, message.content, message.eventId)
    elif frame.type == "create_side_task":
        requests.create_side_task(session, **checked(SideTaskIn, data).model_dump())
    elif frame.type == "cancel_side_task" and session.type != SessionType.SIDE_TASK:
        raise Conflict("cancel_side_task needs the side task's own sessionId.")
    else:
        requests.cancel(session)
