"""The JSON that rows hold for the agent loop. It is a released format, so a change needs a migration."""

from typing import Any, Literal, NotRequired, TypedDict

from sessions_app.common.hosts import HostPolicy
from sessions_app.common.strings import Json
from sessions_app.tooling.approval import ApprovalReason
from sessions_app.workspace.types.survey import Survey


class OpenCall(TypedDict):
    """A call of the last reply that has no result yet, and how far it has got. See `Session.open_calls`."""

    tool: str
    position: int | None  # of its result in the history; None for a call that Retinue makes itself
    asked: NotRequired[ApprovalReason]  # it waits, or has waited, for a person
    asked_hosts: NotRequired[list[str]]  # those that the person was asked for
    hosts: NotRequired[HostPolicy]  # what it may reach; worked out before each attempt, and never saved
    approved: NotRequired[bool]  # their answer
    denial: NotRequired[str]  # why they denied it, if they said
    started: NotRequired[str]  # its key, from just before it could take effect
    family: NotRequired[str]  # set when it starts: its root session's `uid` and `checkpoint`
    checkpoint: NotRequired[int]
    task_id: NotRequired[int]  # the subagent's task that it waits for
    deadline: NotRequired[str]  # when to wake it, in ISO 8601


class OwedSettling(TypedDict):
    """Record the changes of a call that was stopped while it ran."""

    operation: Literal["settle"]
    key: str


class OwedShelving(TypedDict):
    """Keep the work in the private copy of a session that did not complete."""

    operation: Literal["shelve"]
    key: str


class OwedMerge(TypedDict):
    """Merge the kept work that a person has asked for, if its check passes."""

    operation: Literal["merge"]
    key: str
    unsandboxed: bool  # the person has agreed that the check runs although there is no sandbox
    stopped: NotRequired[bool]  # the check is no longer wanted, so only find out whether the work has landed


class OwedUndo(TypedDict):
    """Finish an undo whose request did not live to see it done."""

    operation: Literal["undo", "redo"]
    key: str
    arguments: Json
    rewind_to: NotRequired[int]  # the message to which the history goes back with the files
    restores: NotRequired[int]  # the Rewind that is taken back with the undo


class HistoryEnd(TypedDict):
    """The fields of a Session that say where its history ends, as a Rewind keeps them."""

    history_length: int
    history_start: int
    answered: bool
    task_number: int | None
    phase: str
    error: str


LooseEnd = OwedSettling | OwedShelving | OwedMerge | OwedUndo


class Retrying(TypedDict):
    """How long the provider has been failing. See `Session.retrying`."""

    attempt: int
    waited: float  # seconds
    error: str
    at: str  # of the next attempt, in ISO 8601


class AnswerRules(TypedDict, total=False):
    """What must hold before a session's answer counts. See `Session.answer_rules`."""

    result_schema: str  # a JSON Schema, as text
    check: str  # a command that must exit with 0
    hold: bool  # its private copy is not merged until that is asked for
    copy_step: Literal["open", "refresh", "merge"]  # what its private copy needs before the next round
    failures: int  # answers to its present task that were sent back


class CatalogEntry(TypedDict):
    """A skill, role or MCP tool that `search_catalog` can find."""

    kind: Literal["skill", "role", "tool"]
    name: str
    description: str
    path: NotRequired[str]  # a skill's
    text: NotRequired[str]  # of a skill outside the workspace, where read_file cannot go
    parameters: NotRequired[Json]  # an MCP tool's schema


class McpToolSource(TypedDict):
    server: str
    tool: str  # the server's own name for it
    read_only: bool


class SandboxFact(TypedDict):
    has_sandbox: bool


class BriefingFacts(TypedDict):
    """What the loop needs to know of a briefing, beside the text that the model reads."""

    survey: Survey | SandboxFact  # a subagent keeps only the latter
    mcp: dict[str, McpToolSource]  # by the name that the model sees
    roles: NotRequired[
        dict[str, Any]
    ]  # a main session's, each a `subagents_app.roles.parsing.RoleDefinition`
    max_turns: NotRequired[int | None]  # a subagent's, for each task
    asks: NotRequired[bool]  # a subagent's: its parent was at ASK
    catalog: NotRequired[list[CatalogEntry]]  # only what this agent may use
    mcp_instructions: NotRequired[dict[str, str]]  # by server
    told: NotRequired[dict[str, str]]  # fingerprints, by topic, of what the system prompt says
    has_path_rules: NotRequired[bool]  # some instructions apply only to certain files
    usable: NotRequired[list[str]]  # a fork's: it is shown its parent's tools, but may call only these


class ResultPlace(TypedDict):
    """Where a subagent's result lies in the notice that brings it."""

    task_id: int
    status: str
    start: int
    length: int


class PrivateFields(TypedDict, total=False):
    """What a message holds for the agent loop alone. See `Message.private`."""

    tokens: int  # a reply's: the size of the context once it was written
    opaque: Json  # a reply's: what its provider wants back with it, such as signed reasoning
    seen: dict[str, str]  # a tool result's: fingerprints, by path, of the files that it showed
    told: dict[str, str]  # a notice's: fingerprints, by topic, of what it says
    result: ResultPlace  # a notice's
    began_after: int  # a stopped reply's: the session's last frame when it began
    status: str  # a card's: how the subagent ended


class AttachmentLink(TypedDict):
    """An entry of a message's `metadata["attachments"]`."""

    name: str
    media_type: str
    digest: str
