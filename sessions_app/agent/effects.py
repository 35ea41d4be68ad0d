"""A call that may change something: approved where it must be, and run at most once."""

from typing import TYPE_CHECKING, Any

from pydantic import BaseModel

from sessions_app.actions import approvals
from sessions_app.actions.call_progress import start_call
from sessions_app.common.errors import ToolError
from sessions_app.common.strings import Json
from sessions_app.llm.types import ToolCall
from sessions_app.models import Mode, Permission, Wait
from sessions_app.resources.mcp_servers import enabled_servers
from sessions_app.workspace.tools.arguments import TOOLS
from sessions_app.workspace.types import Outcome

from .journal import Waiting
from .tools import parse, validate

if TYPE_CHECKING:
    from .run import Run

DENIED = "The user denied this call. Do not try it again: find another way, or say what you need."
CUT_SHORT = (
    "A server restart cut this call short. It was not run again, and may or may not have taken effect."
)
NO_SANDBOX = "This machine has no sandbox, so the command would run unconfined."


async def perform(run: "Run", call: ToolCall) -> Outcome:
    run.require(call["name"])
    mcp_tool = run.briefing.facts["mcp"].get(call["name"])
    arguments = parse(call) if mcp_tool else validate(call, TOOLS[call["name"]])
    progress = run.call_progress.get(call["id"], {})
    key = run.key_of(call)
    # A runner keeps its own record of what it has started, so asking it again is safe.
    if "started" in progress and (mcp_tool or not run.place.is_remote):
        if mcp_tool:
            raise ToolError(CUT_SHORT)
        return await run.place.settle(key)
    await _get_consent(run, call, arguments, progress)
    run.in_effect = True
    if "started" not in progress:
        await run.check_claim(start_call, call["id"], key)
    if isinstance(arguments, BaseModel):
        return await run.place.call(
            key, call["name"], arguments, run.history.seen, progress.get("asked") == NO_SANDBOX
        )
    return await _call_mcp(run, mcp_tool, arguments)


async def _call_mcp(run: "Run", tool: Json, arguments: Json) -> Outcome:
    servers, _ = await run.services.shared(enabled_servers)
    if tool["server"] not in servers:
        raise ToolError(f"The MCP server {tool['server']} is no longer set up. Go on without it.")
    text, failed = await run.services.mcp.call(
        tool["server"], servers[tool["server"]], tool["tool"], arguments
    )
    return Outcome(text=text, failed=failed, changes=[], seen={})


async def _get_consent(run: "Run", call: ToolCall, arguments: Any, progress: Json) -> None:
    if "approved" in progress:
        if not progress["approved"]:
            raise ToolError(DENIED)
        return
    if not progress.get("asked"):
        if not (reason := _why_ask(run, call["name"], arguments)):
            return
        question: Json = {"tool": call["name"], "reason": reason, "arguments": parse(call)}
        question["needs_admin"] = reason == NO_SANDBOX and run.session.execution_mode == Mode.CLOUD
        if call["name"] in ("write_file", "edit_file"):
            question["preview"] = await run.place.preview(run.key_of(call), call["name"], arguments)
        await run.journal.write(approvals.request, call["id"], question)
    raise Waiting(Wait.APPROVAL)


def _why_ask(run: "Run", tool: str, arguments: Any) -> str:
    level = run.session.permission_level
    if tool == "shell" and level != Permission.FULL:
        if not run.place.has_sandbox(run.briefing):
            return NO_SANDBOX
        if arguments.network:
            return "The command wants to use the network."
    asks = level == Permission.ASK or run.briefing.facts.get("asks")
    if asks and not run.briefing.facts["mcp"].get(tool, {}).get("read_only"):
        return "This session asks before each change and command."
    return ""
