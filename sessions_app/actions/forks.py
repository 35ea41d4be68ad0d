"""Starting a session from a copy of another's history. Needs the locks of both."""

from copy import copy

from sessions_app.models import Compaction, Message, Session
from sessions_app.models.formats import OpenCall
from sessions_app.store.tx import Tx

from .claims import histories
from .messages import answer_call

LEFT_TO_MAIN = "This call was still under way in the main session when you were forked from it."


def copy_history(tx: Tx, main: Session, forks: list[Session]) -> None:
    """Give new sessions the history that `main`'s model has. None of it is shown on their pages."""
    if not forks:
        return
    tx.flush(Message, Compaction)
    [source] = histories([main])
    for message in source.messages:
        message.seq, message.event_id = None, None
        message.private.pop("seen", None)
    rows: list[Message | Compaction] = [*source.messages]
    if compaction := source.compaction:
        compaction.seen = {}
        rows.append(compaction)
    for fork in forks:
        for row in map(copy, rows):
            row.session_id = fork.pk
            tx.add(row)
        fork.history_length, fork.history_start = main.history_length, main.history_start
        for call_id, call in main.open_calls.items():
            fork.open_calls[call_id] = OpenCall(tool=call["tool"], position=call["position"])
            answer_call(tx, fork, call_id, LEFT_TO_MAIN, failed=True, shown=False)
