"""What a task was not allowed to do, for the report at its end."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q

from config.command_line.frontend.wording import subject_of
from sessions_app.actions.allowed_hosts import all_allowed
from sessions_app.common.hosts import REGISTRIES, missing_entries
from sessions_app.common.strings import counted
from sessions_app.common.terminal_text import one_line
from sessions_app.models import Approval, Message, Role, Session
from sessions_app.tooling.approval import ApprovalReason

MOST_LISTED = 20


@dataclass
class Denials:
    approvals: list[Approval]  # that were denied
    refused_hosts: list[str]  # to a command which then failed, and that nobody allowed later
    unattended: bool

    @property
    def blocked_the_task(self) -> bool:
        """Whether the task lacked something that nobody could be asked for.

        To choose the ASK level with no terminal is to choose that changes are denied, so those do not count.
        """
        lacking = any(each.cause != ApprovalReason.ASK_LEVEL or each.hosts for each in self.approvals)
        return self.unattended and (lacking or bool(self.refused_hosts))

    def report(self) -> Iterator[str]:
        if self.approvals:
            yield f"Warning: the task went on without {counted(len(self.approvals), 'denied call')}:"
            calls = list(dict.fromkeys(map(_summary, self.approvals)))
            yield from (f"  {call}" for call in calls[:MOST_LISTED])
            if len(calls) > MOST_LISTED:
                yield f"  and {len(calls) - MOST_LISTED} more, which --json lists"
        if self.refused_hosts:
            hosts = one_line(", ".join(self.refused_hosts), 500)
            yield f"Warning: commands failed after these hosts were refused: {hosts}"
        if self.unattended and (entries := self._entries_to_allow()):
            yield "To allow them, add: " + " ".join(f"--allow-host '{entry}'" for entry in entries)

    def _entries_to_allow(self) -> list[str]:
        wanted = [*(host for each in self.approvals for host in each.hosts), *self.refused_hosts]
        others = missing_entries(wanted, [REGISTRIES])
        return list(dict.fromkeys(each if each in others else REGISTRIES for each in wanted))[:MOST_LISTED]


def find_denials(session: Session, since: datetime) -> Denials:
    asked = list(Approval.objects.of_family(session).filter(created_at__gte=since))
    family = Q(session=session) | Q(session__parent=session)
    results = Message.objects.filter(family, role=Role.TOOL, created_at__gte=since)
    refused = [
        host
        for result in results.order_by("id").values_list("metadata", flat=True).iterator()
        if result.get("exit_code") or result.get("failed")
        for host in result.get("refused_hosts", [])
    ]
    approved = [host for each in asked if each.state == Approval.State.APPROVED for host in each.hosts]
    return Denials(
        [each for each in asked if each.state == Approval.State.DENIED],
        missing_entries(dict.fromkeys(refused), all_allowed([*session.allowed_hosts, *approved])),
        session.unattended,
    )


def _summary(approval: Approval) -> str:
    hosts = f" (for {', '.join(approval.hosts)})" if approval.hosts else ""
    return one_line(f"{approval.tool} {subject_of(approval.tool, approval.arguments)}{hosts}", 300)
