"""Carries out the calls of one reply: in their order, and side by side where that changes nothing."""

import asyncio
from itertools import groupby
from typing import TYPE_CHECKING

from sessions_app.actions import hooks
from sessions_app.actions.call_progress import exit_code_of, save_outcome
from sessions_app.common.errors import ToolError
from sessions_app.llm.types import ToolCall
from sessions_app.models import Wait
from sessions_app.workspace.tools.arguments import READ_TOOLS, TOOLS
from sessions_app.workspace.types import Outcome

from . import effects
from .journal import Waiting
from .tools import Call, StateTool, apply, validate
from .workspace_client import failure

if TYPE_CHECKING:
    from .run import Run

CALLS_PER_COMMIT = 100
READS_AT_ONCE = 8


async def finish_calls(run: "Run") -> None:
    """Raises Waiting if some of them must stay open."""
    state_tools = {name: tool for name, tool in hooks.plugin.tools.items() if name in run.offered}

    def kind(call: ToolCall) -> str:
        return "read" if call["name"] in READ_TOOLS else call["name"]

    def overlaps(call: ToolCall) -> bool:
        return call["name"] in state_tools and state_tools[call["name"]].overlaps

    waiting: set[str] = set()
    for _, neighbours in groupby(list(run.open_calls.values()), kind):
        calls = list(neighbours)
        # What follows an open call waits for it, unless that would hold up another that may overlap it.
        if waiting and not any(
            overlaps(call) for call in run.open_calls.values() if call["id"] not in waiting
        ):
            break
        if tool := state_tools.get(calls[0]["name"]):
            for start in range(0, len(calls), CALLS_PER_COMMIT):
                waiting |= await _call_state_tool(run, tool, calls[start : start + CALLS_PER_COMMIT])
        elif calls[0]["name"] in READ_TOOLS:
            await _read(run, calls)
        else:
            for call in calls:
                await _finish_effect(run, call)
    if waiting:
        raise Waiting(Wait.SUBAGENTS)


async def _call_state_tool(run: "Run", tool: StateTool, calls: list[ToolCall]) -> set[str]:
    """Returns the ids of the calls that stay open."""
    valid = []
    for call in calls:
        try:
            valid.append(Call(call["id"], validate(call, tool.arguments)))
        except ToolError as error:
            await _close(run, call, failure(error))
    prepared = await tool.prepare(run, valid) if tool.prepare else None
    if len(valid) == len(run.open_calls):
        # These are the last, so they share a commit with `next_round`, which parks if any stays open.
        run.journal.defer(apply, tool, valid, prepared)
        run.open_calls.clear()
        return set()
    for message in await run.journal.write(apply, tool, valid, prepared):
        del run.open_calls[message.tool_call_id]
    still_open = {call.id for call in valid if call.id in run.open_calls}
    if still_open and not tool.overlaps:
        raise Waiting(Wait.SUBAGENTS)
    return still_open


async def _read(run: "Run", calls: list[ToolCall]) -> None:
    async def read(call: ToolCall) -> Outcome:
        try:
            run.require(call["name"])
            return await run.place.call(
                run.key_of(call), call["name"], validate(call, TOOLS[call["name"]]), {}
            )
        except ToolError as error:
            return failure(error)

    if run.place.is_remote or all(call["name"] == "read_file" for call in calls):
        for call in calls:
            await _close(run, call, await read(call))
        return
    await run.journal.flush()  # a search may take a while, so show the reply first
    for start in range(0, len(calls), READS_AT_ONCE):
        batch = calls[start : start + READS_AT_ONCE]
        for call, outcome in zip(batch, await asyncio.gather(*map(read, batch)), strict=True):
            await _close(run, call, outcome)


async def _finish_effect(run: "Run", call: ToolCall) -> None:
    try:
        outcome = await effects.perform(run, call)
    except ToolError as error:
        outcome = failure(error)
    await _close(run, call, outcome)
    if run.open_calls:
        await run.journal.flush()
    run.leave_effect()


async def _close(run: "Run", call: ToolCall, outcome: Outcome) -> None:
    run.journal.defer(save_outcome, call["id"], outcome)
    del run.open_calls[call["id"]]
    if outcome["failed"] or exit_code_of(outcome):
        await run.journal.flush()  # the loop looks for repeats among saved results
