"""Where another app plugs into a session's life. `subagents_app` installs the plugin when Django starts."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from sessions_app.common.strings import Json
    from sessions_app.llm.types import Usage
    from sessions_app.models import Message, Session
    from sessions_app.models.rewinds import Rewind
    from sessions_app.store.tx import Tx
    from sessions_app.workspace.types.merges import CopyReport, Occasion
    from sessions_app.workspace.types.survey import Survey


@dataclass
class Extension:
    """What the plugin adds to a main session's briefing."""

    prompt: str = ""
    roles: "Json" = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


class Plugin(Protocol):
    tool_package: str  # whose modules each define a `TOOL`

    def extend_briefing(self, survey: "Survey") -> Extension: ...

    async def run_script(self, context: Any, calls: Any) -> None:
        """Drive a session that `runs_script` until it ends or parks, given its ToolContext and CallRunner."""

    def replied(
        self, tx: "Tx", session: "Session", reply: "Message", usage: "Usage", cost: float | None
    ) -> None:
        """A model's reply has been saved."""

    def charged(
        self, tx: "Tx", session: "Session", after_seq: int, usage: "Usage", cost: float | None
    ) -> None:
        """A call that is no round, and that began after the frame `after_seq`, has been paid for."""

    def recovering(self, tx: "Tx", session: "Session", underway: bool) -> None:
        """The session has lost its worker, or has found the next."""

    def ended(self, tx: "Tx", session: "Session", output: str) -> None:
        """The run has ended. `output` is its answer, if it completed."""

    def work_reported(self, tx: "Tx", child: "Session", report: "CopyReport", occasion: "Occasion") -> None:
        """A private copy's work has been merged, kept or dropped: its running task's, or its last one's."""

    def end_stopped_task(self, tx: "Tx", child: "Session") -> None:
        """A stopped child's work cannot be put aside for now, so its task must not wait for that."""

    def take_results(self, tx: "Tx", session: "Session") -> "list[Message]":
        """Mark the session's unread results as read, and return a notice for each."""

    def rewound(self, tx: "Tx", session: "Session", rewind: "Rewind", message: "Message") -> None:
        """The session's history has just been cut at this message."""

    def restored(self, tx: "Tx", session: "Session", rewind: "Rewind") -> None:
        """That rewind has been taken back."""

    def shorten(self, message: "Message", limit: int) -> str:
        """The message with each result that it holds cut to `limit` characters."""

    def summary_note(self, session: "Session") -> str:
        """What the model must still know after its history is summarised."""


plugin: Plugin
