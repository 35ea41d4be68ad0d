"""Using the database from an event loop, through any outage."""

import asyncio
import errno
import logging
import sqlite3
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from django import db

logger = logging.getLogger(__name__)
T = TypeVar("T")
RETRY_SECONDS = 0.25
_SQLITE_STATEMENT_FAULTS = (sqlite3.SQLITE_ERROR, sqlite3.SQLITE_TOOBIG)
# Data, constraints, syntax and limits. The rest is about the server: connections, locks, room.
_POSTGRES_STATEMENT_FAULTS = ("22", "23", "42", "54")


def is_outage(error: BaseException) -> bool:
    """Whether the same steps may succeed later."""
    if not isinstance(error, db.OperationalError | db.InterfaceError | db.InternalError):
        return _is_full_disk(error)
    cause = error.__cause__
    if code := getattr(cause, "sqlite_errorcode", None):
        return code & 0xFF not in _SQLITE_STATEMENT_FAULTS
    return not (getattr(cause, "sqlstate", None) or "").startswith(_POSTGRES_STATEMENT_FAULTS)


class Database:
    """Runs database functions for an event loop, on one thread with one connection."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._thread = ThreadPoolExecutor(1, name)

    async def run(self, function: Callable[..., T], *args: Any) -> T:
        """Call `function` until it gets through, so it must be safe to repeat."""
        reported = False
        while True:
            try:
                return await asyncio.get_running_loop().run_in_executor(
                    self._thread, _attempt, function, args
                )
            except db.Error as error:
                if not is_outage(error):
                    raise
                if not reported:
                    logger.warning("The %s thread is waiting for the database: %s", self.name, error)
                reported = True
            await asyncio.sleep(RETRY_SECONDS)

    def close(self) -> None:
        self._thread.submit(db.connections.close_all)
        self._thread.shutdown(wait=False)


def _attempt(function: Callable[..., T], args: tuple[Any, ...]) -> T:
    try:
        return function(*args)
    except db.Error as error:
        if is_outage(error):
            db.connection.close()
        raise


def _is_full_disk(error: BaseException) -> bool:
    cause = error.__cause__ or error
    return (
        getattr(cause, "errno", 0) in (errno.ENOSPC, errno.EDQUOT)
        or getattr(cause, "sqlite_errorcode", 0) in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_SHMSIZE)
        or getattr(cause, "sqlstate", "") == "53100"
    )


def explain_outage(error: BaseException) -> str:
    """Describe an outage for users, who should not see the database's address."""
    if _is_full_disk(error):
        return "The server's disk is full, so nothing was saved. Try again once there is room."
    return "The database is not available just now. Try again shortly."
