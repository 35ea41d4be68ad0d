"""Approvals, asked one at a time. Nothing here blocks, as the other agents work on meanwhile."""

import json
import os
import select
import sys
import termios

from sessions_app.common.terminal_text import inert, one_line
from sessions_app.models import Approval

from .progress import Progress


class Questions:
    def __init__(self, progress: Progress) -> None:
        self.progress = progress
        self.open: Approval | None = None
        self._can_ask = os.isatty(0) and sys.stderr.isatty()

    def answers(self, approvals: list[Approval]) -> list[tuple[Approval, bool]]:
        """Those of the open approvals that have been decided since the last call."""
        if not self._can_ask:
            for approval in approvals:
                self.progress.say(f"Denied, as there is no terminal to ask in: {_headline(approval)}")
            return [(approval, False) for approval in approvals]
        if self.open and self.open not in approvals:
            self.open = None
            self.progress.say("\nThat no longer needs an answer.")
        if not self.open and approvals:
            self._ask(approvals[0])
        if self.open and select.select([0], [], [], 0)[0]:
            approval, self.open = self.open, None
            return [(approval, os.read(0, 1024).strip().lower() in (b"y", b"yes"))]
        return []

    def _ask(self, approval: Approval) -> None:
        self.open = approval
        self.progress.clear()
        termios.tcflush(0, termios.TCIFLUSH)  # what was typed before the question is no answer to it
        # In full: a command's danger may lie in its last line.
        details = approval.preview or json.dumps(approval.arguments, ensure_ascii=False, indent=2)
        question = f"\n{_headline(approval)}\n{inert(details).rstrip()}\nAllow it? [y/N] "
        print(question, end="", file=sys.stderr, flush=True)


def _headline(approval: Approval) -> str:
    who = f"[{approval.session.title}]" if approval.session.parent_id else "The agent"
    return one_line(f"{who} wants to use {approval.tool}. {approval.reason}", 500)
