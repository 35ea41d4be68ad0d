import pytest

from sessions_app.llm.client import Client
from tests.llm.support import Provider, asking, go_on
from tests.support.request_checks import SDK_TYPES, sdk_type


@pytest.fixture
async def provider():
    for format in SDK_TYPES:
        sdk_type(format)  # importing an SDK would hold up the first request
    server = Provider()
    await server.start()
    yield server
    await server.runner.cleanup()
    assert server.faults == []


@pytest.fixture
async def llm():
    client = Client()
    yield client
    await client.close()


@pytest.fixture
def reply_to(llm, provider):
    async def complete(*stream, api="chat"):
        if stream:
            provider.streams(*stream)
        return await llm.complete(asking(provider.endpoint(api)))

    return complete


@pytest.fixture
def sent_back(llm, provider):
    """The assistant message that the provider is sent for a reply."""

    async def send(reply, api="chat", name="model"):
        await llm.complete(go_on(asking(provider.endpoint(api, name)), reply))
        return next(m for m in provider.bodies[-1]["messages"] if m["role"] == "assistant")

    return send
