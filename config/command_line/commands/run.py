"""`retinue run`. The task has a worker to itself, in this process and so with this environment."""

import atexit
import os
import sys
from pathlib import Path
from typing import Any

from config.command_line.frontend.launch import launched, workspace_folder
from config.command_line.terminal.task_input import PipedText, is_pipe, parse_json, read_schema
from config.environment import SetupError
from config.processes import startup


def run(
    user: str | None,
    prompt: str | None,
    workspace: str | None,
    latest: bool,
    resume: str | None,
    output: str,
    output_schema: Path | None,
    waits_for_stdin: bool,
    workflow: str | None,
    args: str | None,
    **options: Any,
) -> int:
    piped = PipedText()
    if workflow is not None and (prompt or latest or resume or output_schema or waits_for_stdin):
        raise SetupError("--workflow takes no prompt, --stdin, --continue, --resume or --output-schema.")
    if workflow is None and args is not None:
        raise SetupError("--args is for --workflow.")
    if workflow is None and prompt is None and not waits_for_stdin:
        raise SetupError("Give the task as PROMPT, or - to read it from stdin.")
    folder = workspace_folder(workspace)
    schema = read_schema(output_schema) if output_schema else ""
    workflow_args = None if args is None else parse_json("--args", args)
    # The program that writes to a pipe may still be changing the workspace.
    starts_at_once = not (latest or resume or (sys.stdin and is_pipe(0)))
    with launched(user, prefers_server=False, starts_in=folder if starts_at_once else None) as runtime:
        with startup.loading():
            from config.command_line.frontend.session_choice import SessionOptions, chosen_session
            from config.command_line.terminal import task_start
            from config.command_line.terminal.task import Task
        earlier = chosen_session(runtime.user, folder if workspace or latest else None, latest, resume)
        start = task_start.TaskStart(runtime, folder, SessionOptions(**options), earlier)
        if workflow is not None:
            start.workflow = task_start.find_workflow(workflow, folder, workflow_args)
        else:
            typed = "" if prompt in (None, "-") else prompt
            text = piped.read(required=waits_for_stdin or prompt == "-")
            start.prompt, start.schema = "\n\n".join(filter(None, (typed, text.strip() and text))), schema
            if not start.prompt.strip():
                raise SetupError("The prompt is empty.")
        code = Task(runtime, start, output).run()
    atexit.register(_exit_without_unloading, code)
    return code


def _exit_without_unloading(code: int) -> None:
    """End the process once its threads have, with no other exit handler and no slow freeing of modules."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
