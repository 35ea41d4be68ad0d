"""Keeps a worker's running commands and their rows in step, and publishes their output."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from typing import Any

from sessions_app.actions import command_hosts
from sessions_app.actions.command_hosts import CommandOwner
from sessions_app.common.essential import start_essential_task
from sessions_app.models.commands import Command
from sessions_app.store.database import Database
from sessions_app.store.outbox import Outbox
from sessions_app.store.tx import Tx
from sessions_app.workspace.sandbox.running_calls import REPORT_SECONDS, RunningCalls
from sessions_app.workspace.types.outcomes import CommandOrder, LiveOutput

from .drafts import Drafts

LAST_REPORT_SECONDS = 3


class CommandSupervisor:
    def __init__(
        self, submit: Callable[..., Awaitable[Any]], send: Callable[[Outbox], None], drafts: Drafts
    ) -> None:
        self._submit, self._send, self._drafts = submit, send, drafts
        self._running = RunningCalls()
        self._owners: dict[str, CommandOwner] = {}
        self._database = Database("commands")
        self._task: asyncio.Task[None] | None = None

    def attend(self, key: str, owner: CommandOwner) -> AbstractContextManager[None]:
        """Watch the command that is run within this block. Its row must have been committed."""

        def publish(output: LiveOutput) -> None:
            if self._drafts.is_watched(owner.session_id):
                outbox = Outbox()
                outbox.messages.append(command_hosts.output_message(owner, output))
                self._send(outbox)

        self._owners[key] = owner
        if self._task is None or self._task.done():
            self._task = start_essential_task("supervisor of commands", self._supervise())
        return self._running.attend(key, publish)

    async def stop(self) -> None:
        """Kill the background processes, and save that while the worker's writer still runs."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LAST_REPORT_SECONDS):
                await self._running.stop_processes("Retinue was stopped or restarted")
                if self._task:
                    self._running.report_due.set()
                    await self._task
        self._database.close()

    async def _supervise(self) -> None:
        while self._owners:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(REPORT_SECONDS):
                    await self._running.report_due.wait()
            await self._save_reports()
            self._owners = {key: owner for key, owner in self._owners.items() if key in self._running.calls}
            if keys := list(self._owners):
                self._running.obey(keys, await self._database.run(_orders, keys))

    async def _save_reports(self) -> None:
        reports = [(self._owners[report["key"]], report) for report in self._running.take_reports()]
        locks = [pk for owner, report in reports if command_hosts.needs_lock(report) for pk in owner[:2]]

        def save(tx: Tx) -> None:
            for owner, report in reports:
                command_hosts.save_report(tx, owner, report)

        if reports:
            await self._submit(tuple(locks), save, bool(locks))


def _orders(keys: list[str]) -> list[CommandOrder]:
    return command_hosts.orders_for(Command.objects.filter(key__in=keys))
