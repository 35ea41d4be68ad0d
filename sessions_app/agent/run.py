"""The agent loop: one session's work, from a claim until it ends or parks."""

import asyncio
import hashlib
import secrets
import time
from collections.abc import Callable
from typing import Any, TypeVar

from sessions_app.actions import ending, rounds
from sessions_app.actions.briefings import brief, warn
from sessions_app.actions.call_progress import tie_loose_end
from sessions_app.actions.changes import finish_undo
from sessions_app.actions.claims import release
from sessions_app.actions.runner import park_run
from sessions_app.common.errors import Rejected, Superseded, ToolError
from sessions_app.llm import prices
from sessions_app.llm.conversation import Conversation
from sessions_app.llm.types import Endpoint, Overflow, Refused, Reply, ToolCall, Transient, Usage
from sessions_app.models import Briefing
from sessions_app.workspace.types import WorkspaceError

from . import compaction, private_copy
from .briefing import make_briefing
from .calls import finish_calls
from .history import History
from .journal import Journal, Waiting
from .services import Services
from .start import Start
from .workspace_client import Place

T = TypeVar("T")
WARN_AT_REPEATS, STOP_AT_REPEATS = 3, 8
CLAIM_TRUSTED_SECONDS = 3  # well inside a lease
MOST_CUT_OFF = 50
LONGEST_CALL_ID = 500
REPEATING = (
    "[Retinue] You have repeated the same failing call {} times. It will not start to work. Change your "
    f"approach, or stop and report the problem. At {STOP_AT_REPEATS} you will be stopped."
)


