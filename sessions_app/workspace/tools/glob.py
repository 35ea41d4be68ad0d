"""glob: finds files by name."""

from pydantic import Field

from sessions_app.tooling import approval
from sessions_app.tooling.arguments import Arguments
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_all
from sessions_app.workspace.types.outcomes import Outcome, outcome

from .handling import WorkspaceCall, WorkspaceHandler
from .search import SearchResults, path_matcher, run_ripgrep


class Glob(Arguments):
    """List files by name."""

    pattern: str = Field(description="Such as src/**/*.{js,ts}. With no slash, it matches at any depth.")
    include_ignored: bool = False


async def glob(call: WorkspaceCall, wanted: Glob) -> Outcome:
    folder = call.folder
    results = SearchResults(path_matcher(folder, wanted.pattern), b"\0")
    await run_ripgrep(folder, ["--files"], "", results, wanted.include_ignored)
    return outcome(results.text("No files match."))


TOOL = Tool(
    name="glob",
    arguments=Glob,
    kind=Kind.SEARCH,
    offered=to_all,
    approval=approval.never,
    label=Label(gettext_noop("Find files"), "search", "pattern"),
    handler=WorkspaceHandler(glob),
)
