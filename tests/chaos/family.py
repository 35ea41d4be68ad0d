"""One main session and its subagents, as a user starts and follows them."""

import asyncio
import contextlib
from dataclasses import dataclass, field

from tests.support.scenarios import by_hand, commit_all

from .clients import PATIENCE
from .model import NOTE, Plan
from .work import SLOTS


@dataclass
class Family:
    name: str
    plan: Plan
    is_local: bool = False
    session: int = 0
    feeds: dict = field(default_factory=dict)  # of the parent and its first child or workflow, by session
    # The rest is gathered when all is over.
    executions: list = field(default_factory=list)
    messages: dict = field(default_factory=dict)  # by followed session
    lines: list = field(default_factory=list)  # that its commands wrote
    workflows: list = field(default_factory=list)
    slots: str = ""  # the file into which its private copies were merged
    branches: list = field(default_factory=list)  # that Retinue has left in its repository

    def workspace(self, cluster):
        return cluster.folder / "workspaces" / self.name

    async def live(self, cluster, client, cancel=False):
        """Return whether the client saw it end before it lost patience. The client goes on following it."""
        folder = self.workspace(cluster)
        folder.mkdir(parents=True)
        (folder / "note.txt").write_text("alpha\n")
        if self.plan.isolated:
            (folder / SLOTS).write_text("".join(f"slot({name})\n\n\n" for name in self.plan.isolated))
            await asyncio.to_thread(commit_all, folder)
        # With no prompt, as only a message can be sent again safely.
        place = {"workspace": str(folder), "execution_mode": "LOCAL" if self.is_local else "CLOUD"}
        self.session = (await client.call("POST", "/sessions", **place))["id"]
        feed = self.feeds[self.session] = await client.follow(self.session)
        path = f"/sessions/{self.session}"
        await client.call("POST", f"{path}/messages", content=f"[[lead:{self.name}]]", event_id="prompt")
        has_ended = False
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(PATIENCE):
                await _until(lambda: feed.of(self._first_news))
                child = feed.of(self._first_news)[0]["childSessionId"]
                self.feeds[child] = await client.follow(child)
                if cancel:
                    await client.call("POST", f"{path}/cancel")
                elif self.plan.interrupted:
                    await client.call("POST", f"{path}/messages", content=NOTE, event_id="note")
                    await _until(lambda: any(said["content"] == NOTE for said in feed.of("message_saved")))
                await _until(lambda: self._has_ended(child))
                has_ended = True
        return has_ended

    @property
    def _first_news(self):
        return "workflow_created" if self.plan.style == "workflow" else "subagent_session_created"

    def _has_ended(self, child):
        parent, ended = self.feeds[self.session], ("COMPLETED", "FAILED", "CANCELLED")
        tasks = [each for each in parent.of(self._first_news) if each["childSessionId"] == child]
        ends = [status for status in self.feeds[child].of("session_status") if status["phase"] in ended]
        return parent.phase in ended and len(ends) >= len(tasks)

    async def wait_for_frames(self, last_seqs):
        await _until(lambda: all(len(feed.frames) >= last_seqs[pk] for pk, feed in self.feeds.items()))

    async def gather(self, cluster, client):
        self.executions = await client.items(self.session, "subagents")
        self.messages = {session: await client.items(session, "messages") for session in self.feeds}
        folder = self.workspace(cluster)
        self.lines = [line for log in folder.glob("log*.txt") for line in log.read_text().split()]
        if self.plan.style == "workflow":
            self.workflows = await client.items(self.session, "workflows")
        if self.plan.isolated:
            self.slots = (folder / SLOTS).read_text()
            self.branches = by_hand("git branch --list 'retinue/*'", folder).split()


async def _until(check):
    while not check():
        await asyncio.sleep(0.1)
