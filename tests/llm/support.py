"""A local server that answers with whatever a test gives it, and short ways to write streams."""

import json

from aiohttp import web

from sessions_app.llm.conversation import Conversation
from sessions_app.llm.types import Endpoint, Turn, text_parts
from tests.llm.anthropic_server import AnthropicModel, block_events, closing_events
from tests.support.request_checks import request_faults
from tests.support.scripted_model import ScriptedModel
from tests.support.scripted_responses import ResponsesModel, item_events, last_event, message_item

URL = "https://models.example/v1"
KEY = "sk-test-0123456789"
TOOLS = [{"name": "read", "description": "Read.", "parameters": {"type": "object"}}]
FORMAT_OF_PATH = {"completions": "chat", "responses": "responses", "messages": "messages"}
SERVERS = {"chat": ScriptedModel, "responses": ResponsesModel, "messages": AnthropicModel}
DONE = b"data: [DONE]\n\n"


def data(event):
    return f"data: {json.dumps(event)}\n\n".encode()


def delta(finish=None, **fields):
    return data({"choices": [{"index": 0, "delta": fields, "finish_reason": finish}]})


def fragment(name=None, arguments=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


def answer_in(format, text):
    """A whole stream that says this."""
    if format == "messages":
        return [*block_events(0, {"type": "text", "text": text}), *closing_events("end_turn")]
    if format == "responses":
        return [*item_events(0, message_item("msg_1", text)), last_event()]
    return [delta("stop", content=text), DONE]


def asking(endpoint, text="Hello", tools=TOOLS):
    conversation = Conversation(endpoint, "Be brief.", tools)
    conversation.append(Turn("user", text_parts(text)))
    return conversation


def go_on(conversation, reply):
    """Add a reply as the agent loop does: with new call ids, and its opaque fields through JSON."""
    calls = [call | {"id": f"id_{conversation.size}_{n}"} for n, call in enumerate(reply.tool_calls)]
    opaque = json.loads(json.dumps(reply.opaque))
    conversation.append(
        Turn("assistant", text_parts(reply.text), calls, reasoning=reply.reasoning, opaque=opaque)
    )
    for call in calls:
        conversation.append(Turn("tool", text_parts("done"), tool_call_id=call["id"]))
    if not calls:
        conversation.append(Turn("user", text_parts("Go on.")))
    return conversation


def body_of(conversation, *adjustments, **options):
    """The next request, which must be one that the official SDK could have made."""
    request = conversation.request
    body = json.loads(request.body(request.adjustments | set(adjustments), **options))
    assert request_faults(conversation.endpoint.format, body) == []
    return body


def picture(width=280, height=140, data="iVBORw0K"):
    return {"type": "picture", "media_type": "image/png", "data": data, "width": width, "height": height}


def called(reply):
    return [(call["name"], call["arguments"]) for call in reply.tool_calls]


class Provider:
    def __init__(self):
        self.requests, self.bodies, self.faults = [], [], []
        self.streams(delta("stop", content="ok"), DONE)

    def streams(self, *pieces):
        async def handler(request):
            response = await self.open_stream(request)
            for piece in pieces:
                await response.write(piece)
            return response

        self.handler = handler

    def answers(self, body, status=200, headers=None):
        async def handler(request):
            return web.json_response(body, status=status, headers=headers)

        self.handler = handler

    @staticmethod
    async def open_stream(request):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        return response

    def refuses(self, condition, message, status=400):
        """From now on, answer with this error when the condition holds for a request's body."""
        answer = self.handler

        async def handler(request):
            if not condition(self.bodies[-1]):
                return await answer(request)
            return web.json_response({"error": {"message": message}}, status=status)

        self.handler = handler

    def endpoint(self, format="chat", name="model", **more):
        return Endpoint(format, name, self.url + ("" if format == "messages" else "/v1"), KEY, **more)

    async def start(self):
        async def handle(request):
            self.requests.append(request)
            self.bodies.append(json.loads(await request.read() or "{}"))
            if format := FORMAT_OF_PATH.get(request.path.rsplit("/", 1)[-1]):
                self.faults += request_faults(format, self.bodies[-1])
            return await self.handler(request)

        server = web.Server(handle, handler_cancellation=True, access_log=None)
        self.runner = web.ServerRunner(server, shutdown_timeout=0.05)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0, backlog=2048).start()
        self.url = f"http://127.0.0.1:{self.runner.addresses[0][1]}"
