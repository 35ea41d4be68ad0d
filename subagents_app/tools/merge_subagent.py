import asyncio
import time
from typing import NamedTuple

from pydantic import Field

from sessions_app.actions import approvals, copy_reports, ending
from sessions_app.actions.call_progress import save_outcome, start_call
from sessions_app.agent import effects
from sessions_app.agent.call_runner import CallRunner
from sessions_app.agent.private_copy import check_order
from sessions_app.agent.tool_use import Answer, StateHandler, ToolContext, ToolUse
from sessions_app.common.errors import Conflict, ToolError
from sessions_app.models import Session
from sessions_app.store.tx import Tx
from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool
from sessions_app.workspace.operations import private_copies
from sessions_app.workspace.operations.checked_merges import CheckOrder, merge_if_check_passes
from sessions_app.workspace.tools import shell
from sessions_app.workspace.tools.run_check import RunCheck
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.merges import CopyReport, Decision, KeptWork, Merge, is_settled
from sessions_app.workspace.types.outcomes import Outcome, outcome
from subagents_app.actions import decisions
from subagents_app.actions.executions import Executions
from subagents_app.models import SubagentExecution

from .shared_arguments import Id

NO_LONGER_NEEDED = "This check is no longer needed, as someone else has decided on the work."


class MergeSubagent(Arguments):
    """Merge, or drop, a subagent's held or unmerged work."""

    task_id: Id
    drop: bool = False
    check: bool = Field(True, description="false: even if its check fails.")


class Request(NamedTuple):
    child_id: int
    work: KeptWork
    check: CheckOrder | None
    must_wait: bool  # for its work to be put aside, or for a person's check to stop


async def decide(
    context: ToolContext,
    calls: CallRunner,
    key: str,
    task_id: int,
    decision: Decision = "merge",
    *,
    check: bool = True,
) -> None:
    """Carry out a decision on a task's work, unless that is settled already.

    It may raise Waiting, and must then be called again with the same key. The result is saved with the
    journal's next write.
    """
    check_id, deadline = f"check-{key}", time.monotonic() + decisions.SHELVING_SECONDS
    may_check = check and decision == "merge"
    while True:
        asked = await context.journal.write_and_confirm_claim(_request, task_id, check_id, may_check)
        if not (isinstance(asked, Request) and asked.must_wait and time.monotonic() < deadline):
            break
        await asyncio.sleep(decisions.POLL_SECONDS)
    if isinstance(asked, ToolError):
        raise asked
    if not asked:
        return
    try:
        if asked.check and may_check:
            report = await _merge_after_check(context, calls, check_id, asked.work, asked.check)
        else:
            report = await context.workspace.perform(
                key, private_copies.decide_on_work, key=key, decision=decision, **asked.work
            )
            report["notes"] += decisions.notes_on_skipping(report, has_check=bool(asked.check))
    except WorkspaceError as error:
        raise ToolError(str(error)) from None
    context.journal.defer(
        lambda tx, _: copy_reports.save_report(tx, _locked(tx, asked.child_id), report, "parent")
    )


async def _merge_after_check(
    context: ToolContext, calls: CallRunner, call_id: str, work: KeptWork, check: CheckOrder
) -> CopyReport:
    """Run the check as a `shell` call of the caller's, which people see and may have to approve."""
    reports = []

    async def run(use: ToolUse) -> Outcome:
        await effects.begin(context, use)
        check["unsandboxed"] = use.progress.get("asked") == approval.ApprovalReason.NO_SANDBOX
        try:
            done = await context.workspace.perform(
                use.key, merge_if_check_passes, key=use.key, work=work, check=check
            )
        except WorkspaceError as error:
            raise ToolError(str(error)) from None
        reports.append(done["report"])
        return done["outcome"]

    result = await calls.run_own(call_id, shell.TOOL, RunCheck(command=check["command"]).as_shell(), run)
    if not reports:
        raise ToolError(f"Nothing was merged, as its check could not be run. {result['text']}")
    return reports[0]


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
    tx: Tx, session: Session, task_id: int, check_id: str, may_check: bool
) -> Request | ToolError | None:
    refusal = None
    try:
        task = _latest(tx, session, task_id)
        if task.is_running or not task.merge or not is_settled(task.merge):
            decisions.require_unmerged_work(tx, child := tx.session(task.child_id))
            check = check_order(tx, child, unsandboxed=False) if "check" in child.answer_rules else None
            if not may_check:
                ending.stop_merge_check(tx, child)
            must_wait = copy_reports.owes(child, "shelve") if may_check else bool(child.loose_ends)
            return Request(child.pk, copy_reports.kept_work(tx, child), check, must_wait)
    except (Conflict, ToolError) as error:
        refusal = ToolError(str(error))
    if check_id in session.open_calls:  # someone else decided while the check waited for approval
        approvals.withdraw(tx, session)
        save_outcome(tx, session, check_id, outcome(NO_LONGER_NEEDED, failed=True))
    return refusal


async def _carry_out(context: ToolContext, uses: list[ToolUse[MergeSubagent]]) -> dict[str, ToolError]:
    refusals = {}
    for use in uses:
        if "started" not in use.progress:  # which here says that it is done, while a later one was awaited
            try:
                asked, calls = use.arguments, CallRunner(context, dict)
                decision: Decision = "drop" if asked.drop else "merge"
                await decide(context, calls, use.key, asked.task_id, decision, check=asked.check)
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
