"""edit_file: replaces a part of a file."""

from pydantic import Field

from sessions_app.tooling import approval
from sessions_app.tooling.labels import Label, gettext_noop
from sessions_app.tooling.tool import Kind, Tool, to_writers
from sessions_app.workspace.files import editing
from sessions_app.workspace.types import WorkspaceError

from .handling import WorkspaceHandler
from .writing import FileWrite, preview, write


class EditFile(FileWrite):
    """Replace exact text in a file. Safe while others edit it."""

    replaces_all_content = False

    old_string: str = Field(description="With its indentation. Must occur once, unless replace_all.")
    new_string: str
    replace_all: bool = False
    encoding: str = ""

    def applied_to(self, name: str, old: bytes | None) -> tuple[bytes, str]:
        if old is None:
            raise WorkspaceError(f"{name} does not exist. Create it with write_file.")
        new, places = editing.edit(old, self.old_string, self.new_string, self.replace_all, self.encoding)
        return new, f"Edited {name}." if places == 1 else f"Edited {name} in {places} places."


TOOL = Tool(
    name="edit_file",
    arguments=EditFile,
    kind=Kind.WRITE,
    offered=to_writers,
    approval=approval.at_ask_level,
    label=Label(gettext_noop("Edit"), "pencil", "path", ("old_string", "new_string")),
    handler=WorkspaceHandler(write, preview),
    role_names=("edit",),
)
