"""Carries out the calls of one reply: in their order, and side by side where that changes nothing."""

import asyncio
import hashlib
from collections.abc import Awaitable, Callable
from itertools import groupby

from pydantic import BaseModel

from sessions_app.actions.call_progress import open_own_call, save_outcome
from sessions_app.common.errors import ToolError
from sessions_app.llm.types import ToolCall
from sessions_app.models import Permission, Wait
from sessions_app.models.formats import OpenCall
from sessions_app.resources.disk_quota import require_room
from sessions_app.tooling.arguments import parse, validate
from sessions_app.tooling.tool import Audience, Kind, Tool
from sessions_app.workspace.types.outcomes import Outcome, outcome

from . import effects
from .change_batches import save_ahead
from .consent import require_consent
from .journal import Waiting
from .offered_tools import find_tool
from .tool_use import ToolContext, ToolUse, answer_state_calls

CALLS_PER_COMMIT = 100
SEARCHES_AT_ONCE = 8
# Of all the reads in one reply. It is more than any model's context holds, and bounds the worker's memory.
MOST_CHARACTERS_READ = 4_000_000
READ_TOO_MUCH = (
    "This call was not run, as the reads before it in this reply fill your context. Read less at a time."
)
AFTER_INTERRUPTION = "This call was not run, as the user wrote before the command ahead of it had ended."

RunEffect = Callable[[ToolUse], Awaitable[Outcome]]


