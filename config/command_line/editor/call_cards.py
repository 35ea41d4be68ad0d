"""How an editor is shown one tool call. `write_diff` uses the database and the workspace."""

import contextlib
import os
import re

from config.command_line.frontend.wording import subject_of
from sessions_app.actions.changes import ask_workspace
from sessions_app.agent.registry import built_in_tools
from sessions_app.common.errors import Conflict
from sessions_app.common.strings import Json
from sessions_app.models import Mode, Session
from sessions_app.workspace.tools import write_file

KIND_BY_ICON = {
    "file": "read",
    "search": "search",
    "pencil": "edit",
    "terminal": "execute",
    "download": "fetch",
    "thought": "think",
}
LONGEST_OUTPUT = 20_000  # characters


def card(session: Session, name: str, arguments: Json) -> Json:
    """The fields of a call that its name and arguments give."""
    tool = built_in_tools().get(name)
    title = f"{tool.label.verb if tool else name} {subject_of(name, arguments)}".strip()
    kind = KIND_BY_ICON.get(tool.label.icon, "other") if tool else "other"
    fields: Json = {"title": title, "kind": kind, "rawInput": arguments}
    if tool and tool.label.subject == "path" and (path := _path(session, arguments)):
        fields["locations"] = [{"path": path}]
        texts = [arguments.get(each) for each in tool.label.compared or ()]
        if texts and all(isinstance(text, str) for text in texts):
            fields["content"] = [{"type": "diff", "path": path, "oldText": texts[0], "newText": texts[1]}]
    return fields


def write_diff(session: Session, name: str, arguments: Json, done_at: int | None) -> list[Json]:
    """The diff of a call that writes a whole file, if it can be known. `done_at` is the result's `seq`."""
    path, new = _path(session, arguments), arguments.get("content")
    is_here = session.execution_mode == Mode.CLOUD and not session.copy
    if name == write_file.TOOL.name and is_here and path and isinstance(new, str):
        with contextlib.suppress(Conflict):
            asked = {"path": path, "author": session.uid, "checkpoint": done_at}
            if old := ask_workspace(session, "text_before_write", asked):
                return [{"type": "diff", "path": path, "oldText": old["text"], "newText": new}]
    return []


def text_content(text: str) -> Json:
    return {"type": "content", "content": {"type": "text", "text": text}}


def output_content(text: str) -> Json:
    """A tool's output, of which a long one keeps its start and its end."""
    half = LONGEST_OUTPUT // 2
    return text_content(
        fenced(text if len(text) <= LONGEST_OUTPUT else f"{text[:half]}\n[...]\n{text[-half:]}")
    )


def fenced(text: str) -> str:
    """Editors read text as Markdown, so any other goes in a code block."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text.rstrip()}\n{fence}"


def _path(session: Session, arguments: Json) -> str:
    path = arguments.get("path")
    return os.path.normpath(os.path.join(session.workspace, path)) if isinstance(path, str) and path else ""
