"""Makes the small model call a tool, which it cannot choose to do."""

import json

import aiohttp
from aiohttp import web

from tests.support.request_checks import request_faults


def asking_for(tool, **arguments):
    """llama.cpp lets a model talk before a forced call, and this one would go on talking unless shown how."""
    return f"Repeat exactly: <tool_call>\n{json.dumps({'name': tool, 'arguments': arguments})}\n</tool_call>"


def forcing(format):
    return {"tool_choice": {"type": "any"} if format == "messages" else "required"}


class Steering:
    """Forwards to llama.cpp. It forces `next_call` if that is set, and otherwise offers no tools."""

    def __init__(self, endpoint):
        self.format, self.target = endpoint.format, endpoint.base_url.removesuffix("/v1")
        self.next_call, self.statuses, self.bodies, self.faults = None, [], [], []

    async def start(self):
        self.runner = web.ServerRunner(
            web.Server(self.forward, handler_cancellation=True), shutdown_timeout=0.1
        )
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", 0).start()
        return f"http://127.0.0.1:{self.runner.addresses[0][1]}/v1"

    async def forward(self, request):
        self.bodies.append(body := await request.json())
        self.faults += request_faults(self.format, body)
        tools = body.pop("tools", ())
        if self.next_call:
            body["tools"] = [tool for tool in tools if tool.get("function", tool)["name"] == self.next_call]
            body |= forcing(self.format)
            self.next_call = None
        headers = {"Authorization": request.headers["Authorization"]}
        async with aiohttp.request("POST", self.target + request.path, json=body, headers=headers) as answer:
            self.statuses.append(answer.status)
            response = web.StreamResponse(status=answer.status, headers={"Content-Type": answer.content_type})
            await response.prepare(request)
            async for data in answer.content.iter_any():
                await response.write(data)
        return response
