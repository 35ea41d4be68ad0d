"""Follows one session as it works, for `run`, `chat` and `acp` alike."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass

from sessions_app.common.errors import NotFound, TooMany
from sessions_app.common.strings import Json
from sessions_app.models import ENDED, Approval, Session
from sessions_app.sockets.base import reader
from sessions_app.store.rows import table

from .frame_feed import FrameFeed
from .task_board import TaskBoard, TaskNews

IDLE_SECONDS = 1  # the longest time between two updates
GATHER_SECONDS = 0.05  # between two readings of the rows, unless the session's own status changes
GATHER_TASKS_SECONDS = 0.25  # the same, while the only news is of subagents or of saved replies
STREAMED = frozenset({"content_delta", "thinking_delta", "command_output"})
STARTS_A_CHILD = frozenset({"subagent_session_created", "workflow_created"})


@dataclass
class Update:
    session: Session  # all its stored frames up to its `seq` are in this update or an earlier one
    frames: list[Json]
    tasks: TaskNews
    questions: list[Approval]  # all that are open


class Follower:
    """Gives what happens after `session.seq`. With `whole_family`, its subagents' frames come too."""

    def __init__(self, session: Session, *, whole_family: bool = False) -> None:
        self._session, self._whole_family = session, whole_family
        self._feed, self._board = FrameFeed(session.user_id), TaskBoard(session.pk)
        self._given = {session.pk: session.seq}  # the last `seq` of each session that is followed

    @contextlib.asynccontextmanager
    async def following(self) -> AsyncIterator[None]:
        async with self._feed.opened():
            await reader.run(self._board.start)
            if self._whole_family:
                self._given |= await reader.run(self._last_seqs_of_children)
            async with self._feed.turn:
                await self._feed.subscribe(self._session.pk, self._session.seq)
            yield

    def wake(self) -> None:
        """Have the next update come at once."""
        self._feed.arrived.set()

    async def updates(self) -> AsyncIterator[Update]:
        """Give an update whenever frames arrive, and once a second. Raises NotFound if it is deleted."""
        update, read_at = await self._read([]), time.monotonic()
        while True:
            yield update
            frames, age = await self._next_frames(IDLE_SECONDS), time.monotonic() - read_at
            if frames and age < IDLE_SECONDS and all(frame["type"] in STREAMED for frame in frames):
                tasks = TaskNews(running=update.tasks.running)
                update = Update(update.session, self._wanted(frames), tasks, update.questions)
                continue
            latest = frames
            while latest and not any(map(self._is_own_status, latest)):
                if (left := read_at + self._seconds_to_gather(frames) - time.monotonic()) <= 0:
                    break
                latest = await self._next_frames(left)
                frames = [*frames, *latest]
            update, read_at = await self._read(frames), time.monotonic()

    async def _next_frames(self, seconds: float) -> list[Json]:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._feed.arrived.wait()
        return self._feed.take()

    async def _read(self, frames: list[Json]) -> Update:
        pk = self._session.pk
        if not (found := await reader.run(table(Session).select, "id", [pk])):
            raise NotFound("The session was deleted.")
        session: Session = found[0]
        await self._feed.catch_up_all({pk: session.seq})
        frames += self._feed.take()
        if any(frame["sessionId"] == pk and frame.get("seq", 0) > session.seq for frame in frames):
            self.wake()  # the row is already out of date
        self._board.notice(frames)
        frames = self._wanted(frames)
        if self._whole_family:
            frames = await self._with_children(frames, session)
        tasks, questions = await reader.run(self._read_rows, session)
        return Update(session, frames, tasks, questions)

    def _read_rows(self, session: Session) -> tuple[TaskNews, list[Approval]]:
        questions = Approval.objects.questions(session).prefetch_related("session")
        return self._board.read(everything=not session.is_active), list(questions)

    def _seconds_to_gather(self, frames: list[Json]) -> float:
        can_wait = all(
            frame["type"].startswith("subagent_")
            or frame["type"] == "assistant_message_saved"
            or (frame["type"] == "session_status" and not self._is_own_status(frame))
            for frame in frames
        )
        return GATHER_TASKS_SECONDS if can_wait else GATHER_SECONDS

    def _is_own_status(self, frame: Json) -> bool:
        return frame["sessionId"] == self._session.pk and frame["type"] == "session_status"

    def _wanted(self, frames: list[Json]) -> list[Json]:
        """Leave out other sessions' frames, and any that came early as news for all of a user's sockets."""
        wanted = []
        for frame in frames:
            pk, seq = frame["sessionId"], frame.get("seq")
            if pk in self._given and seq in (None, self._given[pk] + 1) and frame["type"] != "subscribed":
                self._given[pk] = seq or self._given[pk]
                wanted.append(frame)
        return wanted

    async def _with_children(self, frames: list[Json], session: Session) -> list[Json]:
        """Subscribe to the children that have started, and at the end add all that they have left."""
        async with self._feed.turn:
            for frame in frames:
                if frame["type"] in STARTS_A_CHILD:
                    child = frame["data"]["childSessionId"]
                    with contextlib.suppress(TooMany, NotFound):  # its stored frames then come at the end
                        await self._feed.subscribe(child, self._given.setdefault(child, 0))
            if session.is_active:
                return frames
            for child, last in (await reader.run(self._last_seqs_of_children)).items():
                given = self._given.setdefault(child, 0)
                if last > given:
                    await self._feed.unsubscribe(child)
                    with contextlib.suppress(NotFound):
                        await self._feed.subscribe(child, given)
                await self._feed.unsubscribe(child)
        # The status that ends the session comes last, as a reader may stop there.
        ends = [frame for frame in frames if self._is_own_status(frame) and frame["data"]["phase"] in ENDED]
        split = frames.index(ends[-1]) if ends else len(frames)
        return [*frames[:split], *self._wanted(self._feed.take()), *frames[split:]]

    def _last_seqs_of_children(self) -> dict[int, int]:
        children = Session.objects.filter(parent_id=self._session.pk, type="SUBAGENT")
        return dict(children.values_list("id", "seq"))
