"""The model that every agent talks to. It checks no request, so that it costs each the same."""

import asyncio
import json
import re
import time

from aiohttp import web

from .work import THINK_SECONDS


class Director:
    def direct(self, agent):
        self.agent, self.parent_asked_at, self.saw_own_diff = agent, [], set()

    def application(self):
        app = web.Application(client_max_size=1 << 28)
        app.add_routes(
            [web.post("/v1/chat/completions", self._chat), web.post("/v1/responses", self._responses)]
        )
        return app

    async def _calls(self, inputs, call_ids, results):
        """The next calls, each with its id, which holds the number of the step that made it."""
        step = len({call_id.split("_")[1] for call_id in call_ids})
        if child := re.search(r"Child (\d+):", json.dumps(inputs)):
            edit = self.agent.edits[int(child[1])]
            await asyncio.sleep(THINK_SECONDS)
            if not (calls := self.agent.child_calls(edit)[step : step + 1]) and edit.new in results[-1]:
                self.saw_own_diff.add(edit)
        else:
            self.parent_asked_at.append(time.monotonic())
            tasks = [f"Child {edit.number}: do your part." for edit in self.agent.edits]
            calls = self.agent.parent_calls(step, tasks, results)
        return [
            (f"call_{step}_{n}", name, json.dumps(arguments)) for n, (name, arguments) in enumerate(calls)
        ]

    async def _chat(self, request):
        messages = (await request.json())["messages"]
        results = [message for message in messages if message["role"] == "tool"]
        calls = await self._calls(
            next(message for message in messages if message["role"] == "user"),
            [result["tool_call_id"] for result in results],
            [str(result["content"]) for result in results],
        )
        made = [
            {
                "index": n,
                "id": call_id,
                "type": "function",
                "function": {"name": name, "arguments": arguments},
            }
            for n, (call_id, name, arguments) in enumerate(calls)
        ]
        delta, reason = ({"tool_calls": made}, "tool_calls") if made else ({"content": "Done."}, "stop")
        choice = {"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": reason}
        usage = {"prompt_tokens": 9, "completion_tokens": 1, "total_tokens": 10}
        chunk = {"id": "1", "model": "scripted", "created": 1, "choices": [choice], "usage": usage}
        return _stream(json.dumps(chunk), "[DONE]")

    async def _responses(self, request):
        items = (await request.json())["input"]
        results = [item for item in items if item["type"] == "function_call_output"]
        calls = await self._calls(
            [item for item in items if item.get("role") == "user"],
            [result["call_id"] for result in results],
            [str(result["output"]) for result in results],
        )
        output = []
        for call_id, dotted, arguments in calls:
            *namespace, name = dotted.split(".")
            output.append({"type": "function_call", "call_id": call_id, "name": name, "arguments": arguments})
            output[-1].update(zip(["namespace"], namespace, strict=False))
        answer = {
            "type": "message",
            "role": "assistant",
            "content": [{"type": "output_text", "text": "Done."}],
        }
        usage = {"input_tokens": 9, "output_tokens": 1, "total_tokens": 10}
        events = [{"type": "response.created", "response": {"id": "1"}}]
        events += [{"type": "response.output_item.done", "item": item} for item in output or [answer]]
        events += [{"type": "response.completed", "response": {"id": "1", "usage": usage}}]
        return _stream(*map(json.dumps, events))


def _stream(*events):
    return web.Response(
        text="".join(f"data: {event}\n\n" for event in events), content_type="text/event-stream"
    )
