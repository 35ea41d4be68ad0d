"""The least that an agent in Python can do: aiohttp and orjson, with nothing checked, stored or shown."""

from __future__ import annotations

import asyncio

import aiohttp
import orjson
import uvloop
from common import MODEL, Settings, serve

HEAD = orjson.dumps({"model": MODEL, "stream": True})[:-1] + b',"messages":['


async def reply_to(http: aiohttp.ClientSession, url: str, history: bytearray) -> tuple[str, list[dict]]:
    """Send the history from where it lies, without a copy."""
    text, calls = "", []
    async with http.post(url, data=memoryview(history)) as response:
        async for line in response.content:
            if line.startswith(b"data: {"):
                delta = orjson.loads(line[6:])["choices"][0]["delta"]
                text += delta.get("content", "")
                calls += delta.get("tool_calls", ())
    return text, calls


async def main(settings: Settings) -> None:
    async def result_of(call: dict) -> dict:
        given = orjson.loads(call["function"]["arguments"])
        content = settings.read(given["path"]) if "path" in given else await run(given["task"])
        return {"role": "tool", "tool_call_id": call["id"], "content": content}

    async def run(prompt: str) -> str:
        history = bytearray(HEAD + orjson.dumps({"role": "user", "content": prompt}) + b"]}")
        while True:
            text, calls = await reply_to(http, f"{settings.model_url}/chat/completions", history)
            if not calls:
                return text
            results = await asyncio.gather(*map(result_of, calls))
            added = [{"role": "assistant", "content": text, "tool_calls": calls}, *results]
            history[-2:] = b"," + orjson.dumps(added)[1:] + b"}"

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        await serve(lambda _id, prompt: run(prompt))


if __name__ == "__main__":
    uvloop.run(main(Settings.from_argv()))
