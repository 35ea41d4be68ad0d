"""Model calls that are stopped before the provider's answer has begun."""

import asyncio
import socket

import pytest

from sessions_app.llm.client import Client
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.types import Endpoint, Turn, text_parts
from tests.support.product import eventually
from tests.support.scripts import held


async def test_a_call_that_is_cancelled_before_its_headers_is_charged_for_its_prompt(api, model):
    held(model)
    session = await api.start("[[held:a]]")
    await eventually(lambda: model.turns)
    await api.post(f"/sessions/{session}/cancel")
    state = await api.until(session, lambda state: state["usage"]["prompt_tokens"])
    assert state["usage"]["prompt_tokens"] > 1000 and state["usage"]["completion_tokens"] == 0
    assert [message["role"] for message in await api.items(session, "messages")] == ["USER"]


@pytest.mark.filterwarnings("ignore:Sending a large body")
async def test_a_request_that_was_never_sent_whole_is_not_charged():
    client, charged = Client(), []
    with socket.create_server(("127.0.0.1", 0)) as never_reads:
        never_reads.setblocking(False)
        url = f"http://127.0.0.1:{never_reads.getsockname()[1]}/v1"
        conversation = Conversation(Endpoint(format="chat", base_url=url, name="m", api_key=""), "", [])
        conversation.append(Turn("user", text_parts("x" * (32 << 20))))
        calling = asyncio.create_task(client.complete(conversation, on_unfinished=charged.append))
        connection, _ = await asyncio.get_running_loop().sock_accept(never_reads)
        with connection:
            await asyncio.get_running_loop().sock_recv(connection, 1)
            calling.cancel()
            await asyncio.wait([calling])
    await client.close()
    assert charged == []
