"""The history that a model sees, kept as the bytes of its next request."""

from sessions_app.llm.anthropic_request import AnthropicRequest
from sessions_app.llm.chat_request import ChatRequest
from sessions_app.llm.types import Endpoint, ToolSpec, Turn


class Conversation:
    """Each turn is encoded once, and always to the same bytes, so providers' caches hit.

    Tool specs are cached by identity: make a new one rather than change one that has been used.
    """

    __slots__ = ("endpoint", "request")

    def __init__(self, endpoint: Endpoint, system: str, tools: list[ToolSpec]) -> None:
        self.endpoint = endpoint
        self.request: AnthropicRequest | ChatRequest = (
            AnthropicRequest if endpoint.provider == "anthropic" else ChatRequest
        )(endpoint, system, tools)

    def append(self, turn: Turn) -> None:
        self.request.append(turn)

    @property
    def size(self) -> int:
        """Bytes of the request so far."""
        return self.request.size
