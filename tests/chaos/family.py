"""One main session and its subagents, as a user starts and follows them."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from .clients import PATIENCE
from .model import NOTE, Plan


@dataclass
class Family:
    name: str
    plan: Plan
    session: int = 0
    feeds: dict = field(default_factory=dict)  # of the parent and its first child, by session
    # The rest is gathered when all is over.
    executions: list = field(default_factory=list)
    messages: dict = field(default_factory=dict)  # by followed session
    lines: list = field(default_factory=list)  # that its commands wrote

    def workspace(self, cluster):
        return cluster.folder / "workspaces" / self.name

    async def live(self, cluster, client, cancel=False):
        """Returns when the client has seen it end, or has lost patience."""
        folder = self.workspace(cluster)
        folder.mkdir(parents=True)
        (folder / "note.txt").write_text("alpha\n")
        # With no prompt, as only a message can be sent again safely.
        self.session = (await client.call("POST", "/sessions", workspace=str(folder)))["id"]
        feed = self.feeds[self.session] = await client.follow(self.session)
        path = f"/sessions/{self.session}"
        await client.call("POST", f"{path}/messages", content=f"[[lead:{self.name}]]", event_id="prompt")
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                await _until(lambda: feed.of("subagent_session_created"))
                child = feed.of("subagent_session_created")[0]["childSessionId"]
                self.feeds[child] = await client.follow(child)
                if cancel:
                    await client.call("POST", f"{path}/cancel")
                elif self.plan.interrupted:
                    await client.call("POST", f"{path}/messages", content=NOTE, event_id="note")
                    await _until(lambda: any(said["content"] == NOTE for said in feed.of("message_saved")))
                await _until(lambda: self._has_ended(child))
        for session in self.feeds:
            await client.unfollow(session)

    def _has_ended(self, child):
        parent, ended = self.feeds[self.session], ("COMPLETED", "FAILED", "CANCELLED")
        tasks = [each for each in parent.of("subagent_session_created") if each["childSessionId"] == child]
        ends = [status for status in self.feeds[child].of("session_status") if status["phase"] in ended]
        return parent.phase in ended and len(ends) >= len(tasks)

    async def gather(self, cluster, client):
        self.executions = await client.items(self.session, "subagents")
        self.messages = {session: await client.items(session, "messages") for session in self.feeds}
        log = self.workspace(cluster) / "log.txt"
        self.lines = log.read_text().split() if log.exists() else []


async def _until(check):
    while not check():
        await asyncio.sleep(0.1)
