"""Reads and parses a user's set-up files in turns, so that a slow one holds up only its own user."""

import asyncio
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakValueDictionary

from django.contrib.auth import get_user_model

from sessions_app.common.user_threads import on_user_thread
from sessions_app.models import Session
from sessions_app.workspace.operations import surveying
from sessions_app.workspace.types.survey import NestedInstructions, Survey

from .services import Services
from .workspace_client import WorkspaceClient

T = TypeVar("T")
AT_ONCE_FOR_EACH_USER = 2

_turns: WeakValueDictionary[int, asyncio.Semaphore] = WeakValueDictionary()


async def parse_for(session: Session, function: Callable[..., T], *args: object) -> T:
    """Run a function whose work depends on a user's files, off the event loop."""
    async with _turn_of(session):
        return await on_user_thread(function, *args)


class SetupReader:
    """Asks one session's workspace for its set-up. Each `key` is as for `WorkspaceClient.perform`."""

    def __init__(self, services: Services, session: Session, workspace: WorkspaceClient) -> None:
        self._services, self._session, self._workspace = services, session, workspace

    async def survey(self, key: str, with_status: bool = False, paths: list[str] | None = None) -> Survey:
        personal = await self._may_read_home()
        async with _turn_of(self._session):
            return await self._workspace.perform(
                key, surveying.survey, personal=personal, with_status=with_status, paths=paths
            )

    async def instructions_for(self, key: str, paths: list[str]) -> NestedInstructions:
        personal = await self._may_read_home()
        async with _turn_of(self._session):
            return await self._workspace.perform(
                key, surveying.instructions_for, paths=paths, personal=personal, copy=self._session.copy
            )

    async def _may_read_home(self) -> bool:
        """Whether the home folder beside the files is the user's: their runner's, or an admin's server's."""
        return self._workspace.is_remote or await self._services.shared(_is_admin, self._session.user_id)


def _turn_of(session: Session) -> asyncio.Semaphore:
    return _turns.setdefault(session.user_id, asyncio.Semaphore(AT_ONCE_FOR_EACH_USER))


def _is_admin(user_id: int) -> bool:
    return get_user_model().objects.filter(pk=user_id, is_staff=True).exists()
