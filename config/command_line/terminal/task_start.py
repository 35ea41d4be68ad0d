"""Gives the task of a `retinue run` to a new session, or to an earlier one."""

import os
import secrets
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from config.command_line.frontend.runtime import Runtime
from config.command_line.frontend.session_choice import SessionOptions
from config.environment import SetupError
from sessions_app.actions import requests
from sessions_app.actions.changes import ask_workspace
from sessions_app.common.errors import Conflict
from sessions_app.common.titles import clean_title
from sessions_app.models import Session
from sessions_app.resources import catalog
from sessions_app.workspace.operations.saved_workflows import FOLDER, LONGEST_SCRIPT, script_text
from sessions_app.workspace.types import WorkspaceError
from subagents_app.actions.starting import ANSWER_IN_JSON
from subagents_app.actions.workflows import NewWorkflow, start_for_user
from subagents_app.workflows.saved import examples


@dataclass
class TaskStart:
    runtime: Runtime
    folder: str
    options: SessionOptions
    earlier: Session | None
    prompt: str = ""
    schema: str = ""
    workflow: NewWorkflow | None = None
    unattended: bool = not (os.isatty(0) and sys.stderr.isatty())
    _event_id: str = field(default_factory=secrets.token_hex)  # makes it safe to repeat after an outage

    def open_session(self) -> Session:
        """The session as it was before the task."""
        user = self.runtime.user
        if not (session := self.earlier):
            session = requests.create_session(
                user,
                prompt=self._message() or None,
                title=clean_title(self.prompt),
                result_schema=self.schema,
                workspace=self.folder,
                unattended=self.unattended,
                event_id=self._event_id,
                **self.options.given(),
            )
            session.seq = 0
            return session
        catalog.endpoint_for(self.options.model or session.model)
        if not self.runtime.take_up(session, self.unattended):
            raise Conflict(
                f"Session {session.pk} is at work elsewhere. "
                f"Wait for it, or steer it with `retinue chat --resume {session.pk}`."
            )
        if self.schema and session.is_active:
            raise Conflict(f"Session {session.pk} has a turn to finish, which cannot be given a schema.")
        return self.options.apply_to(user, session)

    def give_task(self, session: Session) -> None:
        if self.workflow:
            start_for_user(session, self.workflow)
        elif self.earlier:
            requests.send_message(session, self._message(), self._event_id, result_schema=self.schema)

    def _message(self) -> str:
        return self.prompt + ANSWER_IN_JSON + self.schema if self.schema else self.prompt


def find_workflow(named: str, folder: str, args: Any) -> NewWorkflow:
    """The script in a file, or else the workspace's saved script or the example of that name."""
    path = Path(named)
    if path.name != named or path.suffix or path.is_file():
        with path.expanduser().open("rb") as file:
            try:
                return NewWorkflow(script_text(named, file.read(LONGEST_SCRIPT + 1)), path.stem, None, args)
            except WorkspaceError as error:
                raise SetupError(str(error)) from None
    saved = ask_workspace(Session(workspace=folder), "saved_workflow", {"name": named})
    if script := saved or examples().get(named.lower()):
        return NewWorkflow(script, named, None, args)
    raise SetupError(f"{named!r} is no file, no script in {FOLDER}/ and none of {', '.join(examples())}.")
