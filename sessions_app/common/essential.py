"""Threads and tasks that all users of a process depend on.

If one of them failed quietly, the process would look healthy and do only part of its job. So its failure
is logged and ends the process, which its supervisor then starts again.
"""

import asyncio
import logging
import os
import threading
from collections.abc import Callable, Coroutine
from typing import Any, NoReturn

logger = logging.getLogger(__name__)


def start_essential_thread(name: str, work: Callable[[], None]) -> threading.Thread:
    def run() -> None:
        try:
            work()
        except BaseException as error:
            _end_process(name, error)

    thread = threading.Thread(target=run, name=name, daemon=True)
    thread.start()
    return thread


def start_essential_task(name: str, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    def check(task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            _end_process(name, error)

    task = asyncio.create_task(work, name=name)
    task.add_done_callback(check)
    return task


def _end_process(name: str, error: BaseException) -> NoReturn:
    logger.critical("The %s failed, so this process is ending.", name, exc_info=error)
    os._exit(1)
