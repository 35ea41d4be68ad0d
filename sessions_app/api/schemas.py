"""The shapes of REST's bodies and answers."""

from datetime import datetime
from typing import Annotated, Any, Generic, Literal, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from sessions_app.common.hosts import HostEntries
from sessions_app.models import FileChange, Mode, Permission, Role, SessionType
from sessions_app.models.session import EFFORT
from sessions_app.tooling.approval import Grant

Item = TypeVar("Item")
Budget = Annotated[
    int, Field(ge=1, lt=2**53, description="Tokens for the session and its subagents together.")
]
EventId = Annotated[
    str, Field(max_length=200, description="A request with an id already seen changes nothing.")
]
Effort = Annotated[str, Field(pattern=EFFORT, description="low, medium, high, or any that the model takes.")]
TextOrNull = Annotated[str | None, AfterValidator(lambda text: text or None)]
PublicPhase = Literal["IDLE", "RUNNING", "RESUMING", "WAITING_APPROVAL", "COMPLETED", "FAILED", "CANCELLED"]


class In(BaseModel):
    """A request's body. An unknown field is refused, so that a misspelt one is no silent default."""

    model_config = ConfigDict(extra="forbid")


class AttachmentIn(In):
    name: str = Field(max_length=1000)
    media_type: str = Field(max_length=200)
    data: str = Field(description="Base64 of a PNG, JPEG, GIF or WebP picture, or of UTF-8 text.")


Attachments = Annotated[list[AttachmentIn], Field(max_length=20)]


class SessionSettings(In):
    prompt: str | None = None
    event_id: EventId | None = None
    title: str | None = None
    workspace: str | None = None
    execution_mode: Mode = Mode.CLOUD
    permission_level: Permission = Permission.READ_WRITE
    model: str | None = Field(default=None, max_length=200)
    effort: Effort | None = None
    allowed_hosts: HostEntries = []
    token_budget: Budget | None = None


class SessionIn(SessionSettings):
    attachments: Attachments = []


class SessionOrCloneIn(SessionIn):
    repository: str | None = Field(default=None, description="A git URL, to clone into a new folder.")
    branch: str | None = Field(default=None, description="Of `repository`, to check out.")


class SessionChanges(In):
    """What is left out stays as it is. A null takes away the effort or the budget."""

    title: str | None = None
    model: str | None = Field(default=None, max_length=200)
    effort: Effort | None = None
    permission_level: Permission | None = None
    token_budget: Budget | None = None
    allowed_hosts: HostEntries | None = None
    grants: list[Grant] | None = Field(None, description="Those of its grants to keep. None can be added.")


class MessageIn(In):
    content: str
    attachments: Attachments = []
    deny_approval: int | None = Field(
        None, ge=1, lt=2**63, description="An approval to deny, with this as the reason."
    )
    event_id: EventId | None = None


class RewindIn(In):
    message_id: int = Field(ge=1, lt=2**63, description="One of the user's messages.")
    include_uncertain: bool = Field(False, description="Also undo what may be someone else's change.")
    dry_run: bool = Field(False, description="Only say which files it would change.")


class RetryIn(In):
    token_budget: Budget | None = None


class SideTaskIn(In):
    content: str
    context: Literal["none", "fork"] = "none"
    event_id: EventId | None = None


class Out(BaseModel):
    model_config = ConfigDict(from_attributes=True)


class Error(Out):
    detail: str


class Page(Out, Generic[Item]):
    items: list[Item]
    count: int


class UsageOut(Out):
    prompt_tokens: int
    completion_tokens: int


class SessionOut(Out):
    id: int
    type: SessionType
    parent_id: int | None
    title: str
    phase: PublicPhase = Field(validation_alias="public_phase")
    waiting_for_subagents: bool
    waiting_for: str = Field(description="subagents, approval, runner or provider, while it holds no worker.")
    retrying: dict[str, Any] | None = Field(description="While the provider fails: attempt, error, and at.")
    error: TextOrNull
    warnings: list[str]
    workspace: str
    execution_mode: Mode
    permission_level: Permission
    model: str
    effort: TextOrNull
    allowed_hosts: list[str]
    grants: list[Grant]
    token_budget: int | None
    usage: UsageOut
    total_usage: UsageOut
    cached_tokens: int
    total_cached_tokens: int
    cost: float | None = Field(description="In US dollars; null if a price is unknown.")
    total_cost: float | None
    created_at: datetime
    active_at: datetime


class FoundSessionOut(SessionOut):
    excerpt: TextOrNull = Field(description="In a search, the text around one of its words.")


class MessageOut(Out):
    id: int
    seq: int
    role: Role
    content: str
    reasoning: str
    tool_calls: list[dict[str, str]] = Field(description="Each has id, name, and arguments as JSON text.")
    tool_call_id: TextOrNull
    metadata: dict[str, Any]
    created_at: datetime


class FileChangeOut(Out):
    session_id: int
    path: str
    type: FileChange.Type
    lines_added: int
    lines_deleted: int
    diff: str
    detail: str = Field(description="Why there is no diff, if there is none.")
    uncertain: bool = Field(description="It was made outside the sandbox, so it may be someone else's.")
    unmerged: bool = Field(description="It is in a private copy or on a branch, not in the workspace.")
