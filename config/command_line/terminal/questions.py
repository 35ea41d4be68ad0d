"""Asks for approvals in the terminal, one at a time. Nothing here blocks, as other agents work meanwhile."""

import asyncio
import os
import sys
import termios
from collections.abc import Callable
from typing import NamedTuple

from config.command_line.frontend.wording import call_details
from sessions_app.common.terminal_text import inert, one_line
from sessions_app.models import Approval
from sessions_app.tooling.grants import describe_allowance

from .progress import Progress

NOBODY_TO_ASK = "Nobody is here to approve calls. Do what you can without it, and say what you could not do."


class TypedDecision(NamedTuple):
    approval: Approval
    approve: bool
    remember: bool = False
    reason: str = ""


def read_decision(approval: Approval, typed: str) -> TypedDecision:
    """`y` approves, `a` allows it for the session, and any text but `n` denies it and is the reason."""
    word = typed.strip().lower()
    if word in ("y", "yes"):
        return TypedDecision(approval, True)
    if word in ("a", "always") and approval.can_be_remembered:
        return TypedDecision(approval, True, remember=True)
    return TypedDecision(approval, False, reason="" if word in ("n", "no", "a") else typed.strip())


def question_text(approval: Approval) -> str:
    """The call in full, as a command's danger may lie in its last line."""
    lines = ["", _headline(approval), call_details(approval)]
    if allowance := describe_allowance(approval.hosts, approval.grant):
        lines.append(f"a allows for this session: {inert(allowance)}")
    return "\n".join(lines)


def answer_prompt(approval: Approval) -> str:
    return f"Allow it? [y/{'a/' * approval.can_be_remembered}N, or say why not] "


class Questions:
    def __init__(self, progress: Progress, on_answer: Callable[[], None]) -> None:
        self.progress, self._on_answer = progress, on_answer
        self._typed: list[TypedDecision] = []
        self.open: Approval | None = None
        self._can_ask = os.isatty(0) and sys.stderr.isatty()

    def answers(self, approvals: list[Approval]) -> list[TypedDecision]:
        """Those of the open approvals that have been decided since the last call."""
        if not self._can_ask:
            for approval in approvals:
                self.progress.say(f"Denied, as there is no terminal to ask in: {_headline(approval)}")
            return [TypedDecision(approval, False, reason=NOBODY_TO_ASK) for approval in approvals]
        if self.open and self.open not in approvals:
            self.progress.say("\nThat no longer needs an answer.")
            self._close()
        typed, self._typed = self._typed, []
        if not typed and not self.open and approvals:
            self._ask(approvals[0])
        return typed

    def _ask(self, approval: Approval) -> None:
        self.open = approval
        self.progress.hold()
        termios.tcflush(0, termios.TCIFLUSH)  # what was typed before the question is no answer to it
        print(question_text(approval), answer_prompt(approval), sep="\n", end="", file=sys.stderr, flush=True)
        asyncio.get_running_loop().add_reader(0, self._read_answer, approval)

    def _read_answer(self, approval: Approval) -> None:
        self._typed.append(read_decision(approval, os.read(0, 4096).decode(errors="replace")))
        self._close()
        self._on_answer()

    def _close(self) -> None:
        asyncio.get_running_loop().remove_reader(0)
        self.open = None
        self.progress.release()


def _headline(approval: Approval) -> str:
    asker = approval.session
    who = f"[#{asker.task_number} {asker.title}]" if asker.root_id != asker.pk else "The agent"
    hosts = f" Hosts: {', '.join(approval.hosts)}" if approval.hosts else ""
    return one_line(f"{who} wants to use {approval.tool}. {approval.reason}", 500) + hosts
