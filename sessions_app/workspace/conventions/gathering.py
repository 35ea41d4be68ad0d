"""Gathers the agent set-up that a workspace already has: instructions, skills and role files."""

import os
from collections.abc import Iterator
from pathlib import Path

from sessions_app.common.strings import storable
from sessions_app.workspace.files.folder import Folder, within
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.survey import Conventions, Skill

from . import frontmatter
from .bounded_files import ConventionFiles, Problems
from .instructions import InstructionReader
from .places import SetupFolder, places_for

MAX_SKILLS = 2000
MAX_DESCRIPTION_CHARS = 1024
MAX_OUTSIDE_SKILL_CHARS = 2_000_000
MAX_ROLE_FILES = 1000
MAX_ROLE_CHARS = 8_000_000


def gather(folder: Folder, personal: bool = False) -> Conventions:
    """Read a workspace's set-up. With `personal`, also that of the person who runs this process."""
    problems, reader = Problems(), InstructionReader()
    places = places_for(folder, problems, personal)
    for place in places:
        reader.add_general(place)
    return Conventions(
        instructions=reader.found(),
        role_files=_role_files([(place.files, path) for place in places for path in place.roles]),
        skills=_skills(places),
        problems=problems.listed(),
        has_path_rules=reader.has_path_rules,
    )


def read_role_files(folder: Path) -> tuple[dict[str, str], list[str]]:
    """The role files under a folder, by paths that begin with the folder's name, and the problems."""
    problems, real = Problems(), os.path.realpath(folder)
    files = ConventionFiles(Folder(real, real), problems, label=folder.name)
    return _role_files([(files, "")]), problems.listed()


def folder_of_skill(folder: Folder, wanted: str) -> tuple[Folder, str]:
    """Where the skill that `gather` gave this path really is: a folder, and the skill's path in it."""
    for files, path in _skill_files(places_for(folder, Problems(), personal=True)):
        if files.name_of(path) == wanted and not files.is_in_workspace(path):
            found, inner = files.locate(os.path.dirname(path))
            # A repository could link one of its skills to a folder that holds your ignored files.
            if within(wanted, "..") and "skills" not in inner.lower().split("/"):
                raise WorkspaceError("Its folder is a link to one that is not among the skills.")
            return found, inner
    raise WorkspaceError("It is no longer there.")


def _skill_files(places: list[SetupFolder]) -> Iterator[tuple[ConventionFiles, str]]:
    return (
        (place.files, path)
        for place in places
        for folder in place.skills
        for path in place.files.markdown_under(folder, stop_at="skill.md")
        if os.path.basename(path).lower() == "skill.md"
    )


def _skills(places: list[SetupFolder]) -> list[Skill]:
    skills: dict[str, Skill] = {}
    room = MAX_OUTSIDE_SKILL_CHARS
    for count, (files, path) in enumerate(_skill_files(places)):
        if count == MAX_SKILLS or room < 0:
            limits = (
                f"{MAX_SKILLS:,} skills, and {MAX_OUTSIDE_SKILL_CHARS:,} characters outside the workspace"
            )
            files.report(path, f"skipped, with the skills after it: the limits are {limits}")
            break
        if (text := files.read(path)) is None:
            continue
        try:
            skill = _skill(files.name_of(path), text)
        except frontmatter.FrontMatterError as error:
            files.report(path, f"skipped: {error}")
            continue
        if skill:
            if not files.is_in_workspace(path):
                skill["text"], room = text, room - len(text)
            first = skills.setdefault(skill["name"].lower(), skill)
            if first["description"] != skill["description"]:
                files.report(path, f"skipped: {first['path']} has the same name")
    return list(skills.values())


def _skill(path: str, text: str) -> Skill | None:
    fields, body = frontmatter.parse(text, ("name", "description", "disablemodelinvocation"))
    if str(fields.get("disablemodelinvocation")).lower() in ("true", "yes", "on"):
        return None
    name = fields.get("name") or Path(path).parent.name
    description = fields.get("description") or body.partition("\n\n")[0].lstrip("# ")
    if not isinstance(name, str):
        raise frontmatter.FrontMatterError("`name` must be text")
    if not description:
        raise frontmatter.FrontMatterError("it has no description")
    return Skill(
        name=storable(frontmatter.one_line(name, 100)),
        description=storable(frontmatter.one_line(description, MAX_DESCRIPTION_CHARS)),
        path=path,
    )


def _role_files(folders: list[tuple[ConventionFiles, str]]) -> dict[str, str]:
    texts, size = {}, 0
    found = ((files, path) for files, folder in folders for path in files.markdown_under(folder))
    for count, (files, path) in enumerate(found):
        if count == MAX_ROLE_FILES or size > MAX_ROLE_CHARS:
            limits = f"{MAX_ROLE_FILES:,} files and {MAX_ROLE_CHARS:,} characters"
            files.report(path, f"skipped, with the role files after it: the limits are {limits}")
            break
        if (text := files.read(path)) is not None:
            texts[files.name_of(path)] = text
            size += len(text)
    return texts
