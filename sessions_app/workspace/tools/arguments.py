"""The arguments of the workspace tools. Docstrings and descriptions are what the model reads."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field, model_validator

PATH = "Relative to the workspace."


class Arguments(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def null_means_default(cls, given: Any) -> Any:
        if isinstance(given, dict):
            return {name: value for name, value in given.items() if value is not None}
        return given


class ReadFile(Arguments):
    """Read a text file, or list a folder. A long file comes in parts, each saying how to read on."""

    path: str = Field(description=PATH)
    offset: int = Field(1, description="First line to read, from 1. Negative counts from the end.")
    limit: int = Field(2000, ge=1, description="Most lines to read.")
    column: int = Field(0, ge=0, description="Characters to skip, to read on in a huge line.")


class WriteFile(Arguments):
    """Create a file and its folders, or replace one that you have read. To change a part, use edit_file."""

    path: str = Field(description=PATH)
    content: str = Field(description="The whole text.")


class EditFile(Arguments):
    """Replace exact text in a file as it is now. Safe while others edit the same file."""

    path: str = Field(description=PATH)
    old_string: str = Field(description="Text to replace, with its indentation. Must occur exactly once.")
    new_string: str = Field(description="Text to put in its place.")
    replace_all: bool = Field(False, description="Replace every occurrence.")


class Glob(Arguments):
    """List files by name, leaving out what .gitignore does."""

    pattern: str = Field(description="Such as src/**/*.{js,ts}. With no slash, it matches at any depth.")


class Grep(Arguments):
    """Search files, leaving out what .gitignore does. Gives path:line:text."""

    pattern: str = Field(description="A ripgrep regular expression. Start with (?i) to ignore case.")
    path: str = Field(".", description="File or folder to search.")
    glob: str = Field("", description="Only files that match, such as *.py.")


class Shell(Arguments):
    """Run a command in a new shell in the workspace, with no stdin or terminal. Gives the exit code, and the head and tail of the output. Background processes and /tmp do not outlast it."""  # noqa: E501

    command: str = Field(min_length=1, description="The command line.")
    timeout_seconds: float = Field(600, gt=0, le=86_400, description="When to kill it.")
    network: bool = Field(False, description="Set if it needs the network; the user is asked.")


TOOLS: dict[str, type[BaseModel]] = {
    "read_file": ReadFile,
    "write_file": WriteFile,
    "edit_file": EditFile,
    "glob": Glob,
    "grep": Grep,
    "shell": Shell,
}
READ_TOOLS = frozenset({"read_file", "glob", "grep"})
