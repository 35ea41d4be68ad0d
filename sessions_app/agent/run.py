"""The agent loop: one session's work, from a claim until it ends or parks."""

import asyncio
import secrets

from sessions_app.actions import ending, hooks, rounds
from sessions_app.actions.claims import release
from sessions_app.actions.runner import park_until_answered
from sessions_app.actions.scheduling import park
from sessions_app.common.errors import Rejected, Superseded
from sessions_app.llm.types import Overflow, Refused, Reply, ToolCall, Transient
from sessions_app.models import Wait
from sessions_app.workspace.types import WorkspaceError

from .answers import AnswerReview
from .briefing import brief_session
from .call_runner import CallRunner
from .compaction import Compactor
from .context_updates import ContextUpdates, own_copy
from .effect_guard import EffectGuard
from .history import History
from .journal import Journal, Waiting
from .loose_ends import finish_loose_ends
from .model_calls import ModelCaller
from .private_copy import PrivateCopy
from .services import Services
from .start import Start
from .tool_use import ToolContext
from .workspace_client import WorkspaceClient

WARN_AT_REPEATS, STOP_AT_REPEATS = 3, 8
MOST_CUT_OFF = 50
LONGEST_CALL_ID = 500
REPEATING = (
    "[Retinue] You have repeated the same failing call {} times. It will not start to work. Change your "
    f"approach, or stop and report the problem. At {STOP_AT_REPEATS} you will be stopped."
)


class Run:
    """Makes the parts that one claim needs, and drives them. None of them knows of this class."""

    def __init__(self, services: Services, start: Start) -> None:
        self.session = start.claim.session
        self.journal = Journal(services.submit, self.session)
        self.effects = EffectGuard()
        self._services, self._start = services, start
        self._model: ModelCaller | None = None
        self._compactor: Compactor | None = None
        self._workspace = WorkspaceClient(self.session, self.journal, services.quick_answers)

    async def work(self) -> None:
        """Work until the claim is given up. Raises Superseded if it was taken, or must be taken afresh."""
        self._services.parked.forget(self.session.pk)
        try:
            await finish_loose_ends(self.session, self.journal, self._workspace, self.effects)
            if not self.session.is_active:
                await self.journal.write(release)
            elif self.session.runs_script:
                context = await self._tool_context()
                await hooks.plugin.run_script(context, CallRunner(context, dict))
            else:
                await self._loop()
        except (asyncio.CancelledError, Superseded):
            if self._model:
                self._model.charge_unsaved_reply()
            raise
        except Waiting as waiting:
            has_parked = await self._park(waiting.reason)
            self._keep_history()
            if not has_parked:
                raise Superseded from None
        except Transient as fault:
            await self.journal.write(rounds.back_off, fault)
        except (Refused, Rejected, WorkspaceError) as error:
            await self.journal.write(ending.fail, str(error))

    async def _loop(self) -> None:
        session, journal, services = self.session, self.journal, self._services
        claim, endpoint = self._start.claim, self._start.endpoint
        if isinstance(endpoint, str):
            raise Rejected(endpoint)
        context = await self._tool_context()
        if copy := PrivateCopy(session, journal, self._workspace) if session.copy else None:
            await copy.prepare()
        model = self._model = ModelCaller(services, session, journal, endpoint)
        compactor = self._compactor = Compactor(
            self._start, context.briefing, model, journal, services.reader
        )
        claim.messages = []  # the history has them, in its own form
        tools = CallRunner(context, lambda: compactor.history.seen)
        answers, updates = AnswerReview(context, tools, copy), ContextUpdates(context)

        round_number, answered, answer = session.rounds, session.answered, None
        if calls := [
            call for call in compactor.history.last_calls.values() if call["id"] in session.open_calls
        ]:
            await tools.finish(calls, round_number, session.open_calls)
        while True:
            if answered:
                answer = await answers.review(answer, round_number)
            warning = "" if answered else _warning_of_repeats(compactor.history)
            if await journal.write(rounds.next_round, answer, warning) is None:
                if journal.running_children:
                    self._keep_history()
                return
            continues = compactor.history.cut_off > 0
            await updates.tell(compactor.history, round_number)
            reply, cost = await _next_reply(model, compactor, updates)
            _make_ids_unique(reply.tool_calls, compactor.history.call_ids)
            journal.defer(rounds.save_reply, reply, cost, continues)
            if reply.truncated and (compactor.history.cut_off + 1) % MOST_CUT_OFF == 0:
                raise Refused(f"The output limit cut off {MOST_CUT_OFF} replies in a row. Retry to go on.")
            round_number += 1
            answered, answer = not (reply.tool_calls or reply.truncated), None if continues else reply.text
            if reply.tool_calls:
                await tools.finish(reply.tool_calls, round_number, {})

    async def _tool_context(self) -> ToolContext:
        services, session, journal, workspace = self._services, self.session, self.journal, self._workspace
        briefing = self._start.briefing or await brief_session(services, session, journal, workspace)
        return ToolContext(session, own_copy(briefing), journal, workspace, services, self.effects)

    def _keep_history(self) -> None:
        if self._compactor:
            self._services.parked.keep(self.session, self._compactor.history)

    async def _park(self, reason: Wait) -> bool:
        if reason == Wait.RUNNER:
            return await self.journal.write(park_until_answered)
        return await self.journal.write(park, reason)


async def _next_reply(
    model: ModelCaller, compactor: Compactor, updates: ContextUpdates
) -> tuple[Reply, float | None]:
    await compactor.keep_room()
    while True:
        await updates.tell_again_if_compacted(compactor.history)
        try:
            return await model.ask(compactor.history.conversation)
        except Overflow as overflow:
            await compactor.make_room(overflow)


def _make_ids_unique(calls: list[ToolCall], taken: set[str]) -> None:
    """Replace call ids that cannot be used. Some servers give none, or the same ones in every reply."""
    for call in calls:
        if not call["id"] or call["id"] in taken or len(call["id"]) > LONGEST_CALL_ID:
            call["id"] = secrets.token_hex(5)[:9]  # the one form that Mistral takes
        taken.add(call["id"])


def _warning_of_repeats(history: History) -> str:
    """Warn a model that keeps making the same failing call, and stop it if it goes on."""
    repeats, history.repeats = history.repeats, 0
    if repeats >= STOP_AT_REPEATS:
        raise Refused(f"The agent was stopped after repeating the same failing call {repeats} times.")
    return REPEATING.format(repeats) if repeats >= WARN_AT_REPEATS else ""