class Run:
    briefing: Briefing
    endpoint: Endpoint
    history: History
    offered: frozenset[str]  # the names of its tools

    def __init__(self, services: Services, start: Start) -> None:
        claim = start.claim
        self.services, self.session = services, claim.session
        self.journal = Journal(services.submit, claim.session)
        self.place = Place(claim.session, self.journal)
        self.round = claim.session.rounds
        self.open_calls: dict[str, ToolCall] = {}
        self.call_progress = claim.session.open_calls  # as earlier runs left them
        self.in_effect = self.handing_over = False
        self._start = start

    async def work(self) -> None:
        """Returns once the claim is given up. Raises Superseded if it was taken, or must be taken afresh."""
        try:
            await self._tie_loose_ends()
            if not self.session.is_active:
                await self.journal.write(release)
                return
            await self._prepare()
            await self._loop()
        except Waiting as waiting:
            if not await self.journal.write(park_run, waiting.reason):
                raise Superseded from None
        except Transient as fault:
            if fault.usage:
                self._pay(fault.usage)
            await self.journal.write(rounds.back_off, fault)
        except (Refused, Rejected, WorkspaceError) as error:
            await self.journal.write(ending.fail, str(error))

    async def _loop(self) -> None:
        answered, answer = self.session.answered, None
        while True:
            if self.open_calls:
                await finish_calls(self)
            if answered and self.session.copy:
                await private_copy.merge(self)
            warning = "" if answered else self._check_progress()
            if await self.journal.write(rounds.next_round, answer, warning) is None:
                return
            continues = self.history.cut_off > 0
            reply = await self._ask()
            self._name_calls(reply.tool_calls)
            self.journal.defer(rounds.save_reply, reply, prices.cost(self.endpoint, reply.usage), continues)
            if reply.truncated and (self.history.cut_off + 1) % MOST_CUT_OFF == 0:
                raise Refused(f"The output limit cut off {MOST_CUT_OFF} replies in a row. Retry to go on.")
            self.round += 1
            self.open_calls, self.call_progress = {call["id"]: call for call in reply.tool_calls}, {}
            answered, answer = not (reply.tool_calls or reply.truncated), None if continues else reply.text

    async def _ask(self) -> Reply:
        await compaction.keep_room(self)
        while True:
            draft = self.services.drafts.begin(self.session.pk, self.journal.seq)
            try:
                try:
                    return await self._complete(
                        self.history.conversation,
                        on_text=draft.text.pieces.append,
                        on_reasoning=draft.reasoning.pieces.append,
                    )
                finally:
                    self.services.drafts.end(self.session.pk)
            except Overflow as overflow:
                await compaction.make_room(self, overflow)

    async def ask_aside(self, conversation: Conversation) -> Reply:
        """A model call that is paid for but is no round."""
        await self.check_budget()
        reply = await self._complete(conversation)
        self._pay(reply.usage)
        return reply

    def _pay(self, usage: Usage) -> None:
        self.journal.defer(rounds.save_usage, usage, prices.cost(self.endpoint, usage))

    async def _complete(self, conversation: Conversation, **listeners: Any) -> Reply:
        urgent = self.session.root_id == self.session.pk
        if not urgent:
            await self.services.pacer.turn(first_call=not self.round)
        return await self.services.models.complete(
            conversation, urgent=urgent, before_send=self.check_budget, **listeners
        )

    async def check_claim(self, action: Callable[..., T], *args: Any) -> T:
        """Write, and return only when no other worker can have taken over since, even across a freeze."""
        while True:
            asked_at = time.monotonic()
            result = await self.journal.write(action, *args)
            if time.monotonic() - asked_at < CLAIM_TRUSTED_SECONDS:
                return result

    async def check_budget(self) -> None:
        if not await self.journal.write(rounds.may_call_model):
            raise Superseded

    async def _prepare(self) -> None:
        session, (claim, endpoint, briefing) = self.session, self._start
        if isinstance(endpoint, str):
            raise Rejected(endpoint)
        self.endpoint = endpoint
        if briefing:
            self.briefing = briefing
        else:
            survey = await self.place.survey(f"{session.uid}-survey")
            self.briefing, warnings = await make_briefing(self.services, session, survey)
            self.journal.defer(brief, self.briefing)
            self.journal.defer(warn, warnings)
        if session.copy and not session.rounds:
            await self.place.isolate(f"{session.uid}-isolate")
        self.offered = frozenset(spec["name"] for spec in self.briefing.tools)
        self.follow(History(self.endpoint, self.briefing, claim))
        claim.messages = []  # the conversation has them, in its own form
        calls = self.history.last_calls
        self.open_calls = {call_id: calls[call_id] for call_id in session.open_calls}

    async def _tie_loose_ends(self) -> None:
        for loose_end in self.session.loose_ends:
            if loose_end["operation"] == "undo":
                await self.journal.write(finish_undo, loose_end, await self.place.undo(loose_end))
            else:
                await self.journal.write(tie_loose_end, loose_end, await private_copy.tie(self, loose_end))

    def follow(self, history: History) -> None:
        self.history, self.journal.on_saved = history, history.add

    def require(self, tool: str) -> None:
        if tool not in self.offered:
            names = ", ".join(spec["name"] for spec in self.briefing.tools) or "none"
            raise ToolError(
                f"You have no tool named {tool[:100]!r} in this session. Your tools are: {names}."
            )

    def key_of(self, call: ToolCall) -> str:
        """The same for this call in any run, and for no other call anywhere."""
        digest = hashlib.blake2b(call["id"].encode(), digest_size=6).hexdigest()
        return f"{self.session.uid}-{self.round}-{digest}"

    def leave_effect(self) -> None:
        self.in_effect = False
        if self.handing_over:
            raise asyncio.CancelledError

    def _name_calls(self, calls: list[ToolCall]) -> None:
        """Some servers give no ids, or the same ones in every reply."""
        taken = self.history.call_ids
        for call in calls:
            if not call["id"] or call["id"] in taken or len(call["id"]) > LONGEST_CALL_ID:
                call["id"] = secrets.token_hex(5)[:9]  # the one form that Mistral takes
            taken.add(call["id"])

    def _check_progress(self) -> str:
        """A warning for a model that is stuck, which is stopped if it stays so."""
        repeats, self.history.repeats = self.history.repeats, 0
        if repeats >= STOP_AT_REPEATS:
            raise Refused(f"The agent was stopped after repeating the same failing call {repeats} times.")
        return REPEATING.format(repeats) if repeats >= WARN_AT_REPEATS else ""
