"""Tells a model what has changed since its prompt was written, and the instructions of the folders it enters.

News is appended to the history, and the prompt and tools stay as they are, so a provider's cache holds. What
the model knows is read from the history alone, so a compaction or a rewind cannot leave it uninformed.
"""

import posixpath
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import cast

from sessions_app.actions.briefings import brief_if_current, new_briefing, tell, warn
from sessions_app.common.errors import ToolError
from sessions_app.common.strings import storable
from sessions_app.llm.types import ToolCall
from sessions_app.models import Briefing, SessionType
from sessions_app.tooling.arguments import parse
from sessions_app.workspace.files import read_parts
from sessions_app.workspace.types import WorkspaceError
from sessions_app.workspace.types.survey import NestedInstructions, Survey

from . import prompts, topics
from .briefing import find_facts
from .history import History
from .registry import own_tools
from .setup_files import SetupReader
from .tool_use import ToolContext

NESTED = "nested:"  # begins the topic of an instruction file that applies only to some paths
ENTERED = "entered:"  # begins the record of a path that led to such files
GONE = ""  # the fingerprint of a topic that the model was told to forget
MOST_PATHS = 200
COMMAND_CHARACTERS = 2000  # of a command's start, in which paths are looked for
OPENING = "[Retinue] The following applies from now on, in place of anything earlier under the same heading."
# In a command: the folder after `cd`, or a word with a slash that does not begin with one.
_COMMAND_PATH = re.compile(r"""\bcd +["']?([\w./@-]+)|(?<![\w./@:$~-])([\w.@-]+/[\w./@-]*)""")


def own_copy(briefing: Briefing) -> Briefing:
    """Copy a briefing, which other runs may share, so that `ContextUpdates` can replace its facts."""
    return Briefing(briefing.digest, briefing.system, briefing.tools, briefing.facts)


