"""A run's only way to write: in order, and but for charges, only while its claim stands."""

import time
from collections.abc import Callable
from typing import Any, TypeVar

from sessions_app.actions.claims import fenced
from sessions_app.common.errors import Superseded
from sessions_app.models import Message, Session, Wait
from sessions_app.store.tx import Tx

from .services import Submit

T = TypeVar("T")
CLAIM_TRUSTED_SECONDS = 3  # well inside a lease
Step = tuple[Callable[..., Any], tuple[Any, ...]]


class Waiting(Exception):
    """The run cannot go on yet. It parks, and starts again from what is saved."""

    def __init__(self, reason: Wait) -> None:
        self.reason = reason


class Journal:
    """Saves one run's actions. Each takes the transaction, the locked session and its own arguments.

    Messages that an action returns in a list have entered the model's history, and go to `on_saved`.
    """

    def __init__(self, submit: Submit, session: Session) -> None:
        self.on_saved: Callable[[list[Message]], None] = lambda messages: None
        self.seq, self.running_children = session.seq, session.running_children  # as of the last write
        self._submit, self._id, self._epoch = submit, session.pk, session.epoch
        self._locks, self._urgent = (session.root_id, session.pk), session.root_id == session.pk
        self._step = 0
        self._claimed_settings = self._settings = session.settings_version
        self._deferred: list[Step] = []

    def defer(self, action: Callable[..., Any], *args: Any) -> None:
        """Save it with the next write, so that a round of quick reads costs one commit."""
        self._deferred.append((action, args))

    @property
    def deferred_count(self) -> int:
        return len(self._deferred)

    async def flush(self) -> None:
        if self._deferred:
            await self._commit()

    async def write(self, action: Callable[..., T], *args: Any) -> T:
        self.defer(action, *args)
        return await self._commit()

    async def write_and_confirm_claim(self, action: Callable[..., T], *args: Any) -> T:
        """Write, and return only when no other worker can have taken the session over since.

        A worker can be frozen between its commit and its next step, for longer than its lease. So a write
        that took long is made again, which raises Superseded if the claim has gone meanwhile.
        It also raises that, with the action left undone, if the session's settings have changed.
        """

        def unless_settings_changed(tx: Tx, session: Session) -> Any:
            return action(tx, session, *args) if session.settings_version == self._claimed_settings else None

        while True:
            asked_at = time.monotonic()
            result = await self.write(unless_settings_changed)
            self.require_same_settings()
            if time.monotonic() - asked_at < CLAIM_TRUSTED_SECONDS:
                return result

    def require_same_settings(self) -> None:
        """Raise Superseded if the last write found a new model, effort or level. The next run has it."""
        if self._settings != self._claimed_settings:
            raise Superseded

    def write_without_claim(self, action: Callable[[Tx], None]) -> None:
        """Queue an action behind the writes made so far. It is saved even if the run is stopped meanwhile."""
        self._submit(self._locks, action, self._urgent)

    async def _commit(self) -> Any:
        steps, step = self._deferred, self._step
        self._deferred, self._step = [], step + 1

        def apply(tx: Tx) -> tuple[list[Any], int, int, int]:
            session = fenced(tx, self._id, self._epoch, step)
            return (
                [action(tx, session, *args) for action, args in steps],
                session.seq,
                session.running_children,
                session.settings_version,
            )

        saved = await self._submit(self._locks, apply, self._urgent)
        results, self.seq, self.running_children, self._settings = saved
        for result in results:
            if isinstance(result, list):
                self.on_saved(result)
        return results[-1]
