"""What an agent is told of a workspace before it starts."""

from typing_extensions import TypedDict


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