class ContextUpdates:
    def __init__(self, context: ToolContext) -> None:
        self._context, self._session, self._briefing = context, context.session, context.briefing
        self._reader = SetupReader(context.services, context.session, context.workspace)
        self._is_child = context.session.type == SessionType.SUBAGENT
        self._has_path_rules = context.briefing.facts.get("has_path_rules", False)
        self._was_briefed_earlier = bool(context.session.briefing)  # and not just now, by this run
        self._history: History | None = None
        self._may_repeat = False
        self._looked_at: set[str] = set()

    async def tell(self, history: History, round_number: int) -> None:
        """Bring the model up to date, just before it is called.

        This asks the workspace once at most, as a runner keeps only its latest answer for a run that resumes.
        """
        key = f"{self._session.uid}-{round_number}-{history.new_request}-setup"
        is_new_history, self._may_repeat = history is not self._history, True
        if is_new_history:
            self._history, self._looked_at = history, set()
        paths = self._new_paths(history)
        surveys = (
            bool(history.new_request and (round_number or self._was_briefed_earlier)) and not self._is_child
        )
        nested, stale = None, set()
        try:
            if surveys:
                entered = [name.removeprefix(ENTERED) for name in history.told if name.startswith(ENTERED)]
                read = [read_parts.path_of(name) for name in history.seen][-MOST_PATHS:]
                paths = list(dict.fromkeys(paths + entered + [path for path in read if self._place_of(path)]))
                nested = await self._survey_again(key, paths, history)
                stale = {name for name in history.told if name.startswith(NESTED)}
            elif paths:
                nested = await self._reader.instructions_for(key, paths)
        except WorkspaceError as error:
            self._context.journal.defer(warn, [f"The instructions could not be read again: {error}"])
        current = self._nested_topics(nested) if nested else {}
        entered_now = dict.fromkeys((ENTERED + path for path in paths), GONE) if current else {}
        if surveys or is_new_history:
            current = self._present_topics() | current
            stale |= self._told_of_workspace(history)
        await self._append(history, current, stale - current.keys(), entered_now)

    async def tell_again_if_compacted(self, history: History) -> None:
        """Repeat the news that a compaction since `tell` has dropped.

        It does so once for each `tell`, or a context with no room for the news would be compacted for ever.
        """
        if history is not self._history and self._may_repeat:
            self._may_repeat = False
            present = self._present_topics()
            await self._append(history, present, self._told_of_workspace(history) - present.keys(), {})

    def _told_of_workspace(self, history: History) -> set[str]:
        """The topics that a survey would find again. A subagent makes none."""
        return {name for name in history.told if not (self._is_child or name.startswith((NESTED, ENTERED)))}

    async def _append(
        self, history: History, current: dict[str, str], gone: set[str], more: dict[str, str]
    ) -> None:
        if "told" not in self._briefing.facts:  # release 0.1.0 did not record what a prompt says
            history.told = topics.fingerprints(self._present_topics()) | history.told
        prints = topics.fingerprints(current)
        told = {name: value for name, value in prints.items() if history.told.get(name) != value}
        sections = [current[name] for name in told]
        for name in sorted(name for name in gone if history.told[name] != GONE):
            told[name] = GONE
            is_file = name.startswith((topics.FILE, NESTED))
            subject = f"instructions from {name.partition(':')[2]}" if is_file else f"list of {name}"
            sections.append(f"No longer applies: the earlier {subject}.")
        if told:
            await self._context.journal.write(tell, "\n\n".join([OPENING, *sections]), told | more)

    def _present_topics(self) -> dict[str, str]:
        session, facts = self._session, self._briefing.facts
        present = topics.permission_topic(session, session.permission_level, facts)
        if not self._is_child:
            instructions = cast(Survey, facts["survey"])["conventions"]["instructions"]
            present |= topics.setup_topics(facts, self._briefing.tools, instructions)
        return present

    def _nested_topics(self, nested: NestedInstructions) -> dict[str, str]:
        self._has_path_rules |= nested["has_path_rules"]
        if nested["problems"]:
            self._context.journal.defer(warn, nested["problems"])
        return {
            NESTED + path: prompts.nested_instructions_text(path, text)
            for path, text in nested["instructions"].items()
        }

    async def _survey_again(self, key: str, paths: list[str], history: History) -> NestedInstructions | None:
        """Replace the briefing's facts by the present ones, and return the instructions for `paths`."""
        context, briefing = self._context, self._briefing
        survey = await self._reader.survey(key, paths=paths)
        facts, _, warnings = await find_facts(context.services, self._session, survey, retry_mcp=True)
        facts["told"] = briefing.facts.get("told") or topics.fingerprints(self._present_topics())
        history.told = facts["told"] | history.told
        facts["mcp"] = briefing.facts["mcp"] | facts["mcp"]  # its tool list may name some that have gone
        self._has_path_rules |= facts["has_path_rules"]
        if facts != briefing.facts:
            renewed = new_briefing(briefing.system, briefing.tools, facts)
            context.journal.defer(brief_if_current, renewed, self._session.settings_version)
            briefing.digest, briefing.facts = renewed.digest, facts
        context.journal.defer(warn, warnings)
        return survey.get("nested")

    def _new_paths(self, history: History) -> list[str]:
        """The paths in the last reply's calls that may have instructions which were not looked for yet."""
        paths: list[str] = []
        for path in (path for call in history.last_calls.values() for path in _paths_in(call)):
            place = self._place_of(path) if path in history.seen else path
            if place and place not in self._looked_at and len(paths) < MOST_PATHS:
                self._looked_at.add(place)
                paths.append(path)
        return paths

    def _place_of(self, file: str) -> str:
        """What decides a file's instructions: its folder, or where rules have patterns, its whole path."""
        return file if self._has_path_rules else file.rpartition("/")[0]


def _paths_in(call: ToolCall) -> Iterator[str]:
    tool = own_tools().get(call["name"])
    if not tool or tool.arguments.model_fields.keys().isdisjoint(("path", "command")):
        return
    with suppress(ToolError):
        given = {name: value for name, value in parse(call["arguments"]).items() if isinstance(value, str)}
        folder = given.get("workdir", "")
        words = _COMMAND_PATH.findall(given.get("command", "")[:COMMAND_CHARACTERS])
        for path in (given.get("path", ""), folder, *(posixpath.join(folder, a or b) for a, b in words)):
            if path not in ("", ".") and len(path) < 1000:
                yield storable(path)
