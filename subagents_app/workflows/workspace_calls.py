"""The calls of a script that act on the workspace. Each may raise Waiting, and is then made again."""

from collections.abc import Awaitable, Callable

from sessions_app.agent.call_runner import CallRunner
from sessions_app.agent.tool_use import ToolContext
from sessions_app.workspace.tools import shell
from subagents_app.models import WorkflowStep

from .formats import StepAnswer

NOT_RUN_TO_ITS_END = -1


async def _shell(context: ToolContext, calls: CallRunner, step: WorkflowStep) -> StepAnswer:
    """A command that was denied, killed or cut short gives an exit code too, with the cause as its output."""
    result = await calls.run_own(f"step-{step.number}", shell.TOOL, shell.Shell(**step.arguments))
    return {"value": {"exit_code": result.get("exit_code", NOT_RUN_TO_ITS_END), "output": result["text"]}}


FUNCTIONS: dict[str, Callable[[ToolContext, CallRunner, WorkflowStep], Awaitable[StepAnswer]]] = {
    "shell": _shell
}
