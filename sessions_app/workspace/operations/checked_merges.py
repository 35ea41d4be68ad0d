"""Merging work that was kept, if its check passes on the workspace as that is now."""

from typing_extensions import TypedDict

from sessions_app.common.hosts import HostPolicy
from sessions_app.workspace.tools import run_check
from sessions_app.workspace.tracking.workspace import Workspace
from sessions_app.workspace.types.merges import AWAITING_DECISION, CopyReport, KeptWork
from sessions_app.workspace.types.outcomes import Access, Caller, Outcome

from . import private_copies, tool_calls
from .table import operation

MOST_LINES, MOST_CHARACTERS = 15, 1500  # from the end of a failed check's output


class CheckOrder(TypedDict):
    """A check, and the rights with which it runs."""

    command: str
    access: Access
    unsandboxed: bool
    caller: Caller
    hosts: HostPolicy


class CheckedMerge(TypedDict):
    outcome: Outcome  # of the check
    report: CopyReport


@operation
async def merge_if_check_passes(
    workspace: Workspace, *, key: str, work: KeptWork, check: CheckOrder
) -> CheckedMerge:
    """Run the check on the work as merged, once for this key. If it fails, the work stays kept."""
    outcome = await tool_calls.call(
        workspace,
        key=key,
        author=work["author"],
        tool=run_check.TOOL.name,
        arguments=run_check.RunCheck(command=check["command"], merge_key=key, kept_copy=work["copy"]),
        access=check["access"],
        seen={},
        unsandboxed=check["unsandboxed"],
        family=work["family"],
        checkpoint=work["checkpoint"],
        caller=check["caller"],
        hosts=check["hosts"],
    )
    # If the check has passed, the work has landed under this key, and this only fetches the report of that.
    report = await private_copies.decide_on_work(workspace, key=key, decision="keep", **work)
    if report["merge"]["state"] in AWAITING_DECISION and not report["merge"]["conflicts"]:
        said = "\n".join(outcome["text"][-MOST_CHARACTERS:].splitlines()[-MOST_LINES:])
        verdict = "did not pass" if outcome.get("exit_code") else "got no verdict from"
        report["notes"].append(
            f"As merged with the workspace, it {verdict} its check, `{check['command']}`:\n{said}"
        )
    return {"outcome": outcome, "report": report}
