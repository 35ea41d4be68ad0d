"""write_file: creates a file, or replaces all of one."""

from sessions_app.tooling import approval
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_writers
from sessions_app.workspace.files import editing

from .handling import WorkspaceHandler
from .writing import FileWrite, preview, write


class WriteFile(FileWrite):
    """Create a file and its folders, or replace one that you have read in full."""

    replaces_all_content = True

    content: str
    encoding: str = ""

    def applied_to(self, name: str, old: bytes | None) -> tuple[bytes, str]:
        new = editing.rewrite(old or b"", self.content, self.encoding)
        return new, f"{'Created' if old is None else 'Replaced'} {name}."


TOOL = Tool(
    name="write_file",
    arguments=WriteFile,
    kind=Kind.WRITE,
    offered=to_writers,
    approval=approval.at_ask_level,
    label=Label(gettext_noop("Write"), "pencil", "path"),
    handler=WorkspaceHandler(write, preview),
    role_names=("write",),
)
