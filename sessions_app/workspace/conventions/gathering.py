"""The agent set-up that a repository already has: instructions, skills and role files."""

import os
import re
from collections import deque
from pathlib import Path

from sessions_app.common.strings import storable
from sessions_app.workspace.conventions import frontmatter
from sessions_app.workspace.conventions.bounded_files import ConventionFiles
from sessions_app.workspace.types.survey import Conventions, Skill

MAX_INSTRUCTION_CHARS = 100_000
MAX_IMPORTS = 200
MAX_IMPORT_HOPS = 5
MAX_MENTIONS = 1000
MAX_SKILLS = 500
MAX_DESCRIPTION_CHARS = 1024
MAX_ROLE_FILES = 1000
MAX_ROLE_CHARS = 8_000_000

_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s`])+)")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_CODE_SPAN = re.compile(r"``.*?``|`[^`]*`")


def gather(root: Path) -> Conventions:
    files = ConventionFiles(root)
    top = files.named("", "agents.md", "claude.md", ".claude", ".agents", ".opencode", ".mcp.json")

    def at_top(*names: str) -> list[str]:
        return [path for path in top if path.lower() in names]

    def inside(folders: list[str], *names: str) -> list[str]:
        return [path for folder in folders for path in files.named(folder, *names)]

    for path in at_top(".mcp.json"):
        files.report(
            path,
            "a repository's MCP servers are never started. "
            'An admin can add them at /admin/, under "MCP servers"',
        )
    claude = at_top(".claude")
    return Conventions(
        instructions=_instructions(files, at_top("agents.md", "claude.md") + inside(claude, "claude.md")),
        skills=_skills(files, inside(at_top(".claude", ".agents"), "skills")),
        role_files=_role_files(
            files, inside(claude, "agents") + inside(at_top(".opencode"), "agents", "agent")
        ),
        problems=files.problems(),
    )


def read_role_files(folder: Path) -> tuple[dict[str, str], list[str]]:
    """The role files under a folder, by paths that begin with the folder's name, and the problems."""
    files = ConventionFiles(folder)
    texts = {f"{folder.name}/{path}": text for path, text in _role_files(files, [""]).items()}
    return texts, [f"{folder.name}/{problem}" for problem in files.problems()]


def _instructions(files: ConventionFiles, paths: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    texts, room = {""}, MAX_INSTRUCTION_CHARS
    pending = deque((path, 0) for path in paths)
    imported: set[str] = set()
    while pending:
        path, hops = pending.popleft()
        text = (files.read(path, may_cut=True) or "").strip()
        if text not in texts:
            texts.add(text)
            if len(text) > room:
                fate = "cut" if room else "skipped"
                files.report(
                    path, f"{fate}: instructions are limited to {MAX_INSTRUCTION_CHARS:,} characters"
                )
            if room:
                ending = f"\n\n[Cut here. Read the rest in {path}.]" if len(text) > room else ""
                found[storable(path)] = storable(text[:room] + ending)
            room = max(0, room - len(text))
        if not hops and path.lower() == "agents.md":
            continue
        for target in _imports(files, path, text):
            if target in imported:
                continue
            if hops == MAX_IMPORT_HOPS or len(imported) == MAX_IMPORTS:
                limits = f"{MAX_IMPORTS} files and {MAX_IMPORT_HOPS} hops"
                files.report(path, f"its import of {target} was skipped: imports are limited to {limits}")
                break
            imported.add(target)
            pending.append((target, hops + 1))
    return found


def _imports(files: ConventionFiles, path: str, text: str) -> list[str]:
    """The files that `@path` names outside code. Any other @ is a handle or a package name."""
    targets = []
    mentions = list(dict.fromkeys(_IMPORT.findall(_without_code(text))))
    if len(mentions) > MAX_MENTIONS:
        files.report(path, f"only its first {MAX_MENTIONS:,} @ mentions were tried as imports")
    for mention in mentions[:MAX_MENTIONS]:
        name = mention.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?)*\"'")
        target = os.path.relpath(os.path.join(files.root, os.path.dirname(path), name), files.root)
        if name.startswith("~/") or target.split("/")[0] == "..":
            files.report(path, f"its import of {name[:200]} was skipped: it is outside the workspace")
        elif os.path.isfile(os.path.join(files.root, target)):
            targets.append(target)
        elif name.lower().endswith(".md"):
            files.report(path, f"its import of {name[:200]} was skipped: there is no such file")
    return targets


def _without_code(text: str) -> str:
    lines, fence = [], ""
    for line in text.split("\n"):
        mark = _FENCE.match(line)
        if mark and mark[1].startswith(fence):
            fence = "" if fence else mark[1]
        elif not fence:
            lines.append(_CODE_SPAN.sub(" ", line))
    return "\n".join(lines)


def _skills(files: ConventionFiles, folders: list[str]) -> list[Skill]:
    skills: dict[str, Skill] = {}
    found = (path for folder in folders for path in files.markdown_under(folder, stop_at="skill.md"))
    for count, path in enumerate(path for path in found if Path(path).name.lower() == "skill.md"):
        if count == MAX_SKILLS:
            files.report(path, f"skipped, with the skills after it: the limit is {MAX_SKILLS}")
            break
        text = files.read(path)
        try:
            skill = None if text is None else _skill(path, text)
        except frontmatter.FrontMatterError as error:
            files.report(path, f"skipped: {error}")
            continue
        if skill:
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
        path=storable(path),
    )


def _role_files(files: ConventionFiles, folders: list[str]) -> dict[str, str]:
    texts, size = {}, 0
    found = (path for folder in folders for path in files.markdown_under(folder))
    for count, path in enumerate(found):
        if count == MAX_ROLE_FILES or size > MAX_ROLE_CHARS:
            limits = f"{MAX_ROLE_FILES:,} files and {MAX_ROLE_CHARS:,} characters"
            files.report(path, f"skipped, with the role files after it: the limits are {limits}")
            break
        if (text := files.read(path)) is not None:
            texts[storable(path)] = text
            size += len(text)
    return texts
