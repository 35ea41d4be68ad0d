"""Hears the channel layer's groups for a whole process, over one connection that reconnects.

The layer's own receiving polls ten times a second, logs a traceback each second that Redis is away,
and decodes a message once for each receiver, into a queue with no bound.
"""

import asyncio
import contextlib
import logging
from collections.abc import Callable
from functools import cache

from django.conf import settings
from redis import RedisError
from redis.asyncio import ConnectionPool
from redis.asyncio.connection import AbstractConnection

from sessions_app.common.essential import start_essential_task
from sessions_app.common.strings import Json

from .layer import layer

logger = logging.getLogger(__name__)
RECONNECT_SECONDS = 0.25
QUIET_SECONDS = 15  # after which a ping must show that the connection is alive
# Given the group, the message, which all receivers share, and its size in bytes. It must not block.
Receiver = Callable[[str, Json, int], None]
# Receivers get this once every process has had time to come back after an outage.
REJOINED = {"type": "rejoined"}


class Listener:
    def __init__(self) -> None:
        self._groups: dict[str, set[Receiver]] = {}
        self._connection: AbstractConnection | None = None
        self._task: asyncio.Task[None] | None = None
        self._away = False

    async def join(self, group: str, receiver: Receiver) -> None:
        """Give the group's messages to `receiver`. While Redis is away, that begins when it is back."""
        if self._task is None or self._task.done():
            self._task = start_essential_task("Redis listener", self._keep_listening())
        receivers = self._groups.setdefault(group, set())
        is_first = not receivers
        receivers.add(receiver)
        if is_first:
            await self._send_command("SUBSCRIBE", group)

    async def leave(self, group: str, receiver: Receiver) -> None:
        receivers = self._groups.get(group, set())
        receivers.discard(receiver)
        if not receivers and self._groups.pop(group, None) is not None:
            await self._send_command("UNSUBSCRIBE", group)

    async def _send_command(self, command: str, *groups: str) -> None:
        if groups and self._connection and self._connection.is_connected:
            with contextlib.suppress(RedisError):  # on reconnecting, all groups are joined anew
                await self._connection.send_command(command, *(layer().group_prefix + g for g in groups))

    async def _keep_listening(self) -> None:
        pool = ConnectionPool.from_url(settings.REDIS_URL, protocol=2)
        while True:
            connection = pool.make_connection()
            try:
                await connection.connect()
                self._connection = connection
                await self._send_command("SUBSCRIBE", *self._groups)
                await self._listen(connection)
            except (RedisError, OSError) as error:
                if not self._away:
                    logger.warning("Redis is away, so news will come from the database: %s", error)
                self._away = True
            finally:
                self._connection = None
                await connection.disconnect(nowait=True)
            await asyncio.sleep(RECONNECT_SECONDS)

    async def _listen(self, connection: AbstractConnection) -> None:
        prefix, pinged = len(layer().group_prefix), False
        while connection.is_connected:
            reply = await connection.read_response(timeout=QUIET_SECONDS)
            if reply is None:
                if pinged:
                    raise TimeoutError("it does not answer")
                await connection.send_command("PING")
            elif self._away:
                self._away = False
                logger.info("Redis is back.")
                asyncio.get_running_loop().call_later(3 * RECONNECT_SECONDS, self._announce_return)
            pinged = reply is None
            if reply and reply[0] == b"message":
                try:
                    group, message = reply[1][prefix:].decode(), layer().deserialize(reply[2])
                except (ValueError, TypeError) as error:
                    logger.error("A message in Redis is not one of Retinue's: %r", error)
                else:
                    self.deliver(group, message, len(reply[2]))

    def deliver(self, group: str, message: Json, size: int) -> None:
        """Give a message to each receiver of its group. One that fails does not keep it from the rest."""
        for receiver in self._groups.get(group, ()):
            try:
                receiver(group, message, size)
            except Exception:
                logger.exception("A message to the group %s could not be handled.", group)

    def receivers_of(self, group: str) -> int:
        return len(self._groups.get(group, ()))

    def _announce_return(self) -> None:
        once_each = {receiver: group for group, receivers in self._groups.items() for receiver in receivers}
        for receiver, group in once_each.items():
            receiver(group, REJOINED, 0)


@cache
def _listener_of(loop: asyncio.AbstractEventLoop) -> Listener:
    return Listener()


def listener() -> Listener:
    return _listener_of(asyncio.get_running_loop())
