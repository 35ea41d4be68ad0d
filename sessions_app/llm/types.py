"""What the agent loop and a provider say to each other, in no provider's format."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypedDict

from sessions_app.common.pictures import Picture
from sessions_app.common.strings import Json


class Prices(NamedTuple):
    """USD for a million tokens."""

    input: float
    output: float
    cache_read: float | None = None  # None for the price of input
    cache_write: float | None = None


@dataclass(frozen=True, slots=True)
class Endpoint:
    """A model, and how to reach and call it."""

    format: str  # a key of formats.table.FORMATS
    name: str
    base_url: str  # as the provider's own SDK takes it
    api_key: str = field(repr=False)
    context_window: int | None = None
    max_output_tokens: int | None = None
    effort: str = ""  # empty for the model's own default
    sees_pictures: bool = True
    extra_headers: tuple[tuple[str, str], ...] = field(default=(), repr=False)
    extra_body: Json = field(default_factory=dict, hash=False)
    prices: Prices | None = None


class ToolSpec(TypedDict):
    name: str
    description: str
    parameters: Json


class ToolCall(TypedDict):
    id: str
    name: str
    arguments: str  # as the model wrote them, so perhaps empty or not JSON


class TextPart(TypedDict):
    type: Literal["text"]
    text: str


Part = TextPart | Picture


def text_parts(text: str) -> list[Part]:
    return [TextPart(type="text", text=text)]


@dataclass(slots=True)
class Turn:
    role: Literal["user", "assistant", "tool"]
    parts: list[Part]
    tool_calls: list[ToolCall] = field(default_factory=list)
    tool_call_id: str = ""
    is_error: bool = False
    reasoning: str = ""
    opaque: Json = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "".join([part["text"] for part in self.parts if part["type"] == "text"])


@dataclass(slots=True)
class Usage:
    prompt_tokens: int = 0  # cached ones included
    completion_tokens: int = 0
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    long_cache_write_tokens: int = 0  # those of them that are kept for an hour, at a higher price
    cost: float | None = None  # in USD, where the provider itself says


@dataclass(slots=True)
class Reply:
    text: str
    reasoning: str
    tool_calls: list[ToolCall]
    usage: Usage
    # What the same model wants back with this turn. It refers to calls by index, as ids may be replaced.
    opaque: Json = field(default_factory=dict)
    truncated: bool = False  # by the output limit


class ProviderError(Exception):
    """A failed model call. Its message is fit to show, and never holds the key."""

    status: int | None = None  # the HTTP status that the provider gave, or meant
    detail = ""  # the provider's whole error, which is never shown


class Transient(ProviderError):
    """Worth another attempt."""

    def __init__(self, message: str, retry_after: float | None = None, rate_limited: bool = False) -> None:
        super().__init__(message)
        self.retry_after, self.rate_limited = retry_after, rate_limited


class EmptyReply(ProviderError):
    """The model finished with neither text nor a call."""


class Overflow(ProviderError):
    """The request does not fit the context window. The counts are in tokens, where the provider gave them."""

    def __init__(self, message: str, window: int | None = None, used: int | None = None) -> None:
        super().__init__(message)
        self.window, self.used = window, used


class Refused(ProviderError):
    """Another attempt would fail in the same way."""
