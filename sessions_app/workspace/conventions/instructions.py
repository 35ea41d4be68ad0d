"""Reads instruction files, such as AGENTS.md, with the files that they import."""

import os
import re
from collections import deque
from collections.abc import Iterator

from sessions_app.workspace.files.folder import Folder, parents
from sessions_app.workspace.files.globs import glob_matcher
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.survey import NestedInstructions

from . import frontmatter
from .bounded_files import ConventionFiles, Problems
from .places import SetupFolder, places_for, project_place

MAX_INSTRUCTION_CHARS = 100_000
MAX_IMPORTS = 200
MAX_IMPORT_HOPS = 5
MAX_MENTIONS = 1000
MAX_PATTERNS = 100
UNREADABLE = "[This file could not be read.]"

_IMPORT = re.compile(r"(?<![^\s(*])@((?:\\ |[^\s`])+)")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")
_CODE_SPAN = re.compile(r"``.*?``|`[^`]*`")
_COMMA_OUTSIDE_BRACES = re.compile(r",(?![^{}]*\})")


class InstructionReader:
    """Collects instructions within one limit. Give it the nearest place first, as the last are cut."""

    def __init__(self) -> None:
        self.has_path_rules = False
        self._by_place: list[dict[str, str]] = []
        self._texts, self._room = {""}, MAX_INSTRUCTION_CHARS
        self._imported: set[str] = set()

    def found(self) -> dict[str, str]:
        """The texts by path, the most general first."""
        return {path: text for texts in reversed(self._by_place) for path, text in texts.items()}

    def add_general(self, place: SetupFolder) -> None:
        """Add the instructions that apply to everything in a place."""
        rules = [path for path, patterns in self._rules(place) if not patterns]
        self.add(place.files, place.instructions + rules)

    def add_matching(self, place: SetupFolder, paths: list[str], base: str) -> None:
        """Add a place's rules whose patterns, relative to the folder `base`, match any of these paths."""
        relative = [os.path.relpath(f"/{path}", f"/{base}") for path in paths]
        relative = [path for path in relative if not path.startswith("../")]
        matching = []
        for path, patterns in self._rules(place):
            try:
                if any(any(map(glob_matcher(f"./{pattern}"), relative)) for pattern in patterns):
                    matching.append(path)
            except WorkspaceError as error:
                place.files.report(path, f"skipped: {error}")
        self.add(place.files, matching)

    def add(self, files: ConventionFiles, paths: list[str]) -> None:
        self._by_place.append({})
        pending = deque((path, 0) for path in paths)
        while pending:
            path, hops = pending.popleft()
            if files.problems.is_out_of_time(files.name_of(path)):
                return
            text = files.read(path, may_cut=True)
            if text is None:
                self._by_place[-1][files.name_of(path)] = UNREADABLE
                continue
            self._keep(files, path, text.strip())
            if not hops and os.path.basename(path).lower().startswith("agents."):
                continue  # that format has no imports
            for target in _imports(files, path, text):
                if files.name_of(target) in self._imported:
                    continue
                if hops == MAX_IMPORT_HOPS or len(self._imported) == MAX_IMPORTS:
                    limits = f"{MAX_IMPORTS} files and {MAX_IMPORT_HOPS} hops"
                    files.report(path, f"its import of {target} was skipped: imports are limited to {limits}")
                    break
                self._imported.add(files.name_of(target))
                pending.append((target, hops + 1))

    def _keep(self, files: ConventionFiles, path: str, text: str) -> None:
        if text in self._texts:
            return
        self._texts.add(text)
        name, room = files.name_of(path), self._room
        if len(text) > room:
            fate = "cut" if room else "skipped"
            files.report(path, f"{fate}: instructions are limited to {MAX_INSTRUCTION_CHARS:,} characters")
        if room:
            ending = f"\n\n[Cut here. Read the rest in {name}.]" if len(text) > room else ""
            self._by_place[-1][name] = text[:room] + ending
        self._room = max(0, room - len(text))

    def _rules(self, place: SetupFolder) -> Iterator[tuple[str, list[str]]]:
        """Each rule file of a place, with the patterns of the files that it is for, if it has any."""
        for path in (path for folder in place.rules for path in place.files.markdown_under(folder)):
            patterns = _patterns(place.files.read(path, may_cut=True) or "")
            self.has_path_rules |= bool(patterns)
            yield path, patterns


def nested_instructions(folder: Folder, paths: list[str], personal: bool) -> NestedInstructions:
    """Find the instructions for these paths that a survey leaves out."""
    problems, reader = Problems(), InstructionReader()
    outer = places_for(folder, problems, personal)
    files, known_to_survey = outer[0].files, problems.listed()
    paths = [resolved for path in paths if (resolved := _resolved(folder, path))]
    subfolders = {parent for path in paths for parent in parents(f"{path}/")}
    for subfolder in sorted(subfolders, key=lambda path: (-path.count("/"), path)):
        if problems.is_out_of_time(subfolder):
            break
        place = project_place(files, subfolder)
        reader.add_general(place)
        reader.add_matching(place, paths, subfolder)
    from_root = [f"{folder.root}/{path}" for path in paths]
    for place in outer:
        base = os.path.join(folder.root, place.folder) if place.files is files else folder.root
        reader.add_matching(place, from_root, base)
    return {
        "instructions": reader.found(),
        "problems": [problem for problem in problems.listed() if problem not in known_to_survey],
        "has_path_rules": reader.has_path_rules,
    }


def _resolved(folder: Folder, path: str) -> str:
    try:
        return folder.resolve(path)
    except (WorkspaceError, OSError, ValueError):
        return ""


def _patterns(text: str) -> list[str]:
    """The patterns under `paths` in a rule file's front matter."""
    try:
        value = frontmatter.parse(text, ("paths",))[0].get("paths", [])
    except frontmatter.FrontMatterError:
        return []
    listed = _COMMA_OUTSIDE_BRACES.split(value) if isinstance(value, str) else value
    patterns = [item.strip(" \n\"'") for item in listed if isinstance(item, str)]
    return [pattern if "/" in pattern else f"**/{pattern}" for pattern in patterns if pattern][:MAX_PATTERNS]


def _imports(files: ConventionFiles, path: str, text: str) -> list[str]:
    """The files that `@path` names outside code. Any other @ is a handle or a package name."""
    targets, root = [], files.folder.root
    mentions = list(dict.fromkeys(_IMPORT.findall(_without_code(text))))
    if len(mentions) > MAX_MENTIONS:
        files.report(path, f"only its first {MAX_MENTIONS:,} @ mentions were tried as imports")
    for mention in mentions[:MAX_MENTIONS]:
        name = mention.replace("\\ ", " ").partition("#")[0].rstrip(".,;:!?)*\"'")
        expanded = os.path.expanduser(name) if name.startswith("~/") else name
        target = os.path.relpath(os.path.join(root, os.path.dirname(path), expanded), root)
        if not files.may_reach(target):
            files.report(path, f"its import of {name[:200]} was skipped: it is outside the workspace")
        elif files.is_file(target):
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
