"""When a call needs a person's consent. Each tool names one of these rules, or brings its own."""

from enum import StrEnum
from typing import Literal, NamedTuple

from typing_extensions import TypedDict

from .labels import gettext_noop


class ApprovalReason(StrEnum):
    """Why a call waits for a person. The values are stored."""

    ASK_LEVEL = "ask_level"
    HOSTS = "hosts"
    NETWORK = "network"
    NO_SANDBOX = "no_sandbox"


EXPLANATIONS = {
    ApprovalReason.ASK_LEVEL: gettext_noop("This session asks before each change and command."),
    ApprovalReason.HOSTS: gettext_noop("It wants to reach hosts that are not allowed yet."),
    ApprovalReason.NETWORK: gettext_noop("The command wants the machine's whole network."),
    ApprovalReason.NO_SANDBOX: gettext_noop(
        "This machine has no sandbox, so the command would run unconfined."
    ),
}


class Grant(TypedDict):
    """Calls that a person has allowed for the rest of a session. It is stored in `Session.grants`."""

    kind: Literal["edits", "command", "tool"]
    subject: str  # a command's prefix, or a tool's name; empty for edits
    reason: ApprovalReason  # what such calls would otherwise wait for


class Rights(NamedTuple):
    """What the calling session may do without asking."""

    level: str  # its permission level
    asks: bool  # it is at ASK, or is a read-only child of a session that is
    has_sandbox: bool


def never(arguments: object, rights: Rights) -> ApprovalReason | None:
    return None


def at_ask_level(arguments: object, rights: Rights) -> ApprovalReason | None:
    return ApprovalReason.ASK_LEVEL if rights.asks else None
