from sessions_app.actions import copy_reports
from sessions_app.actions.call_progress import start_call
from sessions_app.agent.tool_use import Answer, StateHandler, ToolContext, ToolUse
from sessions_app.common.errors import Conflict, ToolError
from sessions_app.common.strings import Json
from sessions_app.models import Session
from sessions_app.store.tx import Tx
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool
from sessions_app.workspace.operations import private_copies
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.merges import AWAITING_DECISION, Decision, Merge
from subagents_app.actions import decisions
from subagents_app.actions.executions import Executions
from subagents_app.models import SubagentExecution

from .shared_arguments import Id


class MergeSubagent(Arguments):
    """Merge, or drop, a subagent's held or unmerged work."""

    task_id: Id
    drop: bool = False


async def decide(context: ToolContext, key: str, task_id: int, decision: Decision = "merge") -> None:
    """Carry out a decision on a task's work, unless that is settled already.

    It may raise Waiting, and must then be called again with the same key. The result is saved with the
    journal's next write.
    """
    asked = await context.journal.write_and_confirm_claim(_request, task_id, decision, key)
    if isinstance(asked, ToolError):
        raise asked
    if asked:
        child_id, arguments = asked
        try:
            report = await context.workspace.perform(key, private_copies.decide_on_work, **arguments)
        except WorkspaceError as error:
            raise ToolError(str(error)) from None
        context.journal.defer(
            lambda tx, _: copy_reports.save_report(tx, _locked(tx, child_id), report, task_has_ended=True)
        )


def merge_now(tx: Tx, session: Session, task_id: int) -> Merge | None:
    """The state of the work that a task began, which a follow-up may have taken further."""
    return _latest(tx, session, task_id).merge


def _latest(tx: Tx, session: Session, task_id: int) -> SubagentExecution:
    [task] = tx.part(Executions).named(tx.root(session), [task_id])
    return decisions.latest_task(tx, _locked(tx, task.child_id))


def _locked(tx: Tx, child_id: int) -> Session:
    tx.lock([child_id])
    return tx.session(child_id)


def _request(
    tx: Tx, session: Session, task_id: int, decision: Decision, key: str
) -> tuple[int, Json] | ToolError | None:
    try:
        task = _latest(tx, session, task_id)
        if task.merge and not task.is_running and task.merge["state"] not in (*AWAITING_DECISION, "PENDING"):
            return None
        return task.child_id, decisions.request_for(tx, tx.session(task.child_id), decision, key)
    except (Conflict, ToolError) as error:
        return ToolError(str(error))


async def _carry_out(context: ToolContext, uses: list[ToolUse[MergeSubagent]]) -> dict[str, ToolError]:
    refusals = {}
    for use in uses:
        if "started" not in use.progress:  # which here says that it is done, while a later one was awaited
            try:
                await decide(
                    context, use.key, use.arguments.task_id, "drop" if use.arguments.drop else "merge"
                )
            except ToolError as error:
                refusals[use.id] = error
            context.journal.defer(_mark_done, use)
    return refusals


def _mark_done(tx: Tx, session: Session, use: ToolUse) -> None:
    start_call(tx, session, use.id, use.key)


def _answer(
    tx: Tx, parent: Session, uses: list[ToolUse[MergeSubagent]], refusals: dict[str, ToolError]
) -> list[Answer]:
    def answer(task_id: int) -> Answer:
        try:
            task = _latest(tx, parent, task_id)
        except ToolError as error:
            return error
        return {"task_id": task_id, "merge": task.merge, "note": task.note}

    return [refusals.get(use.id) or answer(use.arguments.task_id) for use in uses]


TOOL = Tool(
    name="merge_subagent",
    arguments=MergeSubagent,
    kind=Kind.STATE,
    offered=lambda agent: agent.is_main and agent.may_write,
    approval=approval.at_ask_level,
    label=Label(gettext_noop("Merge a subagent's work"), "agent", "task_id"),
    handler=StateHandler(_answer, _carry_out),
)
