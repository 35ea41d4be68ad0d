"""The frames that a client may send, and the actions that they ask for."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from django.contrib.auth.models import User
from pydantic import AfterValidator, AliasChoices, BaseModel, BeforeValidator, Field, ValidationError

from sessions_app.actions import approvals, requests
from sessions_app.api.approvals import DecisionIn
from sessions_app.api.schemas import Attachments, EventId, SideTaskIn
from sessions_app.common.errors import Conflict, NotFound, Rejected
from sessions_app.common.json_input import describe
from sessions_app.models import Session, SessionType
from sessions_app.models.session import ACTIVE

# Pydantic would take `true` for 1.
Id = Annotated[int, Field(ge=0, lt=2**63), BeforeValidator(lambda v: str(v) if isinstance(v, bool) else v)]
Shape = TypeVar("Shape", bound=BaseModel)
HANDLED_BY_THE_SOCKET = ("ping", "subscribe", "unsubscribe")


def _known_type(name: str) -> str:
    if name not in (known := [*HANDLED_BY_THE_SOCKET, *COMMANDS]):
        raise ValueError(f"it must be one of {', '.join(known)}")
    return name


class ClientFrame(BaseModel):
    type: Annotated[str, AfterValidator(_known_type)]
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
    attachments: Attachments = []


class CreateSideTask(SideTaskIn):
    event_id: EventId | None = Field(None, alias="eventId")


class CancelSideTask(BaseModel, extra="forbid"):  # a misspelt name must not cancel them all
    childSessionId: Id | None = Field(None, validation_alias=AliasChoices("childSessionId", "sideTaskId"))


class ToolApproval(DecisionIn):
    approvalId: Id


def checked(shape: type[Shape], value: Any) -> Shape:
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        raise Rejected(f"Bad frame. {describe(error.errors())}.") from None


def _decide(user_id: int, frame: ClientFrame) -> None:
    decision, user = checked(ToolApproval, frame.data or {}), User.objects.get(pk=user_id)
    approvals.decide(
        approvals.find(user, decision.approvalId), user, decision.approve, decision.remember, decision.reason
    )


def _send_message(user_id: int, frame: ClientFrame) -> None:
    session = requests.find_session(user_id, frame.session_id)
    message = checked(SendMessage, frame.data or {})
    requests.send_message(session, message.content, message.eventId, message.model_dump()["attachments"])


def _cancel(user_id: int, frame: ClientFrame) -> None:
    requests.cancel(requests.find_session(user_id, frame.session_id))


def _create_side_task(user_id: int, frame: ClientFrame) -> None:
    session = requests.find_session(user_id, frame.session_id)
    requests.create_side_task(session, **checked(CreateSideTask, frame.data or {}).model_dump())


def _cancel_side_task(user_id: int, frame: ClientFrame) -> None:
    session = requests.find_session(user_id, frame.session_id)
    if session.type == SessionType.SIDE_TASK:
        requests.cancel(session)
        return
    for side_task in _side_tasks(session, checked(CancelSideTask, frame.data or {}).childSessionId):
        requests.cancel(side_task)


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


# What each type of frame asks for. Each function takes the user's id, and runs on a thread.
COMMANDS: dict[str, Callable[[int, ClientFrame], None]] = {
    "send_message": _send_message,
    "cancel": _cancel,
    "create_side_task": _create_side_task,
    "cancel_side_task": _cancel_side_task,
    "tool_approval": _decide,
}
