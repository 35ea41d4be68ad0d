"""Commands and scripted agents for the tests of background processes."""

import asyncio
import json
import secrets

import psutil

from tests.support.product import eventually
from tests.support.scripted_model import Reply
from tests.support.scripts import use

WAIT_FOR_PORT = "until (exec 3<>/dev/tcp/127.0.0.1/3000) 2>/dev/null; do sleep 0.05; done; "
SERVE = "python3 -m http.server 3000 --bind 127.0.0.1"


def fetch(path):
    return f"{WAIT_FOR_PORT}curl -sS localhost:3000/{path}"


class Sleeper:
    """A command that leaves its process group, and that can be found among the machine's processes."""

    def __init__(self):
        self.seconds = f"600.{secrets.randbelow(10**9)}"
        self.command = f"setsid sleep {self.seconds} & wait"

    def is_running(self):
        return any(
            each.info["cmdline"] == ["sleep", self.seconds] for each in psutil.process_iter(["cmdline"])
        )

    async def starts(self):
        await eventually(self.is_running)

    async def ends(self):
        await eventually(lambda: not self.is_running())


class Puppet:
    """A main agent that a test drives: each `do` is one message, one reply with calls, and an answer."""

    def __init__(self, client, model, **options):
        self.client, self.options, self.session = client, options, None
        self.name, self._replies = f"puppet{len(model.roles)}", []
        model.roles[self.name] = self._reply

    async def _reply(self, turn):
        self.turn = turn
        return self._replies.pop(0) if self._replies else Reply("Done.")

    async def begin(self, *calls):
        self._replies = [use(*calls)] if calls else []
        if self.session:
            await self.client.say(self.session, "Go on.")
        else:
            self.session = await self.client.start(f"[[{self.name}]]", **self.options)

    async def do(self, *calls):
        """The result of the last call, parsed if it is JSON."""
        await self.begin(*calls)
        await self.client.answer(self.session)
        return self.results[-1] if calls else None

    @property
    def results(self):
        texts = [message["content"] for message in self.turn.messages if message["role"] == "tool"]
        return [json.loads(text) if text.startswith("{") else text for text in texts]

    @property
    def notices(self):
        texts = [str(message["content"]) for message in self.turn.messages if message["role"] == "user"]
        return [part for text in texts for part in text.split("[Retinue] Your background process ")[1:]]

    async def processes(self):
        return await self.client.items(self.session, "processes")

    async def has_no_processes(self):
        async with asyncio.timeout(20):
            while await self.processes():
                await asyncio.sleep(0.05)
