"""Holds the runs of one worker process, all on one event loop."""

import asyncio
import contextlib
import logging
from collections.abc import Callable, Iterable
from contextvars import ContextVar

from sessions_app.actions.claims import claim, fail_claimed, release
from sessions_app.agent.run import Run
from sessions_app.agent.services import Services
from sessions_app.agent.start import Start, starts
from sessions_app.common.errors import Superseded
from sessions_app.common.time_shares import TimeShares, spend_from
from sessions_app.store.tx import Tx

from .publisher import Publisher
from .writer import Writer

logger = logging.getLogger(__name__)
current: ContextVar["Host"] = ContextVar("host")
MAIN_START_SECONDS = 0.005  # about what a main session's briefing and history take on the event loop
PAUSE_PER_RUN, LONGEST_PAUSE, RUNS_WITHOUT_PAUSE = 0.0001, 0.01, 16


async def activate(session_id: int, root_id: int) -> None:
    """The RQ job. It says only "look at this session", so a duplicate is harmless."""
    await current.get().activate(session_id, root_id)


class Host:
    def __init__(self, name: str, start_job: Callable[[int], None]) -> None:
        self.name, self._start_job = name, start_job
        self.publisher = Publisher()
        self.writer = Writer(self.publisher.send, self._pause, self._claim_woken_parents)
        self.services = Services(self.writer.submit, self.publisher.send)
        self.runs: dict[int, tuple[Run, asyncio.Task[None]]] = {}
        self.stopping = False
        self._time_shares = TimeShares()
        self._look_again: dict[int, bool] = {}  # for each session with a job: whether another job came since
        self._wanted: dict[int, int] = {}  # the sessions that the next commit will claim, with their roots
        self._kept: dict[int, Start] = {}  # parents that were claimed in the commit that woke them
        self._unattended: set[tuple[int, int]] = set()
        self._claiming: asyncio.Task[dict[int, Start]] | None = None

    async def activate(self, session_id: int, root_id: int) -> None:
        if session_id in self._look_again:
            self._look_again[session_id] = True
            return
        self._look_again[session_id] = True
        try:
            while self._look_again[session_id] and not self.stopping:
                self._look_again[session_id] = False
                if (start := await self._claim(session_id, root_id)) and not self.stopping:
                    await self._hold(Run(self.services, start))
        finally:
            del self._look_again[session_id]

    @property
    def backlog(self) -> int:
        """How many runs wait only for this worker to get to them."""
        return self.writer.backlog + self.services.pacer.backlog

    async def claims_made(self) -> None:
        """Wait until the jobs started so far have their sessions."""
        await asyncio.sleep(0)
        if self._claiming:
            await asyncio.wait([self._claiming])

    def stop_run(self, session_id: int, epoch: int) -> None:
        if (held := self.runs.get(session_id)) and held[0].session.epoch == epoch:
            held[1].cancel()

    def resume_unattended_claims(self, held: dict[int, int]) -> None:
        """Start a job for each session that this worker holds but is not running. `held` has their epochs.

        A commit can claim a parent and land although the worker was told that it failed. No run is started
        then, and no sweep looks at a session that has a worker. A claim also has no job for a moment when its
        run ends just after `held` was read, so only one that has no job on two beats in a row is taken up.
        """
        unattended = {claim for claim in held.items() if claim[0] not in self._look_again}
        for session_id, _ in unattended & self._unattended:
            self._start_job(session_id)
        self._unattended = unattended

    def stop_runs(self, force: bool) -> None:
        """Stop taking work, and stop each run as soon as it is not in the middle of a command."""
        self.stopping = True
        for run, task in self.runs.values():
            run.effects.stop_after_current = True
            if force or not run.effects.is_underway:
                task.cancel()

    async def _claim(self, session_id: int, root_id: int) -> Start | None:
        if start := self._kept.pop(session_id, None):
            return start
        if not self._wanted:
            self._claiming = asyncio.create_task(self._claim_wanted())
        self._wanted[session_id] = root_id
        assert self._claiming
        return (await self._claiming).pop(session_id, None)

    async def _claim_wanted(self) -> dict[int, Start]:
        wanted, self._wanted = self._wanted, {}
        return await self.writer.submit([*wanted, *wanted.values()], lambda tx: self._start(tx, wanted), True)

    def _start(self, tx: Tx, session_ids: Iterable[int]) -> dict[int, Start]:
        return starts(claim(tx, self.name, session_ids), self.services.parked)

    def _claim_woken_parents(self, tx: Tx) -> Callable[[], None]:
        """Claim the parents that this commit wakes, which spares their jobs the trip through Redis."""
        jobs = {} if self.stopping else tx.outbox.jobs
        woken = [pk for pk, root_id in jobs.items() if pk == root_id and not tx.session(pk).worker]
        kept = self._start(tx, woken) if woken else {}
        for session_id in kept:
            del jobs[session_id]

        def run_them() -> None:
            for session_id, start in kept.items():
                if session_id not in self._look_again:  # or else its job claims it afresh
                    self._kept[session_id] = start
                self._start_job(session_id)

        return run_them

    async def _hold(self, run: Run) -> None:
        session_id = run.session.pk
        task = asyncio.create_task(self._work_in_users_time(run))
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
            await self.writer.submit(locks, lambda tx: fail_claimed(tx, run.session, cause), urgent=True)
        finally:
            del self.runs[session_id]

    async def _work_in_users_time(self, run: Run) -> None:
        spend_from(share := self._time_shares[run.session.user_id])
        is_main = run.session.pk == run.session.root_id
        share.charge(MAIN_START_SECONDS * is_main)
        await share.wait_for_time(urgent=is_main)
        await run.work()

    def _pause(self) -> float:
        """The seconds for which writes may gather. With many runs, a moment's wait saves most commits."""
        return (
            min(LONGEST_PAUSE, len(self.runs) * PAUSE_PER_RUN) if len(self.runs) > RUNS_WITHOUT_PAUSE else 0
        )
