"""Asks Ollama for a model's context window. It reports no overflow: it cuts a long history in silence."""

import re
from typing import Any

import aiohttp

from sessions_app.common.strings import Json
from sessions_app.llm.reader import token_count
from sessions_app.llm.route import Route

_TIMEOUT = aiohttp.ClientTimeout(total=120)  # loading a large model takes a while
_OLD_DEFAULT_WINDOW = 4096  # of the versions that do not report one
_NUM_CTX = re.compile(r"^num_ctx\s+(\d{1,9})", re.MULTILINE)


async def ask_window(http: aiohttp.ClientSession, route: Route, name: str) -> int | None:
    """The window that the model is loaded with, which is often far below the one it was trained for."""
    root = route.base.path.rstrip("/").removesuffix("/v1")

    async def ask(what: str, body: Json | None = None) -> Any:
        url = route.base.with_path(f"{root}/api/{what}", keep_query=True)
        method = "POST" if body else "GET"
        async with http.request(method, url, json=body, timeout=_TIMEOUT, **route.options()) as response:
            response.raise_for_status()
            return await response.json()

    async def loaded() -> Json | None:
        names = (name.lower(), f"{name.lower()}:latest")
        return next((model for model in (await ask("ps"))["models"] if model["name"].lower() in names), None)

    try:
        if not (model := await loaded()):
            await ask("generate", {"model": name, "stream": False})  # with no prompt, this only loads it
            if not (model := await loaded()):
                return None
        if window := token_count(model.get("context_length")):
            return window
        setting = _NUM_CTX.search((await ask("show", {"model": name})).get("parameters") or "")
        return int(setting[1]) if setting else _OLD_DEFAULT_WINDOW
    except (aiohttp.ClientError, TimeoutError, AttributeError, LookupError, TypeError, ValueError):
        return None
