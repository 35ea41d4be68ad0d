"""The history that a model sees, kept as the bytes of its next request."""

from sessions_app.llm.formats.table import FORMATS
from sessions_app.llm.request import Request
from sessions_app.llm.types import Endpoint, ToolSpec, Turn, text_parts

REMINDER = "[Retinue] Your last reply was empty. Go on with the task, or give your final answer."


class Conversation:
    """A history for one model. Each turn is encoded once, to the same bytes, so that providers' caches hit.

    Tool specs are cached by identity: make a new one rather than change one that has been used.
    """

    __slots__ = ("endpoint", "request")

    def __init__(self, endpoint: Endpoint, system: str, tools: list[ToolSpec]) -> None:
        self.endpoint = endpoint
        self.request = FORMATS[endpoint.format].request(endpoint, system, tools)

    def append(self, turn: Turn) -> None:
        # The reminders that drew this reply stay before it, as its cache and its signatures cover them.
        for _ in range(turn.opaque.get("reminders", 0)):
            add_reminder(self.request)
        self.request.append(turn)

    @property
    def size(self) -> int:
        """Bytes of the request so far. A picture counts as text of the same price in tokens."""
        return self.request.size


def add_reminder(request: Request) -> None:
    """Add an empty reply, and a user's turn that asks for a better one."""
    request.append(Turn("assistant", []))
    request.append(Turn("user", text_parts(REMINDER)))
