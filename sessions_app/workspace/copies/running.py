"""Running the blocking steps on copies in threads of their own, away from the workspace's lock."""

import asyncio
from collections.abc import Callable
from typing import TypeVar
from weakref import WeakKeyDictionary

from sessions_app.workspace.tracking.store import Store
from sessions_app.workspace.tracking.workspace import Workspace, checked

from .handles import Copy

T = TypeVar("T")
THREADS_FOR_ONE_WORKSPACE = 4

_turns: WeakKeyDictionary[Workspace, asyncio.Semaphore] = WeakKeyDictionary()


def copy_of(workspace: Workspace, name: str) -> Copy:
    loop = asyncio.get_running_loop()

    def with_store(action: Callable[[Store], T], /) -> T:
        return asyncio.run_coroutine_threadsafe(workspace.locked(action), loop).result()

    return Copy(workspace.folder, workspace.home, checked(name), with_store)


async def in_thread(workspace: Workspace, step: Callable[[], T]) -> T:
    """Once begun, a step runs to its end, even if its caller is cancelled."""
    async with _turns.setdefault(workspace, asyncio.Semaphore(THREADS_FOR_ONE_WORKSPACE)):
        return await workspace.unlocked(step)
