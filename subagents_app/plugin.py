"""Plugs subagents into a session's life."""

from typing import TYPE_CHECKING

from sessions_app.actions.hooks import Extension
from sessions_app.actions.usage import add_usage
from sessions_app.llm.types import Usage
from sessions_app.models import Message, Session, SessionType
from sessions_app.store.frames import frame_text
from sessions_app.store.tx import Tx
from sessions_app.workspace.types.survey import Survey

from . import reports
from .actions import delivery, rewound_tasks, workflows
from .actions.executions import Executions
from .models import Status, SubagentExecution

if TYPE_CHECKING:
    from sessions_app.agent.call_runner import CallRunner
    from sessions_app.agent.tool_use import ToolContext


class Subagents:
    tool_package = "subagents_app.tools"
    shorten = staticmethod(reports.shorten)
    rewound = staticmethod(rewound_tasks.take_out)
    restored = staticmethod(rewound_tasks.put_back)
    work_reported = staticmethod(delivery.work_reported)
    end_stopped_task = staticmethod(delivery.end_stopped_task)

    def extend_briefing(self, survey: Survey) -> Extension:
        # These load every tool, which only a worker needs.
        from .prompts import FOR_PARENTS
        from .roles.loading import roles_for

        roles, problems = roles_for(survey)
        return Extension(FOR_PARENTS, roles, problems)

    def replied(self, tx: Tx, session: Session, reply: Message, usage: Usage, cost: float | None) -> None:
        if session.type != SessionType.SUBAGENT:
            return
        execution = tx.part(Executions).running(session)
        execution.total_rounds += 1
        execution.total_tool_calls += len(reply.tool_calls)
        execution.current_tool = reply.tool_calls[0]["name"][:100] if reply.tool_calls else ""
        if reply.content.strip():
            execution.latest_output = reply.content[: reports.LATEST_OUTPUT]
        _count(tx, execution, usage, cost)

    def charged(self, tx: Tx, session: Session, after_seq: int, usage: Usage, cost: float | None) -> None:
        if session.type == SessionType.SUBAGENT:
            _count(tx, tx.part(Executions).at(session, after_seq), usage, cost)

    def recovering(self, tx: Tx, session: Session, underway: bool) -> None:
        if session.type == SessionType.SUBAGENT:
            tx.part(Executions).running(session).status = Status.RECOVERING if underway else Status.RUNNING

    def ended(self, tx: Tx, session: Session, output: str) -> None:
        if session.runs_script:
            workflows.ended(tx, session, output)
        elif session.type == SessionType.SUBAGENT:
            delivery.run_ended(tx, session, output)
        elif session.running_children:
            delivery.parent_stopped(tx, session)

    def take_results(self, tx: Tx, session: Session) -> list[Message]:
        unread = tx.part(Executions).of(session, "unread AND workflow_id IS NULL", ("result",))
        return [reports.notice(tx, session, report) for report in reports.read_results(tx, session, unread)]

    async def run_script(self, context: "ToolContext", calls: "CallRunner") -> None:
        from .workflows.driver import WorkflowDriver  # it loads the interpreter, which few processes need

        await WorkflowDriver(context, calls).drive()

    def summary_note(self, session: Session) -> str:
        rows = SubagentExecution.objects.filter(parent=session, workflow=None).order_by("id")
        lines = [
            f"- task_id {pk}, child_session_id {child}, {status}: {title}"
            for pk, child, status, title in rows.values_list("id", "child_id", "status", "title")
        ]
        return (
            "\n".join(["Your subagents so far (check_subagent gives their results):", *lines])
            if lines
            else ""
        )


def _count(tx: Tx, execution: SubagentExecution, usage: Usage, cost: float | None) -> None:
    """Add a model call to a task's totals, and tell those who watch its parent."""
    add_usage(execution, "total_", usage, cost)
    progress = {
        "taskId": execution.pk,
        "childSessionId": execution.child_id,
        "totalRounds": execution.total_rounds,
        "totalToolCalls": execution.total_tool_calls,
        "totalTokens": execution.total_prompt_tokens + execution.total_completion_tokens,
        "currentTool": execution.current_tool,
    }
    tx.outbox.latest[execution.parent_id, execution.pk] = frame_text(
        "subagent_progress", execution.parent_id, progress
    )
