"""The stop_process tool."""

from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome

from .handling import WorkspaceCall, WorkspaceHandler
from .process_reading import find_process, read_news


class StopProcess(Arguments):
    """Kill a background process."""

    process_id: str


async def stop_process(call: WorkspaceCall, wanted: StopProcess) -> Outcome:
    files, state = find_process(call, wanted.process_id)
    if call.access == "READ_ONLY" and state["author"] != call.author:
        raise WorkspaceError("A read-only agent may stop only the processes that it started.")
    await files.stop("stop_process was called")
    if files.is_alive():
        raise WorkspaceError("It is still running, as its worker does not answer. It stops when that does.")
    return read_news(call, wanted.process_id)


TOOL = Tool(
    name="stop_process",
    arguments=StopProcess,
    kind=Kind.COMMAND,
    offered=to_all,
    approval=approval.never,
    label=Label(gettext_noop("Stop process"), "terminal", "process_id"),
    handler=WorkspaceHandler(stop_process),
    role_names=("killshell", "killbash"),
    granted_with="shell",
)
