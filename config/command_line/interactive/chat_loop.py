"""Passes what is typed to a session, and the session's updates to the screen."""

import asyncio
import contextlib
import secrets
import time

from rich.console import RenderableType
from rich.text import Text

from config.command_line.frontend import wording
from config.command_line.frontend.conversation_state import OpenConversation, history_frames
from config.command_line.frontend.follower import Follower, Update
from config.command_line.frontend.launch import server_is_running
from config.command_line.slash import split_command
from config.command_line.terminal.questions import answer_prompt, question_text, read_decision
from sessions_app.actions import approvals, requests
from sessions_app.common.errors import NotFound, Rejected
from sessions_app.common.terminal_text import inert, one_line
from sessions_app.models import Approval, Session

from .chat_commands import CHAT_COMMANDS, LEAVING
from .chat_view import ChatView, dim, ending_lines, with_diff_colours
from .input_completer import InputCompleter
from .screen import ChatScreen

REPLAYED_MESSAGES = 100
SPINNER_SECONDS, SERVER_CHECK_SECONDS, SECOND_PRESS_SECONDS = 0.2, 5, 2


class Chat:
    def __init__(self, conversation: OpenConversation, first_message: str | None) -> None:
        self._conversation, self._runtime = conversation, conversation.runtime
        self._view = ChatView()
        summaries = {name: command.summary for name, command in CHAT_COMMANDS.items()}
        self._screen = ChatScreen(self, InputCompleter(self._runtime, summaries, self._shown_session))
        # What was entered, with the question that it answers. None asks to leave.
        self._entered: asyncio.Queue[tuple[str, Approval | None] | None] = asyncio.Queue()
        self._tasks = asyncio.TaskGroup()
        self._following: asyncio.Task[None] | None = None
        self._followed_id: int | None = None
        self._question: Approval | None = None
        self._answered: Approval | None = None  # which stays open until the next update
        self._typed_before_question = ""
        self._command = ""  # that is running
        self._server_is_away = False
        self._interrupted_at = 0.0
        if first_message:
            self.entered(first_message)

    async def run(self) -> None:
        self._screen.print([dim("/help lists the commands."), Text()])
        async with self._tasks:
            duties = (self._use_screen(), self._take_input(), self._animate(), self._watch_server())
            tasks = [self._tasks.create_task(duty) for duty in duties]
            await self._runtime.stopping.wait()
            for task in filter(None, (*tasks, self._following)):
                task.cancel()

    def entered(self, text: str) -> None:
        question = None if split_command(text) else self._question_answered_by(text)
        self._entered.put_nowait((text, question))
        self._answered = question or self._answered
        self._typed_before_question = ""

    def interrupted(self) -> None:
        if (session := self._shown_session()).is_active:
            self._tasks.create_task(self._runtime.call(requests.cancel, session))
        elif time.monotonic() < self._interrupted_at + SECOND_PRESS_SECONDS:
            self.leave()
        else:
            self._interrupted_at = time.monotonic()
            self._screen.print([dim("Ctrl-C again, or Ctrl-D, leaves.")])

    def leave(self) -> None:
        self._entered.put_nowait(None)  # what was entered before it is still sent

    def live(self, rows: int) -> RenderableType:
        return self._view.live(rows // 2)

    def prompt(self) -> str:
        question = self._question_answered_by(self._screen.typed)
        return answer_prompt(question) if question else "› "

    def status(self) -> str:
        session = self._shown_session()
        if self._server_is_away:
            return "No server is running, so the work waits. Start `retinue serve`, or resume without one."
        if self._command:
            return f"Running /{self._command}"
        if not session.pk:
            return one_line(f"New session in {session.workspace}")
        facts = [session.model, session.effort, session.permission_level, wording.spending(session)]
        return one_line(" · ".join([f"Session {session.pk}", *filter(None, facts)]))

    def _question_answered_by(self, text: str) -> Approval | None:
        """The question on show, unless it has its answer or the text was begun before it came."""
        is_message = self._typed_before_question and text.startswith(self._typed_before_question)
        return None if is_message or self._question == self._answered else self._question

    def _shown_session(self) -> Session:
        return (
            self._view.update.session if self._view.update else Session(workspace=self._conversation.folder)
        )

    async def _use_screen(self) -> None:
        with contextlib.suppress(EOFError):  # the terminal has closed
            await self._screen.run()
        self._runtime.stopping.set()

    async def _take_input(self) -> None:
        await self._follow_current(replay=True)
        while entry := await self._entered.get():
            text, question = entry
            command = split_command(text)
            if command and command[0] in LEAVING:
                break
            try:
                await (self._run_command(*command) if command else self._say(text, question))
            except Exception as error:  # even a fault must not end the chat, which may be running the work
                cause = str(error) if isinstance(error, Rejected) else f"Retinue failed at this: {error!r}"
                self._screen.print([Text(inert(cause), "red")])
                if not command:
                    self._screen.offer(text)
            await self._follow_current(replay=bool(command and command[0] == "resume"))
        self._runtime.stopping.set()

    async def _say(self, text: str, question: Approval | None) -> None:
        if question:
            _, approve, remember, reason = read_decision(question, text)
            await self._runtime.call(
                approvals.decide, question, self._runtime.user, approve, remember, reason
            )
            self._screen.print([dim(answer_prompt(question) + inert(text))])
        else:
            await self._runtime.call(self._conversation.send, text, secrets.token_hex(12))

    async def _run_command(self, name: str, argument: str) -> None:
        if name not in CHAT_COMMANDS:
            raise Rejected(f"There is no command /{name}. /help lists them.")
        self._command = name
        self._screen.print([Text(f"› /{name}", "bold")])  # an argument may hold a repository's password
        try:
            reply = await self._runtime.call_slow(CHAT_COMMANDS[name].run, self._conversation, argument)
        finally:
            self._command = ""
        self._screen.print([with_diff_colours(reply.text), Text()] if reply.text else [])
        self._screen.offer(reply.draft)

    async def _follow_current(self, replay: bool) -> None:
        """Follow the conversation's session, if that has changed. Without `replay` it is a new one."""
        if self._conversation.session_id == self._followed_id:
            return
        if self._following:
            self._following.cancel()
        self._view, self._question, self._followed_id = ChatView(), None, self._conversation.session_id
        if self._followed_id:
            session = await self._runtime.call(self._conversation.ready_session)
            if replay:
                await self._replay(session)
            else:
                session.seq = 0
            self._following = self._tasks.create_task(self._follow(session))

    async def _replay(self, session: Session) -> None:
        frames = await self._runtime.call(history_frames, session, REPLAYED_MESSAGES)
        cut = f" Its last {REPLAYED_MESSAGES} messages follow." * (len(frames) == REPLAYED_MESSAGES)
        heading = dim(one_line(f"Session {session.pk}, {session.title}, in {session.workspace}.{cut}", 500))
        self._screen.print([heading, Text(), *self._view.of_frames(frames), *ending_lines(session)])

    async def _follow(self, session: Session) -> None:
        follower = Follower(session)
        try:
            async with follower.following():
                async for update in follower.updates():
                    self._screen.print([*self._view.take(update), *self._ask(update)])
        except (NotFound, ConnectionError) as error:
            self._conversation.switch_to(None)
            self._view, self._question, self._followed_id = ChatView(), None, None
            self._screen.print([Text(f"{error} The next message starts a new session.", "red")])

    def _ask(self, update: Update) -> list[Text]:
        """Put the oldest open question, unless it is on show already."""
        if self._question in update.questions:
            return []
        self._question = next(iter(update.questions), None)
        self._typed_before_question = self._screen.typed
        return [with_diff_colours(question_text(self._question))] if self._question else []

    async def _animate(self) -> None:
        while True:
            await asyncio.sleep(SPINNER_SECONDS)
            if self._shown_session().is_active:
                self._screen.redraw()

    async def _watch_server(self) -> None:
        while not self._runtime.worker_name:
            await asyncio.sleep(SERVER_CHECK_SECONDS)
            self._server_is_away = not await asyncio.to_thread(server_is_running)
