"""What the handlers of the tools that run in a worker are given, and what they answer."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from sessions_app.actions.messages import answer_call
from sessions_app.common.errors import ToolError
from sessions_app.common.strings import Json, to_json
from sessions_app.models import Briefing, Message, Session
from sessions_app.models.formats import OpenCall
from sessions_app.store.tx import Tx
from sessions_app.tooling.tool import Tool

from .effect_guard import EffectGuard
from .journal import Journal
from .services import Services
from .workspace_client import WorkspaceClient

A = TypeVar("A")


class ToolContext(NamedTuple):
    """The agent that makes a call."""

    session: Session  # as it was when it was claimed
    briefing: Briefing
    journal: Journal
    workspace: WorkspaceClient
    services: Services
    guard: EffectGuard


class ToolUse(NamedTuple, Generic[A]):
    """One call, whose arguments are valid."""

    id: str
    key: str  # the same for this call in any run, and for no other call anywhere
    tool: Tool
    arguments: A
    progress: OpenCall  # as earlier runs left it


class NotYet:
    """The call stays open, and is made again when the session is woken or the call's `deadline` comes."""


Answer = Json | NotYet | ToolError
Prepare = Callable[[ToolContext, list[ToolUse[Any]]], Awaitable[Any]]


@dataclass(frozen=True)
class StateHandler(Generic[A]):
    """Acts in the transaction that saves its result, so that it takes effect exactly once."""

    # Takes neighbouring calls of its tool together, and whatever `prepare` returned.
    act: Callable[[Tx, Session, list[ToolUse[A]], Any], list[Answer]]
    # Does beforehand, on the event loop, what a transaction must not wait for.
    prepare: Prepare | None = None
    overlaps: bool = False  # its calls do not wait for each other


def one_by_one(act: Callable[..., Answer], prepare: Prepare | None = None) -> StateHandler:
    """Make a handler of a function that answers a single call, or raises ToolError.

    It takes the transaction, the session and the call, and then what `prepare` returned, if there is one.
    """

    def act_on_each(tx: Tx, session: Session, uses: list[ToolUse], prepared: Any) -> list[Answer]:
        answers: list[Answer] = []
        for use in uses:
            try:
                held_up = answers and isinstance(answers[-1], NotYet)
                answers.append(NotYet() if held_up else act(tx, session, use, *[prepared] * bool(prepare)))
            except ToolError as error:
                answers.append(error)
        return answers

    return StateHandler(act_on_each, prepare)


def answer_state_calls(tx: Tx, session: Session, uses: list[ToolUse], prepared: Any) -> list[Message]:
    """Let a STATE tool act on neighbouring calls, and save the results of those that it answers."""
    messages = []
    for use, answer in zip(uses, uses[0].tool.handler.act(tx, session, uses, prepared), strict=True):
        if not isinstance(answer, NotYet):
            failed = isinstance(answer, ToolError)
            messages.append(
                answer_call(tx, session, use.id, str(answer) if failed else to_json(answer), failed)
            )
    return messages
