"""grep: finds lines in files."""

import os
import re
import stat

from pydantic import Field

from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all
from sessions_app.workspace.git.logins import is_settings_file
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.outcomes import Outcome, outcome

from .handling import WorkspaceCall, WorkspaceHandler
from .search import MOST_LINES, SearchResults, path_matcher, run_ripgrep

GREP_OPTIONS = "--line-number --with-filename --no-heading --crlf --max-columns=400 --max-columns-preview"


class Grep(Arguments):
    """Search files' text."""

    pattern: str = Field(description="A regular expression. (?i) ignores case.")
    path: str = "."
    glob: str = Field("", description="Such as *.py.")
    context: int = Field(0, ge=0, le=100, description="Lines to show around each match.")
    include_ignored: bool = False


async def grep(call: WorkspaceCall, wanted: Grep) -> Outcome:
    folder, name = call.locate(wanted.path)
    path = folder.resolve(name)
    status = folder.stat(path)
    if not status or not (stat.S_ISDIR(status.st_mode) or stat.S_ISREG(status.st_mode)):
        raise WorkspaceError(f"{wanted.path} is not a file or folder in the workspace.")
    if is_settings_file(folder, path):
        raise WorkspaceError("Git's settings may hold a login, so they are not searched. Use read_file.")
    matches = path_matcher(folder, wanted.glob or "*")

    def is_wanted(found: str) -> bool:
        is_named = matches(found) or matches(found.removeprefix(f"{path}/"))
        return is_named and not is_settings_file(folder, found)

    results = SearchResults(is_wanted, b"\n")
    options = [*GREP_OPTIONS.split(), "--engine=auto", f"--regexp={wanted.pattern}"]
    options.append(f"--max-count={MOST_LINES + 1}")  # or a log that the glob leaves out floods the worker
    options += [f"--context={wanted.context}", "--no-context-separator"]
    if re.search(r"\n|(?<!\\)\\n", wanted.pattern):
        options.append("--multiline")
    await run_ripgrep(folder, options, path, results, wanted.include_ignored)
    # Outside the workspace, as in saved output, a match is named as the call named it.
    above = (
        "" if folder is call.folder else os.path.normpath(wanted.path).removesuffix(name).rstrip("/") + "/"
    )
    return outcome(results.text("No matches.", above))


TOOL = Tool(
    name="grep",
    arguments=Grep,
    kind=Kind.SEARCH,
    offered=to_all,
    approval=approval.never,
    label=Label(gettext_noop("Search"), "search", "pattern"),
    handler=WorkspaceHandler(grep),
)
