"""The process_output tool: what a background process has printed since the agent last looked."""

import asyncio
import time

from pydantic import Field

from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all
from sessions_app.workspace.sandbox.running_calls import current_call
from sessions_app.workspace.types.outcomes import Outcome

from .handling import WorkspaceCall, WorkspaceHandler
from .process_reading import find_process, has_news, read_news

POLL_SECONDS = 0.1
SETTLE_SECONDS = 0.1  # after new output, so that its next lines, or the end, come in the same answer


class ProcessOutput(Arguments):
    """Read a background process's new output."""

    process_id: str
    wait_seconds: float = Field(0, ge=0, le=86_400, description="For more output, or its end.")


async def process_output(call: WorkspaceCall, wanted: ProcessOutput) -> Outcome:
    files, _ = find_process(call, wanted.process_id)
    deadline, interrupted = time.monotonic() + wanted.wait_seconds, current_call().interrupted
    while (left := deadline - time.monotonic()) > 0:
        if interrupted.is_set():
            return read_news(call, wanted.process_id) | {"interrupted": True}
        if has_news(files, call.author):
            await asyncio.sleep(SETTLE_SECONDS if files.is_alive() else 0)
            break
        await asyncio.sleep(min(POLL_SECONDS, left))
    return read_news(call, wanted.process_id)


TOOL = Tool(
    name="process_output",
    arguments=ProcessOutput,
    kind=Kind.COMMAND,
    offered=to_all,
    approval=approval.never,
    label=Label(gettext_noop("Read process"), "terminal", "process_id"),
    handler=WorkspaceHandler(process_output),
    role_names=("bashoutput",),
    granted_with="shell",
)
