"""The API formats that Retinue speaks. Another one is a Request, a Reader and a row here."""

from typing import NamedTuple

from sessions_app.llm.providers import PROVIDERS
from sessions_app.llm.reader import Reader
from sessions_app.llm.request import Request

from .chat_request import ChatRequest
from .chat_stream import ChatReader
from .messages_request import MessagesRequest
from .messages_stream import MessagesReader
from .responses_request import ResponsesRequest
from .responses_stream import ResponsesReader


class Format(NamedTuple):
    label: str
    provider: str  # the vendor that defines it
    request: type[Request]
    reader: type[Reader]


FORMATS = {
    "chat": Format("Chat Completions", "openai", ChatRequest, ChatReader),
    "responses": Format("Responses", "openai", ResponsesRequest, ResponsesReader),
    "messages": Format("Messages", "anthropic", MessagesRequest, MessagesReader),
}
# What may come before the colon in a model's name, with the provider and any format that it stands for.
PREFIXES = {name: (name, "") for name in PROVIDERS} | {
    f"{row.provider}-{name}": (row.provider, name) for name, row in FORMATS.items()
}
