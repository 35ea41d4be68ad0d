"""The frames that a client may send, and the actions that they ask for."""

from typing import Annotated, Any, Literal, TypeVar

from django.contrib.auth.models import User
from pydantic import AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from sessions_app.actions import approvals, requests
from sessions_app.api.schemas import DecisionIn, EventId, SideTaskIn
from sessions_app.common.errors import Conflict, NotFound, Rejected
from sessions_app.common.json_input import describe
from sessions_app.models import Session, SessionType
from sessions_app.models.session import ACTIVE

# Pydantic would take `true` for 1.
Id = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(lambda v: str(v) if isinstance(v, bool) else v)]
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


class CancelSideTask(BaseModel, extra="forbid"):  # a misspelt name must not cancel them all
    childSessionId: Id | None = Field(None, validation_alias=AliasChoices("childSessionId", "sideTaskId"))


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
        for side_task in _side_tasks(session, checked(CancelSideTask, data).childSessionId):
            requests.cancel(side_task)
    else:
        requests.cancel(session)


def _side_tasks(main: Session, named: int | None) -> list[Session]:
    """The one that is named, or else all that are under way."""
    if main.type != SessionType.MAIN:
        raise Conflict("cancel_side_task needs the sessionId of a side task, or of its main session.")
    side_tasks = main.children.filter(type=SessionType.SIDE_TASK)
    if named is None:
        return list(side_tasks.filter(phase__in=ACTIVE))
    if found := list(side_tasks.filter(pk=named)):
        return found
    raise NotFound("This session has no such side task.")
