"""Holds a call back until a person has approved it, where it needs that, and says what it may reach."""

from typing import NamedTuple

import orjson
from django.conf import settings
from django.contrib.auth.models import User

from sessions_app.actions import approvals
from sessions_app.actions.approvals import UNCONFINED, Needs
from sessions_app.common.errors import Superseded, ToolError
from sessions_app.common.hosts import ANY_HOST, HostPolicy
from sessions_app.models import Mode, Permission, Session, Wait
from sessions_app.store.rows import execute
from sessions_app.tooling.approval import ApprovalReason, Grant, Rights
from sessions_app.tooling.grants import grant_needed
from sessions_app.tooling.tool import Kind

from .journal import Waiting
from .tool_use import ToolContext, ToolUse

DENIED = "The user denied this call. Do not try it again: find another way, or say what you need."
DENIED_BECAUSE = "This call was denied, and did not run. The reason given: {}"
# Every command reads this, and the ORM would take longer to build it than the database to answer.
ALLOWANCES = (
    f"SELECT allowed_hosts, grants, is_staff FROM {Session._meta.db_table} AS root"
    f" JOIN {User._meta.db_table} AS owner ON owner.id = user_id WHERE root.id = %s"
)


class Allowances(NamedTuple):
    """What a family may do unasked, as it stands now. It changes while its agents run."""

    hosts: list[str]
    grants: list[Grant]
    belongs_to_admin: bool


async def require_consent(context: ToolContext, use: ToolUse, preview: str = "") -> None:
    """Return if the call may run. Raise ToolError if it was denied, and Waiting until it is answered.

    `preview` is shown with the question. A tool that uses the network gets its `hosts` in `use.progress`.
    """
    progress = use.progress
    if progress.get("approved") is False:
        raise ToolError(DENIED_BECAUSE.format(progress["denial"]) if "denial" in progress else DENIED)
    if "asked" in progress and "approved" not in progress:
        raise Waiting(Wait.APPROVAL)
    needs = None if "approved" in progress else _needs(context, use)
    if not (needs or use.tool.hosts):
        return
    while True:
        allowed = await context.services.reader.run(_allowances, context.session.root_id)
        if not needs or not needs.unmet(allowed.hosts, allowed.grants):
            break
        if await _ask(context, use, needs, preview):
            raise Waiting(Wait.APPROVAL)
    if needs and needs.cause in UNCONFINED:  # a grant covers it, so it runs as if it had just been approved
        progress["asked"], progress["approved"] = needs.cause, True
    if use.tool.hosts:
        progress["hosts"] = _policy(context.session, allowed, progress.get("asked_hosts", []))


def _needs(context: ToolContext, use: ToolUse) -> Needs | None:
    tool, rights = use.tool, _rights(context)
    cause = tool.approval(use.arguments, rights)
    is_confined = rights.level != Permission.FULL and cause not in UNCONFINED
    hosts = tool.hosts(use.arguments) if tool.hosts and is_confined else []
    if cause:
        return Needs(cause, grant_needed(tool, use.arguments, cause), hosts)
    return Needs(ApprovalReason.HOSTS, None, hosts) if hosts else None


def _rights(context: ToolContext) -> Rights:
    level, facts = context.session.permission_level, context.briefing.facts
    asks = level == Permission.ASK or facts.get("asks", False)
    return Rights(level, asks, context.workspace.has_sandbox(context.briefing))


def _allowances(root_id: int) -> Allowances:
    if not (found := execute(ALLOWANCES, [root_id])):  # the session has just been deleted
        raise Superseded
    hosts, grants, is_staff = found[0]
    return Allowances(orjson.loads(hosts), orjson.loads(grants), is_staff)


async def _ask(context: ToolContext, use: ToolUse, needs: Needs, preview: str) -> bool:
    if use.tool.kind is Kind.WRITE:
        preview = await context.workspace.preview(use.key, use.tool.name, use.arguments)
    shown = use.arguments.model_dump(mode="json", exclude_unset=True)
    return await context.journal.write(approvals.request, use.id, needs, shown, preview)


def hosts_allowed_now(session: Session) -> HostPolicy:
    """Read from the database what a call may reach if nobody is asked."""
    return _policy(session, _allowances(session.root_id), [])


def _policy(session: Session, allowed: Allowances, approved_hosts: list[str]) -> HostPolicy:
    return HostPolicy(
        operator=settings.OPERATOR_HOSTS,
        session=[ANY_HOST] if session.permission_level == Permission.FULL else allowed.hosts,
        this_call=[entry for entry in approved_hosts if entry not in allowed.hosts],
        private_names=allowed.belongs_to_admin or session.execution_mode == Mode.LOCAL,
    )
