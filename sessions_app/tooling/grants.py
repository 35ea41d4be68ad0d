"""What "Allow for this session" remembers of a call, and which later calls that covers."""

import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

from .approval import ApprovalReason, Grant
from .labels import gettext_noop
from .tool import Kind, Tool

LONGEST_COMMAND = 2000
# Refused even inside quotes, as some of the shell's builtins evaluate their arguments.
SHELL_SYNTAX = re.compile(r"[;&|<>`$\\\x00-\x08\x0a-\x1f\x7f]")
WORDS = re.compile(r"""(?:[^'"()#]|'[^']*'|"[^"]*")*+""")
SUBCOMMAND = re.compile(r"[a-z][\w:.-]*")
PYTHON = re.compile(r"python[0-9.]*")
INTERPRETER = re.compile(rf"{PYTHON.pattern}|node|ruby|bash|sh")
# Programs whose name says enough. Any program that is not listed is remembered with all its arguments.
NAME_IS_ENOUGH = """cat cut diff du echo eslint grep head jest ls mkdir mypy prettier pwd pyright pytest stat
    tail touch tree tsc vitest wc which"""
WITH_SUBCOMMANDS = """bun bundle cargo composer conda deno docker dotnet git go gradle ./gradlew just make mvn
    npm npx pip pip3 pnpm poetry ruff uv uvx yarn"""
# Subcommands that say nothing without the words after them, as in `npm run build`.
INCOMPLETE_SUBCOMMANDS = "compose dlx exec pip run tool x"
DESCRIPTIONS = {
    "edits": gettext_noop("all edits to files"),
    "command": gettext_noop("commands that start with “%(subject)s”"),
    "tool": gettext_noop("every call of %(subject)s"),
}


def plain_words(command: str) -> list[str]:
    """The words of a command that starts one program, or none if it chains, redirects or substitutes."""
    if len(command) > LONGEST_COMMAND:
        return []
    command = command.strip(" \t\n")
    return [] if SHELL_SYNTAX.search(command) or not WORDS.fullmatch(command) else shlex.split(command)


def prefix_of(words: list[str]) -> list[str]:
    """The first words of a command that say what it does, such as `git status` or `python -m pytest`."""
    program = words[0]
    if program in NAME_IS_ENOUGH.split():
        return words[:1]
    if PYTHON.fullmatch(program) and words[1:2] == ["-m"] and words[2:]:
        return words[:2] + prefix_of(words[2:])
    if INTERPRETER.fullmatch(program) and words[1:] and not words[1].startswith("-"):
        return words[:2]
    if program not in WITH_SUBCOMMANDS.split() or not words[1:] or not SUBCOMMAND.fullmatch(words[1]):
        return words
    if words[1] not in INCOMPLETE_SUBCOMMANDS.split():
        return words[:2]
    return words[:3] if words[2:] and words[2] in (*NAME_IS_ENOUGH.split(), "install") else words


def grant_needed(tool: Tool, arguments: Any, reason: ApprovalReason) -> Grant | None:
    """The narrowest grant that covers this call, or None if no grant can."""
    if tool.command:
        words = plain_words(tool.command(arguments))
        return Grant(kind="command", subject=shlex.join(words), reason=reason) if words else None
    if tool.kind is Kind.WRITE:
        return Grant(kind="edits", subject="", reason=reason)
    return Grant(kind="tool", subject=tool.calls(arguments) if tool.calls else tool.name, reason=reason)


def widened(needed: Grant) -> Grant:
    """What is remembered when a person allows such a call for the session."""
    # Outside the sandbox, `cat` with other arguments could read anything.
    if needed["kind"] != "command" or needed["reason"] != ApprovalReason.ASK_LEVEL:
        return needed
    return needed | {"subject": shlex.join(prefix_of(shlex.split(needed["subject"])))}


def is_granted(needed: Grant | None, grants: Iterable[Grant]) -> bool:
    return needed is not None and any(_covers(grant, needed) for grant in grants)


def describe_allowance(hosts: list[str], grant: Grant | None, translate: Callable[[str], str] = str) -> str:
    """What "Allow for this session" would cover, for a person to read. Empty if there is nothing."""
    calls = [translate(DESCRIPTIONS[grant["kind"]]) % {"subject": grant["subject"]}] if grant else []
    return ", ".join([*hosts, *calls])


def _covers(grant: Grant, needed: Grant) -> bool:
    if grant["kind"] != needed["kind"] or needed["reason"] not in (grant["reason"], ApprovalReason.ASK_LEVEL):
        return False
    if grant["kind"] == "command":  # both are quoted word by word, so this matches whole words only
        return f"{needed['subject']} ".startswith(f"{grant['subject']} ")
    return grant["subject"] == needed["subject"]
