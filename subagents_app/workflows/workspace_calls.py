"""The calls of a script that act on the workspace. Each may raise Waiting, and is then made again."""

from collections.abc import Awaitable, Callable

from sessions_app.agent.call_runner import CallRunner
from sessions_app.agent.tool_use import ToolContext
from sessions_app.common.errors import ToolError
from sessions_app.workspace.tools import shell
from sessions_app.workspace.types.outcomes import MOST_PLAIN_OUTPUT
from subagents_app.models import WorkflowStep
from subagents_app.tools import merge_subagent

from .formats import StepAnswer

NOT_RUN_TO_ITS_END = -1
TOO_MUCH_OUTPUT = (
    f"The command exited with code {{}}, but a script can take only {MOST_PLAIN_OUTPUT:,} bytes of output. "
    "Make it print less."
)


async def _shell(context: ToolContext, calls: CallRunner, step: WorkflowStep) -> StepAnswer:
    """A command that was denied, killed or cut short gives an exit code too, with the cause as its output."""
    result = await calls.run_own(f"step-{step.number}", shell.TOOL, shell.Shell(**step.arguments))
    if "exit_code" not in result:
        return {"value": {"exit_code": NOT_RUN_TO_ITS_END, "output": result["text"]}}
    if "output" not in result:
        return {"error": TOO_MUCH_OUTPUT.format(result["exit_code"])}
    return {"value": {"exit_code": result["exit_code"], "output": result["output"]}}


async def _merge(context: ToolContext, calls: CallRunner, step: WorkflowStep) -> StepAnswer:
    task_id = step.arguments["task_id"]
    try:
        await merge_subagent.decide(context, calls, f"{context.session.uid}-step-{step.number}", task_id)
    except ToolError as error:
        return {"error": str(error)}
    return {"value": await context.journal.write(merge_subagent.merge_now, task_id)}


FUNCTIONS: dict[str, Callable[[ToolContext, CallRunner, WorkflowStep], Awaitable[StepAnswer]]] = {
    "shell": _shell,
    "merge": _merge,
}
