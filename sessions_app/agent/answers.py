"""Decides whether a session's answer counts, by the rules that it was given, and then lands its work."""

from sessions_app.actions import copy_reports, rounds
from sessions_app.actions.messages import last_output
from sessions_app.common import json_schemas
from sessions_app.common.helper_processes import TooCostly, run_in_helper
from sessions_app.llm.types import Refused
from sessions_app.workspace.tools import run_check, shell
from sessions_app.workspace.tools.run_check import RunCheck
from sessions_app.workspace.types.outcomes import Outcome

from . import effects
from .call_runner import CallRunner
from .private_copy import PrivateCopy
from .tool_use import ToolContext, ToolUse

MOST_ATTEMPTS = 3
SCHEMA_SECONDS = 5


class AnswerReview:
    def __init__(self, context: ToolContext, calls: CallRunner, copy: PrivateCopy | None) -> None:
        self._context, self._calls, self._copy = context, calls, copy
        self._rules = context.session.answer_rules
        self._failures = self._rules.get("failures", 0)
        self._was_merging = self._rules.get("copy_step") == "merge"  # when an earlier run stopped

    async def review(self, answer: str | None, round_number: int) -> str | None:
        """Return the answer as it is to be reported, after sending it back to the model if it does not count.

        `answer` is None where the run does not have the whole of it. This may raise Waiting, and is then
        called again. It raises Refused once the model has had all its attempts.
        """
        journal = self._context.journal
        if not (self._rules or self._copy):
            return answer
        # A message that has come meanwhile means that the agent goes on, so this answer is not its last.
        was_merging, self._was_merging = self._was_merging, False
        if not was_merging and not await journal.write_and_confirm_claim(rounds.is_about_to_end):
            return answer
        objection = ""
        if schema := self._rules.get("result_schema"):
            answer, objection = await self._fit(schema, answer)
        needs_new_copy = False
        if not objection and not was_merging and (command := self._rules.get("check")):
            objection = await self._check(command, round_number)
            needs_new_copy = bool(objection)
        if objection:
            self._send_back(objection)
        if self._copy and needs_new_copy:  # so that it has the files on which the check failed
            journal.defer(copy_reports.plan_step, "refresh")
            await self._copy.open(round_number, refresh=True)
        elif self._copy and not objection:
            await self._copy.merge(round_number)
        return answer

    def _send_back(self, objection: str) -> None:
        self._failures += 1
        if self._failures >= MOST_ATTEMPTS:
            raise Refused(f"Its answer was sent back {MOST_ATTEMPTS} times. The last time: {objection}")
        self._context.journal.defer(rounds.send_answer_back, objection)

    async def _check(self, command: str, round_number: int) -> str:
        """Run the check, which merges a private copy's work if it passes. If not, give an objection."""
        context, copy = self._context, self._copy
        merge_key = copy.merge_key(round_number) if copy else ""
        wanted = RunCheck(command=command, merge_key=merge_key, hold=self._rules.get("hold", False))

        async def run(use: ToolUse) -> Outcome:
            # After a crash too: the workspace knows whether the check ran, and whether the work landed.
            await effects.begin(context, use)
            return await context.workspace.call(use.key, run_check.TOOL.name, wanted, {}, use.progress)

        result = await self._calls.run_own(f"check-{round_number}", shell.TOOL, wanted.as_shell(), run)
        if result.get("exit_code") == 0:
            return ""
        where = " as merged with the workspace" if copy else ""
        return (
            f"Your work{where} does not pass its check, `{command}`:\n{result['text']}\n"
            "Mend the cause, and then answer again."
        )

    async def _fit(self, schema: str, answer: str | None) -> tuple[str, str]:
        """The JSON in the answer, or else an objection."""
        session = self._context.session
        if answer is None:
            answer = await self._context.services.reader.run(last_output, session.pk)
        try:
            value, fault = await run_in_helper(
                session.user_id, SCHEMA_SECONDS, json_schemas.fit, schema, answer
            )
        except TooCostly as error:
            raise Refused(f"Its answer cannot be checked against the schema, as {error}.") from None
        return (
            value,
            fault and f"Your answer does not fit the schema. {fault} Reply again with only the JSON.",
        )
