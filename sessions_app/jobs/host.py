"""Holds the runs of one worker process, all on one event loop."""

import asyncio
import contextlib
import logging
from contextvars import ContextVar

from sessions_app.actions.claims import Claim, abandon, claim, release
from sessions_app.agent.run import Run
from sessions_app.agent.services import Services
from sessions_app.errors import Superseded

from .publisher import Publisher
from .writer import Writer

logger = logging.getLogger(__name__)
current: ContextVar["Host"] = ContextVar("host")
PAUSE_PER_RUN, LONGEST_PAUSE, RUNS_WITHOUT_PAUSE = 0.0001, 0.01, 10


async def activate(session_id: int, root_id: int) -> None:
    """The RQ job. It says only "look at this session", so a duplicate is harmless."""
    await current.get().activate(session_id, root_id)


class Host:
    def __init__(self, name: str) -> None:
        self.name = name
        self.publisher = Publisher()
        self.writer = Writer(self.publisher.send, self._pause)
        self.services = Services(self.writer.submit, self.publisher.send)
        self.runs: dict[int, tuple[Run, asyncio.Task[None]]] = {}
        self.stopping = False
        self._look_again: dict[int, bool] = {}  # has every session with a job under way
        self._wanted: dict[int, int] = {}
        self._claiming: asyncio.Task[dict[int, Claim]] | None = None

    async def activate(self, session_id: int, root_id: int) -> None:
        if session_id in self._look_again:
            self._look_again[session_id] = True
            return
        self._look_again[session_id] = True
        try:
            while self._look_again[session_id] and not self.stopping:
                self._look_again[session_id] = False
                if (claimed := await self._claim(session_id, root_id)) and not self.stopping:
                    await self._hold(Run(self.services, claimed))
        finally:
            del self._look_again[session_id]

    async def claims_made(self) -> None:
        """Wait until the jobs started so far have their sessions."""
        await asyncio.sleep(0)
        if self._claiming:
            await asyncio.wait([self._claiming])

    def stop_run(self, session_id: int, epoch: int) -> None:
        if (held := self.runs.get(session_id)) and held[0].session.epoch == epoch:
            held[1].cancel()

    def hand_over(self, force: bool) -> None:
        """Stop taking work, and stop each run as soon as it is not in the middle of a command."""
        self.stopping = True
        for run, task in self.runs.values():
            run.handing_over = True
            if force or not run.in_effect:
                task.cancel()

    async def _claim(self, session_id: int, root_id: int) -> Claim | None:
        if not self._wanted:
            self._claiming = asyncio.create_task(self._claim_wanted())
        self._wanted[session_id] = root_id
        assert self._claiming
        return (await self._claiming).pop(session_id, None)

    async def _claim_wanted(self) -> dict[int, Claim]:
        wanted, self._wanted = self._wanted, {}
        locks = [*wanted, *wanted.values()]
        claims = await self.writer.submit(locks, lambda tx: claim(tx, self.name, wanted), urgent=True)
        return {claimed.session.pk: claimed for claimed in claims}

    async def _hold(self, run: Run) -> None:
        session_id = run.session.pk
        task = asyncio.create_task(run.work())
        self.runs[session_id] = run, task
        try:
            await task
        except Superseded:
            self._look_again[session_id] = True
        except asyncio.CancelledError:
            if self.stopping:
                with contextlib.suppress(Superseded):
                    await run.journal.write(release)
        except Exception as error:
            logger.exception("Session %s met a fault in Retinue", session_id)
            cause = (
                f"Retinue met an internal error ({type(error).__name__}). The server's log has the details."
            )
            locks = [run.session.root_id, session_id]
            await self.writer.submit(locks, lambda tx: abandon(tx, run.session, cause), urgent=True)
        finally:
            del self.runs[session_id]

    def _pause(self) -> float:
        """With many runs, a moment's wait makes for far fewer commits."""
        return (
            min(LONGEST_PAUSE, len(self.runs) * PAUSE_PER_RUN) if len(self.runs) > RUNS_WITHOUT_PAUSE else 0
        )
