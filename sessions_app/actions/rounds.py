"""The steps of a run, as the agent loop saves them. The caller has checked its claim under the lock."""

import random
from datetime import datetime, timedelta

from sessions_app.actions import hooks
from sessions_app.common.strings import Json
from sessions_app.llm.types import Reply, Transient
from sessions_app.models import Compaction, Message, Role, Session, Wait
from sessions_app.models.formats import (
    PrivateFields,
    Retrying,
)
from sessions_app.store.tx import Tx

from . import ending, usage
from .messages import last_output, new_message, notify, place, take_unread
from .scheduling import emit_status, park

RETRY_FOR = timedelta(minutes=10)
LONGEST_BACK_OFF = 30
LONGEST_RETRY_AFTER = 24 * 3600
GO_ON = (
    "[Retinue] Your reply was cut off by the output limit. Go on exactly where it stopped, repeating nothing."
)


def next_round(tx: Tx, session: Session, answer: str | None = None, notice: str = "") -> list[Message] | None:
    """Decide, in one transaction, to finish, to park, or to call the model with what was unread.

    `answer` saves a query where the caller has the whole of it. None means that the claim is given up.
    """
    session.ready_at = None  # whatever woke it is looked at here
    done = session.answered and not session.unread_messages
    if session.open_calls or (done and session.running_children):
        park(tx, session, Wait.SUBAGENTS)
        return None
    if done and not session.unread_results:
        if answer is None:
            tx.flush(Message)
            answer = last_output(session.pk)
        ending.complete(tx, session, answer)
        return None
    if session.round_limit is not None and session.rounds >= session.round_limit:
        ending.fail(tx, session, "It used all the rounds that its role allows (maxTurns) without finishing.")
        return None
    if not may_call_model(tx, session):
        return None
    return [*notify(tx, session, notice), *take_unread(tx, session)]


def may_call_model(tx: Tx, session: Session) -> bool:
    """If not, the whole family has now been stopped."""
    if cause := usage.spent_budget(tx, session):
        ending.fail(tx, tx.root(session), cause)
    return not cause


def reply_message(reply: Reply, continues: bool) -> Json:
    """The fields of the message that holds a reply."""
    private: PrivateFields = {"tokens": reply.usage.prompt_tokens + reply.usage.completion_tokens}
    if reply.opaque:
        private["opaque"] = reply.opaque
    flags = {"truncated": reply.truncated, "continues": continues}
    metadata = {name: True for name, value in flags.items() if value}
    return {
        "reasoning": reply.reasoning,
        "tool_calls": reply.tool_calls,
        "metadata": metadata,
        "private": private,
    }


def save_reply(tx: Tx, session: Session, reply: Reply, cost: float | None, continues: bool) -> list[Message]:
    session.rounds += 1
    session.active_at, session.workers_lost = tx.now, 0
    message = place(
        session, new_message(tx, session, Role.ASSISTANT, reply.text, **reply_message(reply, continues))
    )
    tx.show(session, message)
    for call in reply.tool_calls:
        session.open_calls[call["id"]] = {"tool": call["name"], "position": session.history_length}
        session.history_length += 1
    session.answered = not reply.tool_calls and not reply.truncated
    if session.retrying:
        session.retrying = None
        emit_status(tx, session)
    usage.count(tx, session, reply.usage, cost)
    hooks.plugin.replied(tx, session, message, reply.usage, cost)
    return [message, *notify(tx, session, GO_ON if reply.truncated and not reply.tool_calls else "")]


def is_about_to_end(tx: Tx, session: Session) -> bool:
    """Whether the session's answer is its last word, or is being checked already as if it were."""
    has_more = session.unread_messages or session.unread_results or session.running_children
    return bool(session.open_calls) or not has_more


def send_answer_back(tx: Tx, session: Session, objection: str) -> list[Message]:
    """Tell the model why its answer does not count, so that it goes on."""
    session.answer_rules["failures"] = session.answer_rules.get("failures", 0) + 1
    return notify(tx, session, f"[Retinue] {objection}")


def save_compaction(tx: Tx, session: Session, fields: Json) -> None:
    tx.add(Compaction(session_id=session.pk, **fields))
    session.history_start, session.active_at = fields["start"], tx.now
    tx.emit(
        session,
        "history_compacted",
        {"summary": "\n\n".join(filter(None, (fields["summary"], fields["note"])))},
    )


def back_off(tx: Tx, session: Session, fault: Transient) -> None:
    """Park until it is time to try the provider again, or fail if it has had long enough."""
    before = session.retrying or Retrying(attempt=0, waited=0.0, error="", at=tx.now.isoformat())
    attempt = before["attempt"] + 1
    own_delay = min(LONGEST_BACK_OFF, 0.25 * 2 ** min(attempt, 10)) * random.uniform(0.75, 1.25)
    delay = max(own_delay, min(fault.retry_after or 0, LONGEST_RETRY_AFTER))
    # Time spent in a stalled attempt counts. A long Retry-After or a rate limit's queue does not.
    last_attempt = (
        0 if fault.rate_limited else (tx.now - datetime.fromisoformat(before["at"])).total_seconds()
    )
    waited = before["waited"] + min(max(last_attempt, 0), RETRY_FOR.total_seconds() / 2)
    if waited >= RETRY_FOR.total_seconds():
        ending.fail(tx, session, f"The provider still failed after {attempt} attempts: {fault}")
        return
    again = tx.now + timedelta(seconds=delay)
    waited += min(delay, 2 * LONGEST_BACK_OFF)
    session.retrying = {
        "attempt": attempt,
        "waited": round(waited, 1),
        "error": str(fault),
        "at": again.isoformat(),
    }
    session.ready_at = None  # input that came meanwhile can wait for the next attempt
    park(tx, session, Wait.PROVIDER, again)