class CallRunner:
    def __init__(self, context: ToolContext, seen: Callable[[], dict[str, str]]) -> None:
        """`seen` gives the fingerprints of the files that the model knows, as of the last saved result."""
        self._context, self._journal, self._seen = context, context.journal, seen
        self._open: dict[str, ToolUse] = {}
        self._characters_read = 0

    async def finish(self, calls: list[ToolCall], round_number: int, progress: dict[str, OpenCall]) -> None:
        """Give each call its result. Raises Waiting if some must stay open.

        `progress` says how far earlier runs got with them, and is empty for a new reply.
        """
        self._open, self._characters_read = {}, 0
        for call in calls:
            try:
                self._open[call["id"]] = self._prepare(call, round_number, progress.get(call["id"]))
            except ToolError as error:
                await self._save(call["id"], outcome(str(error), failed=True))
        waiting: set[str] = set()
        for kind, neighbours in [
            (kind, list(uses)) for (kind, _), uses in groupby(self._open.values(), _group)
        ]:
            # A call that stays open holds back those after it. The exception is when one of those may overlap
            # it, such as a second `delegate`: then the calls in between run too, so that it can start.
            if waiting and not any(_overlaps(use) for use in self._open.values() if use.id not in waiting):
                break
            if neighbours := [use for use in neighbours if use.id in self._open]:
                await RUN_KIND[kind](self, neighbours)
            waiting.update(use.id for use in neighbours if use.id in self._open)
        if waiting:
            raise Waiting(Wait.SUBAGENTS)

    async def run_own(
        self, call_id: str, tool: Tool, arguments: BaseModel, run: RunEffect | None = None
    ) -> Outcome:
        """Make a call of Retinue's own, with the approvals and the at-most-once rule of a model's call.

        It may raise Waiting, and must then be made again with the same id. Its result is saved with the
        journal's next write, so defer into that write whatever records that it is done. `run` replaces the
        usual way to run a COMMAND tool.
        """
        call = ToolCall(id=call_id, name=tool.name, arguments=arguments.model_dump_json(exclude_unset=True))
        progress = await self._journal.write(open_own_call, call)
        use = ToolUse(call_id, self._key(call_id, 0), tool, arguments, progress)
        try:
            if "started" not in progress:
                await self._admit(use)
            result = await (run(use) if run else effects.in_workspace(self._context, use, dict))
        except ToolError as error:
            result = outcome(str(error), failed=True)
        await self._defer_outcome(call_id, result)
        self._context.guard.is_underway = False
        return result

    def _key(self, call_id: str, round_number: int) -> str:
        digest = hashlib.blake2b(call_id.encode(), digest_size=6).hexdigest()
        return f"{self._context.session.uid}-{round_number}-{digest}"

    def _prepare(self, call: ToolCall, round_number: int, progress: OpenCall | None) -> ToolUse:
        tool = find_tool(self._context.briefing, call["name"])
        if tool.name not in self._context.briefing.facts.get("usable", [tool.name]):
            raise ToolError(f"You are now a subagent, and may not use {tool.name}. Go on without it.")
        progress = progress or OpenCall(tool=tool.name, position=0)
        underway = bool(progress.keys() - OpenCall.__required_keys__)
        arguments = validate(tool.name, tool.arguments, parse(call["arguments"]), underway=underway)
        return ToolUse(call["id"], self._key(call["id"], round_number), tool, arguments, progress)

    async def _run_reads(self, uses: list[ToolUse]) -> None:
        any_failed = False
        for use in uses:
            if await self._is_approved(use):
                result = await _attempt(use, self._read)
                any_failed |= result["failed"]
                await self._save_soon(use.id, result)
        if any_failed:  # as in `_save`, but with one commit for what may be thousands of failures
            await self._journal.flush()

    async def _run_searches(self, uses: list[ToolUse]) -> None:
        if self._context.workspace.is_remote:  # a run waits for one answer from its runner at a time
            await self._run_reads(uses)
            return
        await self._journal.flush()  # they may take a while, so show the reply first
        for start in range(0, len(uses), SEARCHES_AT_ONCE):
            batch = [use for use in uses[start : start + SEARCHES_AT_ONCE] if await self._is_approved(use)]
            results = await asyncio.gather(*(_attempt(use, self._read) for use in batch))
            for use, result in zip(batch, results, strict=True):
                await self._save(use.id, result)

    async def _read(self, use: ToolUse) -> Outcome:
        if self._characters_read > MOST_CHARACTERS_READ:
            raise ToolError(READ_TOO_MUCH)
        result = await self._context.workspace.call(use.key, use.tool.name, use.arguments, {}, use.progress)
        self._characters_read += len(result["text"])
        return result

    async def _run_writes(self, uses: list[ToolUse]) -> None:
        await self._run_effects(uses, lambda use: effects.in_workspace(self._context, use, self._seen))

    async def _run_commands(self, uses: list[ToolUse]) -> None:
        await self._run_effects(uses, lambda use: effects.in_workspace(self._context, use, dict))

    async def _run_external(self, uses: list[ToolUse]) -> None:
        await self._run_effects(uses, lambda use: effects.in_worker(self._context, use))

    async def _run_effects(self, uses: list[ToolUse], run: RunEffect) -> None:
        for use in (use for use in uses if use.id in self._open):
            if "started" in use.progress or await self._is_approved(use):
                result = await _attempt(use, run)
                # The later calls may depend on this one, which has not finished. They share its commit.
                for call_id in list(self._open) if result.get("interrupted") else ():
                    if call_id != use.id and not self._open[call_id].progress.get("task_id"):
                        self._journal.defer(save_outcome, call_id, outcome(AFTER_INTERRUPTION, failed=True))
                        del self._open[call_id]
                await self._save(use.id, result)
            if self._open:
                await self._journal.flush()
            self._context.guard.end()

    async def _run_state_calls(self, uses: list[ToolUse]) -> None:
        handler = uses[0].tool.handler
        for start in range(0, len(uses), CALLS_PER_COMMIT):
            batch = [use for use in uses[start : start + CALLS_PER_COMMIT] if await self._is_approved(use)]
            if not batch:
                continue
            prepared = await handler.prepare(self._context, batch) if handler.prepare else None
            if len(batch) == len(self._open):
                # These are the last, so they share a commit with `next_round`, which parks if any stays open.
                self._journal.defer(answer_state_calls, batch, prepared)
                self._open.clear()
                return
            for message in await self._journal.write(answer_state_calls, batch, prepared):
                del self._open[message.tool_call_id]
            if not handler.overlaps and any(use.id in self._open for use in batch):
                raise Waiting(Wait.SUBAGENTS)

    async def _is_approved(self, use: ToolUse) -> bool:
        """Whether the call may run. If it is refused, that is saved as its result."""
        try:
            await self._admit(use)
        except ToolError as error:
            await self._save(use.id, outcome(str(error), failed=True))
            return False
        return True

    async def _admit(self, use: ToolUse) -> None:
        """Raise ToolError if the call may not start, and Waiting if that is not known yet."""
        may_write = self._context.session.permission_level != Permission.READ_ONLY
        if not use.tool.offered(Audience(is_main=True, may_write=may_write)):
            raise ToolError(f"The user has made this session read-only, so {use.tool.name} did not run.")
        if use.tool.kind is Kind.WRITE or use.tool.command:
            await require_room(self._context.session)
        await require_consent(self._context, use)

    async def _save(self, call_id: str, result: Outcome) -> None:
        await self._save_soon(call_id, result)
        # The loop looks for repeated failures among the saved results.
        if result["failed"] or result.get("exit_code"):
            await self._journal.flush()

    async def _save_soon(self, call_id: str, result: Outcome) -> None:
        await self._defer_outcome(call_id, result)
        self._open.pop(call_id, None)
        if self._journal.deferred_count >= CALLS_PER_COMMIT:
            await self._journal.flush()

    async def _defer_outcome(self, call_id: str, result: Outcome) -> None:
        if result["changes"]:
            unmerged = bool(self._context.session.copy)
            result["changes"] = await save_ahead(self._journal, result["changes"], unmerged=unmerged)
        self._journal.defer(save_outcome, call_id, result)


RUN_KIND: dict[Kind, Callable[[CallRunner, list[ToolUse]], Awaitable[None]]] = {
    Kind.READ: CallRunner._run_reads,
    Kind.SEARCH: CallRunner._run_searches,
    Kind.WRITE: CallRunner._run_writes,
    Kind.COMMAND: CallRunner._run_commands,
    Kind.EXTERNAL: CallRunner._run_external,
    Kind.STATE: CallRunner._run_state_calls,
}


async def _attempt(use: ToolUse, run: RunEffect) -> Outcome:
    try:
        return await run(use)
    except ToolError as error:
        return outcome(str(error), failed=True)


def _group(use: ToolUse) -> tuple[Kind, str]:
    """Neighbours of one kind are run together, but a STATE handler takes only its own tool's calls."""
    return use.tool.kind, use.tool.name if use.tool.kind is Kind.STATE else ""


def _overlaps(use: ToolUse) -> bool:
    return use.tool.kind is Kind.STATE and use.tool.handler.overlaps
