"""What an agent is told of a workspace before it starts."""

from typing import NotRequired

from typing_extensions import TypedDict


class Skill(TypedDict):
    name: str
    description: str
    path: str
    text: NotRequired[str]  # of one outside the workspace, where read_file cannot go


class Conventions(TypedDict):
    instructions: dict[str, str]  # by path, the most general first
    skills: list[Skill]
    role_files: dict[str, str]  # their text, by path; of two with one name, the first counts
    problems: list[str]  # each names a file that cannot be used, and the cause
    has_path_rules: NotRequired[bool]  # some instructions apply only to files that match a pattern


class NestedInstructions(TypedDict):
    """The instructions that apply only to some paths in the workspace."""

    instructions: dict[str, str]
    problems: list[str]
    has_path_rules: bool


class Survey(TypedDict):
    root: str
    platform: str
    shell: str
    is_git: bool
    has_sandbox: bool
    conventions: Conventions
    branch: NotRequired[str]
    git_status: NotRequired[list[str]]  # its first lines; absent if not asked for, or not known
    nested: NotRequired[NestedInstructions]  # for the paths that the survey was asked about
