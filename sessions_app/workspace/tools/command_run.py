"""One command from the queue to its end, which may come long after the call that started it."""

import asyncio
import time
from contextlib import AsyncExitStack, ExitStack, suppress
from functools import partial

from sessions_app.common.user_threads import finish_on_user_thread
from sessions_app.workspace.copies import filling
from sessions_app.workspace.sandbox import bubblewrap
from sessions_app.workspace.sandbox.command_queue import Ticket, command_queue
from sessions_app.workspace.sandbox.localhost import localhost_at
from sessions_app.workspace.sandbox.output import LONGEST_LOG, CommandOutput
from sessions_app.workspace.sandbox.process_files import ProcessFiles, ProcessState
from sessions_app.workspace.sandbox.processes import TICK, Spawn, start_process
from sessions_app.workspace.sandbox.running_calls import current_call
from sessions_app.workspace.tracking.commands import TrackedCommand
from sessions_app.workspace.tracking.workspace import FAULTS
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import MOST_PLAIN_OUTPUT, Outcome, outcome, process_id_of

from .confinement import CommandLine, Confinement
from .handling import WorkspaceCall

MOST_OUTPUT = 2 << 30
CHANGES_SECONDS = 1
MOST_NOTES = 20
WAIT_WORTH_TELLING = 2  # seconds


