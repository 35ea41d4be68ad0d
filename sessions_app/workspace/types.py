"""What goes into and comes out of a workspace. All of it is JSON, as it may cross to a LOCAL runner."""

from typing import Literal, TypedDict

# Approval is the caller's business, so ASK arrives here as READ_WRITE.
Access = Literal["READ_ONLY", "READ_WRITE", "FULL"]


class WorkspaceError(Exception):
    """A refusal or failure whose message says why, and what to do."""


class Skill(TypedDict):
    name: str
    description: str
    path: str


class Conventions(TypedDict):
    instructions: dict[str, str]  # AGENTS.md and CLAUDE.md, by path
    skills: list[Skill]
    role_files: dict[str, str]  # their text, by path
    problems: list[str]  # each names a file that cannot be used, and the cause


class Survey(TypedDict):
    root: str
    platform: str
    shell: str
    is_git: bool
    has_sandbox: bool
    conventions: Conventions


class Change(TypedDict):
    """The net of all that one author has done to one path."""

    author: str
    path: str
    type: Literal["CREATED", "MODIFIED", "DELETED", "NONE"]  # NONE: it is back as it was
    lines_added: int
    lines_deleted: int
    diff: str  # empty for a binary or very large file
    uncertain: bool  # overlapping commands mean that another author may have made it


class Outcome(TypedDict):
    text: str  # for the model; the cause, if it failed
    failed: bool
    changes: list[Change]
    seen: dict[str, str]  # fingerprints, by path, of the files that the author now knows


class Merge(TypedDict):
    conflicts: list[str]
    branch: str  # where the work is kept, if it could not be merged
