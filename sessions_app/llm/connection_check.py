"""Tries a model's settings for the set-up page and `retinue doctor`, in a process that keeps no client."""

import asyncio

import aiohttp

from sessions_app.common.strings import storable
from sessions_app.llm import wire
from sessions_app.llm.adjustments import Adjustment, Adjustments
from sessions_app.llm.client import Client
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.route import Route
from sessions_app.llm.transport import Transport, connection_error, error_of, read_at_most
from sessions_app.llm.types import Endpoint, ProviderError, Refused, ToolSpec, Transient, Turn, text_parts

CHECK_SECONDS, LIST_SECONDS = 120.0, 15.0
CHECK_PROMPT = "This is a connection test. Call the read_file tool with the path README.md, and say nothing."
_LONGEST_LIST = 16 << 20
_LONGEST_NAME = 200


async def check_endpoint(endpoint: Endpoint, tools: list[ToolSpec]) -> None:
    """Offer the tools as a session does, and ask for a call, which is not run. Raises ProviderError."""
    conversation = Conversation(endpoint, "You are a coding agent.", tools)
    conversation.append(Turn("user", text_parts(CHECK_PROMPT)))
    client = Client()
    try:
        async with asyncio.timeout(CHECK_SECONDS):
            reply = await client.complete(conversation)
    except TimeoutError:
        raise Transient(f"The provider did not answer within {CHECK_SECONDS:g} seconds.") from None
    finally:
        await client.close()
    if not {call["name"] for call in reply.tool_calls} & {tool["name"] for tool in tools}:
        cause = (
            "Its output limit cut it off." if reply.truncated else "It or its server may not support tools."
        )
        raise Refused(f"The model answered, but did not call a tool when asked to. {cause}")


async def list_models(endpoint: Endpoint) -> list[str]:
    """The names of the models at the endpoint's address, less retired ones. Raises ProviderError."""
    route, transport = Route(endpoint), Transport()
    try:
        async with asyncio.timeout(LIST_SECONDS):
            listed = wire.decode(await _get_models(route, transport, route.adjustments))
        models = listed["data"] if isinstance(listed, dict) else listed
        names = (
            model["id"].removeprefix("models/") for model in models if model.get("lifecycle") != "retired"
        )
        return sorted({storable(name) for name in names if len(name) <= _LONGEST_NAME})
    except ProviderError as error:
        failure = error
    except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, TimeoutError) as error:
        failure = connection_error(route, error)
    except (AttributeError, LookupError, TypeError, ValueError, RecursionError):
        failure = Refused("The provider's answer is not a list of models.")
    finally:
        await transport.close()
    route.make_fit_to_show(failure)
    raise failure


async def _get_models(route: Route, transport: Transport, adjustments: Adjustments) -> bytes:
    async with transport.pooled.get(route.models_url, **route.options(adjustments)) as response:
        other = adjustments | {Adjustment.KEY_IN_OTHER_HEADER}
        if response.status in (401, 403) and route.options(other) != route.options(adjustments):
            return await _get_models(route, transport, other)
        if response.status >= 300:
            raise await error_of(response)
        return await read_at_most(response, _LONGEST_LIST)