class CommandRun:
    """It runs in `task`. With `background` it moves there by itself, as soon as its shell has started."""

    def __init__(self, call: WorkspaceCall, line: CommandLine, timeout: float, *, background: bool) -> None:
        self._call, self._line, self._timeout, self._wants_background = call, line, timeout, background
        self.running = current_call()
        self.files = ProcessFiles(call.family_folders, process_id_of(call.key))
        self.output = CommandOutput(self.files.log)
        self.in_background = asyncio.Event()
        self._state = ProcessState(author=call.author, size=0, tail="", notes=[])
        self._marker = ExitStack()
        self._has_started = False
        self._ticket: Ticket | None = None
        self._confinement: Confinement | None = None
        self.task = asyncio.create_task(self._run())

    @property
    def text_so_far(self) -> str:
        return self.output.text(self.files.log_shown_as(sandboxed=self._line.sandboxed))

    def move_to_background(self) -> None:
        self._marker.enter_context(self.files.alive(self._call.author, self._call.folder.copy))
        self.output.start_log()
        self._save_state()
        self.files.mark_read(self._call.author, self.output.size, 0)
        self.running.process = self.task
        self.in_background.set()
        if self._ticket:
            command_queue().stop_counting(self._ticket)

    async def _run(self) -> Outcome:
        call, line = self._call, self._line
        may_write = call.access != "READ_ONLY" or not line.sandboxed
        tracked = TrackedCommand(
            call.workspace, call.record, call.folder, sandboxed=line.sandboxed, may_write=may_write
        )
        result = outcome("Retinue stopped it.", failed=True)
        self._ticket = command_queue().join(call.caller["user_id"])
        try:
            await self._wait_in_queue(self._ticket)
            if call.folder.copy and (self._wants_background or not line.sandboxed):
                await finish_on_user_thread(partial(filling.fill, call.folder), may_skip=True)
            result = await tracked.run(partial(self._execute, tracked))
        except (WorkspaceError, *FAULTS) as error:
            result = outcome(call.workspace.explain(error), failed=True)
        finally:
            command_queue().leave(self._ticket)
            self.output.close()
            if self.in_background.is_set():
                ending = self._state.setdefault("ending", f"could not be run: {result['text'][:1000]}")
                self._save_state()
                self._marker.close()
                self.running.end(ending, result["changes"])
        return result

    async def _wait_in_queue(self, ticket: Ticket) -> None:
        began = time.monotonic()
        while not ticket.admitted.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(ticket.admitted.wait(), TICK)
            if cause := self._reason_to_stop():
                raise WorkspaceError(f"It never started, as {cause}.")
        if self.in_background.is_set():
            command_queue().stop_counting(ticket)
        if (waited := time.monotonic() - began) > WAIT_WORTH_TELLING:
            self._state["notes"].append(f"[It waited {waited:.0f} s to start, as the machine was busy.]")

    async def _execute(self, tracked: TrackedCommand, spawn: Spawn) -> Outcome:
        call, line = self._call, self._line
        async with AsyncExitStack() as stack:
            localhost = None
            if line.sandboxed and not line.machine_network:
                links = call.family_folders.localhost_links(call.folder.copy)
                localhost = await stack.enter_async_context(localhost_at(links, str(bubblewrap.program())))
            self._confinement = confinement = Confinement(call, line, localhost, tracked.has_witness)
            try:
                process = await start_process(partial(confinement.start, spawn, self._on_output))
                call.record.note_process(process.child.pid, process.stop_signal)
                stack.callback(asyncio.create_task(self._report_changes(tracked)).cancel)
                code = await process.finish(self._timeout, self._on_tick)
            finally:
                self._state["notes"] += await self._clear_up(tracked, confinement)
        result = self._describe(code, process.stopped)
        if confinement.proxy and (refused := confinement.proxy.refused_hosts):
            result["refused_hosts"] = refused
        if (
            call.wants_output
            and "exit_code" in result
            and (whole := self.output.whole(MOST_PLAIN_OUTPUT)) is not None
        ):
            result["output"] = whole
        return result

    async def _report_changes(self, tracked: TrackedCommand) -> None:
        """Keep the session's list of changes current while a watcher or a server goes on writing."""
        await self.in_background.wait()
        while True:
            await asyncio.sleep(CHANGES_SECONDS)
            with suppress(WorkspaceError, *FAULTS):  # the end of the command tries again
                self.running.add_changes(await tracked.changes_so_far())

    async def _clear_up(self, tracked: TrackedCommand, confinement: Confinement) -> list[str]:
        """Returns the notes for its agent."""
        git, of_git = confinement.git, ""
        try:
            if git.carried_files:
                of_git = await tracked.on_its_behalf(git.carried_files, git.finish)
            elif git.after_command:
                of_git = await finish_on_user_thread(git.finish)
        finally:
            notes = await confinement.finish()
        if self.output.is_logged:
            await finish_on_user_thread(self.files.remove_old_logs)
        return [note.strip() for note in (of_git, *notes) if note.strip()]

    def _describe(self, code: int, stopped: str) -> Outcome:
        text = self.text_so_far
        text += "\n" if text and not text.endswith("\n") else ""
        text += "".join(f"{note}\n" for note in self._state["notes"])
        if stopped:
            self._state["ending"] = f"was killed, as {stopped}"
            return outcome(f"The command was killed, as {stopped}. Its output so far:\n{text}", failed=True)
        if not self._has_started:
            return outcome(f"The command could not be started: {text}", failed=True)
        self._state["ending"], self._state["exit_code"] = f"exited with code {code}", code
        return outcome(f"{text}[exit code {code}]") | {"exit_code": code}

    def _on_output(self, chunk: bytes) -> str | None:
        # The shell begins with an empty line. Only a warning or an error can come before that.
        if not self._has_started and (b"\n\n" in (self.output.last_bytes[-1:] or b"\n") + chunk):
            self._has_started, chunk = True, chunk.removeprefix(b"\n")
            if self._wants_background and not self.in_background.is_set():
                try:
                    self.move_to_background()
                except OSError as error:
                    return f"it could not be moved to the background ({error.strerror})"
        self.output.add(chunk)
        self.running.show(chunk)
        return f"it printed more than {MOST_OUTPUT >> 30} GB" if self.output.size > MOST_OUTPUT else None

    def _on_tick(self) -> str | None:
        if self.in_background.is_set():
            proxy, notes = self._confinement and self._confinement.proxy, self._state["notes"]
            report = proxy.take_report().strip() if proxy else ""
            if is_new := report and report not in notes and len(notes) < MOST_NOTES:
                notes.append(report)
            is_past_log = self.output.size > LONGEST_LOG or not self.output.is_logged
            if is_new or (is_past_log and self.output.size > self._state["size"]):
                self._save_state()
        return self._reason_to_stop() or self._call.record.beat()

    def _reason_to_stop(self) -> str | None:
        return self.running.stop_cause or self.files.stop_request() if self.in_background.is_set() else None

    def _save_state(self) -> None:
        output = self.output
        self._state["size"], self._state["tail"] = output.size, output.last_bytes.decode("latin-1")
        self.files.save(self._state)
