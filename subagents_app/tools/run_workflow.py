from typing import Any

from pydantic import Field, model_validator

from sessions_app.agent.consent import require_consent
from sessions_app.agent.tool_use import Answer, ToolContext, ToolUse, one_by_one
from sessions_app.common.errors import ToolError
from sessions_app.models import Approval, Session
from sessions_app.store.tx import Tx
from sessions_app.tooling import approval
from sessions_app.tooling.approval import ApprovalReason, Rights
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_main_agents
from sessions_app.workspace.operations.saved_workflows import LONGEST_SCRIPT
from subagents_app.actions import workflows
from subagents_app.actions.executions import Executions
from subagents_app.workflows.saved import find_script

from .shared_arguments import Id


class RunWorkflow(Arguments):
    """Run a Python script that directs many subagents, in the background. Its last expression is its result.
    Use it for over about ten agents, or for stages and loops; else spawn. Example:
    import asyncio
    files = (await shell("git ls-files '*.py'"))["output"].split()
    done = await asyncio.gather(*[agent(f"List the bugs in {f}", "reviewer") for f in files])
    [r["result"] for r in done if r["status"] == "COMPLETED"]
    agent() takes spawn_subagent's arguments. Read the manual first for more: check_workflow()."""

    script: str = Field("", max_length=LONGEST_SCRIPT)
    name: str = Field("", max_length=200, description="Of a saved script, in place of script.")
    title: str
    most_agents: int = Field(ge=0, lt=2**53, description="The most that it may start.")
    args: Any = Field(None, description="The script's `args`.", json_schema_extra={"type": "object"})
    reuse: Id | None = None

    @model_validator(mode="after")
    def has_one_script(self) -> "RunWorkflow":
        if bool(self.script.strip()) == bool(self.name):
            raise ValueError("give either script or name")
        return self


def needs_approval(asked: RunWorkflow, rights: Rights) -> ApprovalReason | None:
    """A saved script is approved once `find_scripts` has its text to show."""
    return approval.at_ask_level(asked, rights) if asked.script.strip() else None


async def find_scripts(context: ToolContext, calls: list[ToolUse[RunWorkflow]]) -> dict[str, str | ToolError]:
    scripts: dict[str, str | ToolError] = {}
    for call in calls:
        try:
            scripts[call.id] = (
                await _saved_script(context, call) if call.arguments.name else call.arguments.script
            )
        except ToolError as error:
            scripts[call.id] = error
    return scripts


async def _saved_script(context: ToolContext, call: ToolUse[RunWorkflow]) -> str:
    if "approved" in call.progress:  # the file may have changed since, and what runs must be what was shown
        shown = Approval.objects.filter(session_id=context.session.pk, tool_call_id=call.id)
        return (await context.services.reader.run(shown.latest, "id")).arguments["script"]
    script = await find_script(context.workspace, call.key, call.arguments.name)
    await require_consent(
        context, call._replace(arguments=call.arguments.model_copy(update={"script": script}))
    )
    return script


def run(tx: Tx, parent: Session, call: ToolUse[RunWorkflow], scripts: dict[str, str | ToolError]) -> Answer:
    if isinstance(script := scripts[call.id], ToolError):
        return script
    asked = call.arguments
    if asked.reuse is None:
        reuses = workflows.failed_just_now(tx, parent)
    elif asked.reuse:
        reuses = tx.part(Executions).workflow(parent, asked.reuse).child_id
    else:
        reuses = None
    new = workflows.NewWorkflow(script, asked.title, asked.most_agents, asked.args, reuses)
    return {"workflow_id": workflows.start(tx, parent, call.id, new).pk, "status": "RUNNING"}


TOOL = Tool(
    name="run_workflow",
    arguments=RunWorkflow,
    kind=Kind.STATE,
    offered=to_main_agents,
    approval=needs_approval,
    label=Label(gettext_noop("Run a workflow"), "agent", "title"),
    handler=one_by_one(run, find_scripts),
)
