"""One session that an editor has open: its updates, whoever causes them, and its prompt turns."""

import asyncio
import secrets
from collections.abc import Callable, Sequence
from typing import Any, cast

from acp import Client, RequestError

from config.command_line.frontend.conversation_state import OpenConversation, history_frames
from config.command_line.frontend.follower import Follower
from config.command_line.slash import COMMANDS, split_command
from sessions_app.actions import requests
from sessions_app.actions.attachments import Upload
from sessions_app.common.errors import Conflict, Rejected
from sessions_app.common.strings import Json
from sessions_app.models import Phase, Session

from .call_cards import fenced
from .editor_input import message_from
from .permission_requests import PermissionRequests
from .translation import Translator, notice

INTERNAL_ERROR = -32603  # JSON-RPC's


class EditorSession:
    def __init__(self, editor: Client, conversation: OpenConversation, session: Session) -> None:
        self.conversation = conversation
        self._editor, self._runtime = editor, conversation.runtime
        self._shown = session  # as of the last update that the editor has been sent
        self._follower, self._translator = Follower(session), Translator(self._runtime, session)
        self._permissions = PermissionRequests(self._runtime, editor, self.send)
        self._progress = asyncio.Condition()  # held while an update is sent, and notified after it
        self._following: asyncio.Task[None] | None = None
        self._fault: Exception | None = None
        self._cancels = 0

    async def send(self, update: Json) -> None:
        await self._editor.session_update(session_id=str(self._shown.pk), update=cast(Any, update))

    async def replay(self) -> None:
        frames = await self._runtime.call(history_frames, self._shown)
        async for update in self._translator.of_frames(self._shown, frames):
            await self.send(update)

    def start(self) -> None:
        self._following = asyncio.create_task(self._follow())

    async def close(self) -> None:
        self._permissions.close()
        if self._following:
            self._following.cancel()
            await asyncio.wait([self._following])
        await self._fail(Conflict("The session was loaded again, and its work goes on there."))

    async def cancel(self) -> None:
        self._cancels += 1
        await self._runtime.call(requests.cancel, self._shown)

    async def prompt(self, blocks: Sequence[Any]) -> str:
        """Send a message or run a command, and give the stop reason once the work has ended."""
        cancels = self._cancels
        text, uploads = message_from(blocks, self._shown.workspace)
        if (command := split_command(text)) and command[0] in COMMANDS:
            starts_work = await self._run_command(*command, uploads)
        else:
            starts_work = True
            async with self._progress:  # so that its frame is known as the editor's own when it comes
                sent = await self._runtime.call(self._send_message, text, uploads, secrets.token_hex(12))
                self._translator.own_messages.add(sent)
        if starts_work and self._cancels != cancels:  # the cancel may have come before there was work to stop
            await self.cancel()
        seq = (await self._runtime.call(self.conversation.session)).seq
        ended = await self._shown_when(
            lambda shown: shown.seq >= seq and not (starts_work and shown.is_active)
        )
        if self._cancels != cancels or (starts_work and ended.phase == Phase.CANCELLED):
            return "cancelled"
        if starts_work and ended.phase == Phase.FAILED:
            raise RequestError(INTERNAL_ERROR, ended.error)
        return "end_turn"

    def _send_message(self, text: str, uploads: list[Upload], event_id: str) -> int:
        return self.conversation.send(text, event_id, uploads).messages.get(event_id=event_id).pk

    async def _run_command(self, name: str, argument: str, uploads: list[Upload]) -> bool:
        self.conversation.attachments += uploads
        try:
            reply = await self._runtime.call_slow(COMMANDS[name].run, self.conversation, argument)
        except Rejected as error:
            await self.send(notice(fenced(str(error))))
            return False
        await self.send(notice(fenced(reply.text)))
        return reply.starts_work

    async def _shown_when(self, is_wanted: Callable[[Session], bool]) -> Session:
        async with self._progress:
            await self._progress.wait_for(lambda: self._fault or is_wanted(self._shown))
            if self._fault:
                raise self._fault
            return self._shown

    async def _follow(self) -> None:
        try:
            async with self._follower.following():
                await self.send(_available_commands())  # by now the editor has been told the session's id
                async for update in self._follower.updates():
                    async with self._progress:
                        async for each in self._translator.of_frames(update.session, update.frames):
                            await self.send(each)
                        for each in self._translator.of_tasks(update.tasks):
                            await self.send(each)
                        await self._permissions.keep_up(update.questions, self._translator.calls)
                        self._shown = update.session
                        self._progress.notify_all()
        except Exception as error:
            await self._fail(error)

    async def _fail(self, error: Exception) -> None:
        """Have each prompt that waits, or comes later, raise the error."""
        async with self._progress:
            self._fault = error
            self._progress.notify_all()


def _available_commands() -> Json:
    commands = [
        {"name": each.name, "description": each.summary, "input": {"hint": each.hint} if each.hint else None}
        for each in COMMANDS.values()
    ]
    return {"sessionUpdate": "available_commands_update", "availableCommands": commands}
