"""Decides whether a session's answer counts, by the rules that it was given, and then lands its work."""

from sessions_app.actions import rounds
from sessions_app.actions.messages import last_output
from sessions_app.common import json_schemas
from sessions_app.common.helper_processes import TooCostly, run_in_helper
from sessions_app.llm.types import Refused

from .call_runner import CallRunner
from .private_copy import PrivateCopy
from .tool_use import ToolContext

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
        if not objection and self._copy:
            await self._copy.merge(round_number)
        if objection:
            self._failures += 1
            if self._failures >= MOST_ATTEMPTS:
                raise Refused(f"Its answer was sent back {MOST_ATTEMPTS} times. The last time: {objection}")
            journal.defer(rounds.send_answer_back, objection)
        return answer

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
